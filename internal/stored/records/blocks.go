package records

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// blockBytes is also the longest line that is read. That of a job with 8 GPUs has under 4 KiB.
const blockBytes = 256 << 10

var (
	errLineTooLong   = fmt.Errorf("it is longer than %d KiB", blockBytes>>10)
	errBinaryJournal = errors.New("this is a binary journal; pipe it through journalctl --file")
	errUTF16         = errors.New("this file is in UTF-16; convert it with iconv -f UTF-16")
)

// block is some whole lines of a file. If damage is set, it stands for a part that could not be cut into lines.
type block struct {
	path      string
	firstLine int64
	data      []byte
	damage    error
}

// blockQueue has a fixed number of buffers, which bounds a reading's memory.
type blockQueue struct {
	full chan block
	free chan []byte
}

func newBlockQueue(buffers int) blockQueue {
	queue := blockQueue{full: make(chan block, buffers), free: make(chan []byte, buffers)}
	for range buffers {
		queue.free <- make([]byte, blockBytes)
	}
	return queue
}

// blockCutter cuts one file after another into blocks.
type blockCutter struct {
	queue    blockQueue
	buffered *bufio.Reader
	// path and nextLine are the place of the next block, and unfinished is the start of its first line.
	path       string
	nextLine   int64
	unfinished []byte
}

func (c *blockCutter) cutFile(ctx context.Context, in input) error {
	file := os.Stdin
	if in.path != standardInput {
		var err error
		file, err = os.Open(in.path)
		if err != nil {
			return in.explain(err)
		}
		defer file.Close()
	}
	c.path = in.name()
	c.nextLine = 1
	c.unfinished = c.unfinished[:0]
	err := c.decompressAndCut(ctx, file)
	if _, isUnreadable := errors.AsType[*fs.PathError](err); isUnreadable {
		return in.explain(err)
	}
	if err != nil && ctx.Err() == nil {
		c.send((<-c.queue.free)[:0], err)
	}
	return ctx.Err()
}

// decompressAndCut returns either the system's error or the damage that kept it from the file's end.
func (c *blockCutter) decompressAndCut(ctx context.Context, file *os.File) error {
	c.buffered.Reset(file)
	start, err := c.buffered.Peek(8)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case string(start) == "LPKSHHRH":
		return errBinaryJournal
	case bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")):
		return errUTF16
	}
	content, err := tracefile.Decompress(c.buffered)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := c.cut(ctx, content); err != nil {
		return fmt.Errorf("the rest of the file is lost: %w", err)
	}
	return nil
}

func (c *blockCutter) cut(ctx context.Context, content io.Reader) error {
	isInLongLine := false
	for ctx.Err() == nil {
		data, err := c.fill((<-c.queue.free)[:blockBytes], content)
		if isInLongLine {
			// The line's end stays, as an empty line, so that later lines keep their numbers.
			end := bytes.IndexByte(data, '\n')
			isInLongLine = end < 0
			if isInLongLine {
				end = len(data)
			}
			data = data[:copy(data, data[end:])]
		}
		if errors.Is(err, io.EOF) {
			c.send(data, nil)
			return nil
		}
		whole := bytes.LastIndexByte(data, '\n') + 1
		if whole == 0 && len(data) == blockBytes {
			isInLongLine = true
			c.send(data[:0], errLineTooLong)
		} else {
			c.unfinished = append(c.unfinished, data[whole:]...)
			c.send(data[:whole], nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fill reads on from the unfinished line. Unlike io.ReadFull, it tells a file's end from a compressed file that is cut short.
func (c *blockCutter) fill(buffer []byte, content io.Reader) (data []byte, err error) {
	size := copy(buffer, c.unfinished)
	c.unfinished = c.unfinished[:0]
	for size < len(buffer) && err == nil {
		var more int
		more, err = content.Read(buffer[size:])
		size += more
	}
	return buffer[:size], err
}

// send gives up data, which is the start of one of the queue's buffers.
func (c *blockCutter) send(data []byte, damage error) {
	b := block{path: c.path, firstLine: c.nextLine, data: data, damage: damage}
	c.nextLine += int64(bytes.Count(data, []byte("\n")))
	c.queue.full <- b
}
