package timeline

import (
	"bufio"
	"cmp"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
)

// compressor writes gzipped files, one after another, beside the goroutine that fills them.
type compressor struct {
	full  chan block
	empty chan []byte
	done  chan struct{}
	err   atomic.Pointer[error]
}

type block struct {
	file   string
	data   []byte
	isLast bool
}

func startCompressor(dir string) *compressor {
	const blocks = 4
	c := &compressor{full: make(chan block, blocks), empty: make(chan []byte, blocks), done: make(chan struct{})}
	for range blocks {
		c.empty <- make([]byte, 0, blockSize+blockSize/8)
	}
	go func() {
		defer close(c.done)
		var file *os.File
		var err error
		buffered := bufio.NewWriterSize(nil, 128<<10)
		zipped, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		for b := range c.full {
			if err == nil && file == nil {
				file, err = os.OpenFile(filepath.Join(dir, b.file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
				buffered.Reset(file)
				zipped.Reset(buffered)
			}
			if err == nil {
				_, err = zipped.Write(b.data)
			}
			if err == nil && b.isLast {
				err, file = cmp.Or(zipped.Close(), buffered.Flush(), file.Close()), nil
			}
			if failure := err; failure != nil {
				c.err.Store(&failure)
			}
			c.empty <- b.data[:0]
		}
		_ = file.Close() // open only after a failure
	}()
	return c
}

func (c *compressor) emptyBlock() []byte { return <-c.empty }

// write takes data, and returns an empty block in its place.
func (c *compressor) write(file string, data []byte, isLast bool) []byte {
	c.full <- block{file, data, isLast}
	return c.emptyBlock()
}

func (c *compressor) failure() error {
	if err := c.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *compressor) close() error {
	close(c.full)
	<-c.done
	return c.failure()
}
