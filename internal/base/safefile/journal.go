package safefile

import (
	"errors"
	"os"
	"syscall"
)

// A journal keeps files up to date by appending its tail to them. When it empties that tail, it
// begins a new generation, and each file is written afresh.

// Copy is how far one file of a journal has been written. It belongs to one goroutine.
type Copy struct {
	isStarted  bool
	generation int
	// offset is how much of the tail the file has.
	offset int
}

// Update is what a file lacks.
type Update struct {
	data    []byte
	isWhole bool
	reached Copy
}

// Missing takes the journal's present state. whole is called only if the file must be written afresh.
func (c Copy) Missing(generation int, tail []byte, whole func() []byte) Update {
	reached := Copy{isStarted: true, generation: generation, offset: len(tail)}
	if c.isStarted && c.generation == generation {
		return Update{data: tail[c.offset:], reached: reached}
	}
	return Update{data: whole(), isWhole: true, reached: reached}
}

// Apply writes an update. After an error, the next one is of the whole file.
func (c *Copy) Apply(path string, update Update) error {
	if len(update.data) == 0 {
		return nil
	}
	write := appendTo
	if update.isWhole {
		write = WriteBytes
	}
	if err := write(path, update.data); err != nil {
		*c = Copy{}
		return err
	}
	*c = update.reached
	return nil
}

// WriteBytes is Write for content that is at hand.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

func appendTo(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
