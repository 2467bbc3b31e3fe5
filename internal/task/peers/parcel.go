package peers

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A parcel is a value on its way from a node, through srun's output. srun mixes the nodes' lines, and
// keeps only those of under 1,024 bytes whole. So a parcel is compressed, and cut into short lines:
//
//	gpuwrap-parcel SENDER BASE64
//	gpuwrap-parcel SENDER .
const (
	parcelMark = "gpuwrap-parcel "
	parcelEnd  = "."
	// bytesPerLine makes 800 characters.
	bytesPerLine = 600
	// maxLineSize is far above what srun keeps whole.
	maxLineSize = 64 << 10
	// These bound a parcel as it travels, and once it is unpacked.
	maxParcelSize   = 16 << 20
	maxUnpackedSize = 256 << 20
)

// SendParcel writes a value for a ParcelReader. sender is one word, and differs between the nodes.
func SendParcel(out io.Writer, sender string, value any) error {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	if err := json.NewEncoder(packer).Encode(value); err != nil {
		return err
	}
	if err := packer.Close(); err != nil {
		return err
	}
	var lines bytes.Buffer
	for piece := range slices.Chunk(packed.Bytes(), bytesPerLine) {
		fmt.Fprintln(&lines, parcelMark+sender, base64.StdEncoding.EncodeToString(piece))
	}
	fmt.Fprintln(&lines, parcelMark+sender, parcelEnd)
	_, err := out.Write(lines.Bytes())
	return err
}

// ParcelReader takes srun's output, and hands over each parcel that arrives whole.
// It drops all else, such as what a site's task prolog prints.
type ParcelReader[T any] struct {
	Take func(sender string, value T)

	line     []byte
	bySender map[string][]byte
}

func (r *ParcelReader[T]) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if len(r.line) < maxLineSize {
			r.line = append(r.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			r.readLine(string(r.line))
			r.line = r.line[:0]
		}
	}
	return len(data), nil
}

func (r *ParcelReader[T]) readLine(line string) {
	// Somebody else's text may stand before the mark, if it lacked its newline.
	_, rest, _ := strings.Cut(strings.TrimSpace(line), parcelMark)
	sender, content, isOurs := strings.Cut(rest, " ")
	if !isOurs {
		return
	}
	if r.bySender == nil {
		r.bySender = map[string][]byte{}
	}
	packed := r.bySender[sender]
	if content == parcelEnd {
		delete(r.bySender, sender)
		r.unpack(sender, packed)
	} else if len(packed) < maxParcelSize {
		r.bySender[sender], _ = base64.StdEncoding.AppendDecode(packed, []byte(content)) // gzip's checksum finds any damage
	}
}

func (r *ParcelReader[T]) unpack(sender string, packed []byte) {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return
	}
	content, err := io.ReadAll(io.LimitReader(unpacker, maxUnpackedSize))
	var value T
	if err == nil && json.Unmarshal(content, &value) == nil {
		r.Take(sender, value)
	}
}
