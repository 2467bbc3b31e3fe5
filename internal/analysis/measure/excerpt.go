package measure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// ExcerptFormat is the version of the excerpts that this release writes.
const ExcerptFormat = 1

// Excerpt is a few steps of one worker, event by event, for the page to draw.
type Excerpt struct {
	PID    int `json:"pid"`
	Device int `json:"device"`
	// IsTypical is set for the middle of the steady state. Any other excerpt is around the longest spell of the worker's largest loss.
	IsTypical bool  `json:"typical"`
	Start     int64 `json:"start_ns"`
	End       int64 `json:"end_ns"`
	// Idle is the time of its gaps, by their main category.
	Idle  Times    `json:"idle_ns"`
	Names []string `json:"names"`
	Lanes []Lane   `json:"lanes"`
}

// Lane is a row of an Excerpt.
type Lane struct {
	Title string `json:"title"`
	// Spans has four numbers for each, in order of start: its start less the excerpt's, its length,
	// and the places in Names of its name and of its kind. A kind is a kernel's class, a category of the account, or one of the kinds below.
	Spans []int64 `json:"spans"`
}

// The kinds of span on the host.
const (
	SpanRange    = "range"
	SpanOperator = "operator"
	SpanCall     = "call"
	SpanFrame    = "frame"
)

type excerptFile struct {
	Format   int       `json:"format"`
	Excerpts []Excerpt `json:"excerpts"`
}

func encodeExcerpts(excerpts []Excerpt) ([]byte, error) {
	var encoded bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&encoded, gzip.BestSpeed) // the level is valid
	err := json.NewEncoder(compressor).Encode(excerptFile{ExcerptFormat, excerpts})
	err = errors.Join(err, compressor.Close())
	return encoded.Bytes(), err
}

// ReadExcerpts decodes Summary.Excerpts, which is gzipped JSON. It may come from somebody else's archive.
func ReadExcerpts(encoded []byte) ([]Excerpt, error) {
	const maxSize = 32 << 20
	content, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	var file excerptFile
	if err := json.NewDecoder(io.LimitReader(content, maxSize)).Decode(&file); err != nil {
		return nil, err
	}
	if file.Format != ExcerptFormat {
		return nil, fmt.Errorf("the excerpts are in format %d, and this release reads %d", file.Format, ExcerptFormat)
	}
	if slices.ContainsFunc(file.Excerpts, Excerpt.isMalformed) {
		return nil, errors.New("an excerpt is malformed")
	}
	return file.Excerpts, nil
}

func (e Excerpt) isMalformed() bool {
	spans := 0
	for _, lane := range e.Lanes {
		spans += len(lane.Spans) / 4
		for span := range slices.Chunk(lane.Spans, 4) {
			if len(span) < 4 || min(span[2], span[3]) < 0 || max(span[2], span[3]) >= int64(len(e.Names)) {
				return true
			}
		}
	}
	return e.End <= e.Start || spans > 4*maxSpans || len(e.Lanes) > 2*maxLanes
}
