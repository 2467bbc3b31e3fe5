package timeline

import (
	"bufio"
	"cmp"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
)

// blockSize is how much JSON is handed to the compressor at a time.
const blockSize = 512 << 10

// compressor writes gzipped files, one after another, in a goroutine of its own. A few
// blocks go round: the caller fills them, and the goroutine empties them.
type compressor struct {
	full  chan block
	empty chan []byte
	done  chan struct{}
	err   atomic.Pointer[error]
}

// block is a piece of a file.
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
	go c.run(dir)
	return c
}

func (c *compressor) run(dir string) {
	defer close(c.done)
	zipped, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	files := gzipFiles{dir: dir, buffered: bufio.NewWriterSize(nil, 128<<10), zipped: zipped}
	for b := range c.full {
		// After a failure the blocks still go round, so that the caller never waits for ever.
		if c.failure() == nil {
			if err := files.write(b); err != nil {
				c.err.Store(&err)
			}
		}
		c.empty <- b.data[:0]
	}
	if files.open != nil {
		_ = files.open.Close() // left unfinished by a failure
	}
}

// gzipFiles uses the same buffers for one file after another.
type gzipFiles struct {
	dir      string
	open     *os.File
	buffered *bufio.Writer
	zipped   *gzip.Writer
}

func (f *gzipFiles) write(b block) error {
	if f.open == nil {
		file, err := os.OpenFile(filepath.Join(f.dir, b.file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		f.open = file
		f.buffered.Reset(file)
		f.zipped.Reset(f.buffered)
	}
	if _, err := f.zipped.Write(b.data); err != nil {
		return err
	}
	if !b.isLast {
		return nil
	}
	err := cmp.Or(f.zipped.Close(), f.buffered.Flush(), f.open.Close())
	f.open = nil
	return err
}

func (c *compressor) emptyBlock() []byte { return <-c.empty }

// write takes data, and returns an empty block in its place.
func (c *compressor) write(file string, data []byte, isLast bool) []byte {
	c.full <- block{file, data, isLast}
	return c.emptyBlock()
}

// failure is the first error so far.
func (c *compressor) failure() error {
	if err := c.err.Load(); err != nil {
		return *err
	}
	return nil
}

// close waits until all is written.
func (c *compressor) close() error {
	close(c.full)
	<-c.done
	return c.failure()
}
