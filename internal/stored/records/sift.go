package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// recordStart is how gpuwrap begins every line.
const recordStart = `{"format"`

// recordTraces are words by which a piece of a record is known.
var recordTraces = []string{`"` + JobEnd + `"`, `"ended_by"`, `measured_seconds"`}

var (
	errNotARecord    = errors.New("it is not a job's record")
	errStrangePrefix = errors.New("its record follows another program's name, or other words; if it is gpuwrap's, cut those off")
	errCutShort      = errors.New("it is cut short")
)

// sifter sorts lines into records, damage, and the other lines of a log.
type sifter struct {
	visit func(*Line)
	// copiesText makes a Line's strings outlast the block that they were read from.
	copiesText bool
	tally      Tally
	parser     lineParser
	unwrapper  unwrapper

	// These are the present line's. It counts as damaged once, whatever the number of its pieces.
	path       string
	lineNumber int64
	isDamaged  bool
	// expectsJSON is set in a .jsonl file, where plain text is damage. In a log it is another program's line.
	expectsJSON bool
}

func (s *sifter) siftBlock(b block) {
	s.path = b.path
	s.lineNumber = b.firstLine
	s.expectsJSON = strings.Contains(filepath.Base(b.path), ".jsonl")
	if b.damage != nil {
		s.isDamaged = false
		s.countDamage(b.damage)
	}
	for line := range strings.Lines(borrowed(b.data)) {
		s.isDamaged = false
		s.sift(line, false)
		s.lineNumber++
	}
}

// borrowed is data as a string, without a copy. It is valid until data changes.
func borrowed(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// sift deals with a line, or with the message in a log's JSON entry. After a crash, or a cat
// of files that lack their last newline, a line can hold several records and pieces of them.
func (s *sifter) sift(line string, isMessage bool) {
	if s.copiesText {
		line = strings.Clone(line)
	}
	for line = trimBlanks(line); line != ""; line = trimBlanks(line) {
		line = s.siftFirst(line, isMessage)
	}
}

func trimBlanks(line string) string {
	return strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
}

// siftFirst deals with the first thing in a line, and returns the rest.
func (s *sifter) siftFirst(line string, isMessage bool) (rest string) {
	brace := strings.IndexByte(line, '{')
	if brace > 0 && !isOurPrefix(line[:brace]) {
		if strings.Contains(line[brace:], recordTraces[0]) {
			s.countDamage(errStrangePrefix)
		} else {
			s.countStranger(s.expectsJSON && !isMessage, errNotARecord)
		}
		return ""
	}
	if brace >= 0 {
		if record, length := s.parser.parse(line[brace:]); record != nil && record.Event == JobEnd {
			s.accept(line[:brace], record)
			if strings.Contains(line[:brace], repeatRemark) {
				return strings.TrimPrefix(line[brace+length:], "]")
			}
			return line[brace+length:]
		}
	}
	end := len(line)
	if next := strings.Index(line[brace+1:], recordStart); next >= 0 {
		end = brace + 1 + next
	}
	s.siftOddity(line[:end], brace, isMessage)
	return line[end:]
}

// siftOddity deals with what the fast parser has not taken for a record. brace is the place of its first "{", or -1.
func (s *sifter) siftOddity(piece string, brace int, isMessage bool) {
	if !isMessage {
		if message, isEntry, err := s.unwrapper.message(piece); isEntry {
			s.siftMessage(message, err)
			return
		}
	}
	isStrict := s.expectsJSON && !isMessage
	if brace < 0 {
		s.countStranger(isStrict || showsDamage(piece), errNotARecord)
		return
	}
	var record Line
	err := json.NewDecoder(strings.NewReader(piece[brace:])).Decode(&record)
	_, hasWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	isJSON := err == nil || hasWrongType
	switch {
	case record.Event == JobEnd && (err == nil || record.Format > Format):
		s.accept(piece[:brace], &record)
	case record.Event == JobEnd:
		s.countDamage(explainJSON(err))
	case isJSON && record.Event != "" && !showsDamage(piece):
		s.tally.Other++
	case isJSON:
		s.countStranger(isStrict || showsDamage(piece), errNotARecord)
	default:
		s.countStranger(isStrict || showsDamage(piece) || strings.HasPrefix(piece[brace:], `{"`), explainJSON(err))
	}
}

func (s *sifter) siftMessage(message string, err error) {
	switch {
	case err != nil:
		s.countDamage(err)
	case trimBlanks(message) == "":
		s.tally.Other++
	default:
		s.sift(message, true)
	}
}

func explainJSON(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	if wrong, hasWrongType := errors.AsType[*json.UnmarshalTypeError](err); hasWrongType {
		return fmt.Errorf("its %s cannot be the %s", wrong.Field, wrong.Value)
	}
	return err
}

// showsDamage reports whether something that is no record has a piece of one, or the zeros that a crash leaves in a file.
func showsDamage(piece string) bool {
	if strings.IndexByte(piece, 0) >= 0 {
		return true
	}
	hasTrace := func(trace string) bool { return strings.Contains(piece, trace) }
	return strings.IndexByte(piece, '"') >= 0 && slices.ContainsFunc(recordTraces, hasTrace)
}

// accept passes on a record if it is sound. prefix is what came before it in its line.
func (s *sifter) accept(prefix string, record *Line) {
	if prefix != "" && showsDamage(prefix) {
		s.countDamage(errNotARecord)
	}
	if err := record.checkFigures(); err != nil {
		s.countDamage(err)
		return
	}
	s.tally.Lines++
	s.visit(record)
}

// countStranger counts something that is not a record.
func (s *sifter) countStranger(isDamage bool, reason error) {
	if isDamage {
		s.countDamage(reason)
	} else {
		s.tally.Other++
	}
}

func (s *sifter) countDamage(reason error) {
	const longestReason = 200
	if s.isDamaged {
		return
	}
	s.isDamaged = true
	s.tally.Damaged++
	s.tally.keepExamples(Damage{Path: s.path, Line: s.lineNumber, Reason: text.Clip(reason.Error(), longestReason)})
}
