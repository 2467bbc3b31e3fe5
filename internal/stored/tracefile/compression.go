package tracefile

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Decoder reads a file's decompressed content.
type Decoder struct {
	io.Reader
	// Compression is "" for a plain file.
	Compression string
	release     func()
}

// Close frees the decoder, and leaves the file open.
func (c Decoder) Close() {
	if c.release != nil {
		c.release()
	}
}

func (c Decoder) explain(err error) error {
	if err == nil || c.Compression == "" {
		return err
	}
	// The xz package has no value for its error.
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || strings.HasPrefix(err.Error(), "xz: unsupported") {
		return Unsupported(fmt.Sprintf("this form of %s is not supported (%v); decompress it first", c.Compression, err))
	}
	return fmt.Errorf("damaged %s: %w", c.Compression, err)
}

// Decompress reads gzip, zstd, xz and bzip2, and passes anything else on as it is.
func Decompress(file io.Reader) (Decoder, error) {
	const longestMagic = 6
	input := bufio.NewReaderSize(file, 64<<10)
	magic, _ := input.Peek(longestMagic) // the error comes again with the first read
	startsWith := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }
	// pzstd begins with a frame that is to be skipped.
	isSkippable := len(magic) >= 4 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18"
	content := Decoder{Reader: input}
	var err error
	switch {
	case startsWith("\x1f\x8b"):
		content.Compression = "gzip"
		content.Reader, err = gzip.NewReader(input)
	case startsWith("\x28\xb5\x2f\xfd") || isSkippable:
		content.Compression = "zstd"
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
		if err == nil {
			content.Reader = decoder
			content.release = decoder.Close
		}
	case startsWith("\xfd7zXZ\x00"):
		content.Compression = "xz"
		content.Reader, err = xz.NewReader(input)
	case startsWith("BZh") && len(magic) == longestMagic && (string(magic[4:]) == "1A" || magic[4] == 0x17):
		content.Compression = "bzip2"
		content.Reader = bzip2.NewReader(input)
	}
	return content, content.explain(err)
}
