package config

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// maxStatementLines bounds the search for the end of a list or a long string.
const maxStatementLines = 100

// applyByStatement is the fallback for a file that applyWhole refuses. It decodes each
// statement alone, so that one mistake does not void the site's other settings, and
// it reports each fault with its line. It also forgives missing quotes.
func (c *Config) applyByStatement(path, source string, by author) error {
	firstLines := map[string]int{}
	apply := func(line int, statement string) error {
		key, value, err := decodeStatement(statement)
		if err != nil {
			return err
		}
		if first, twice := firstLines[normalKey(key)]; twice {
			return fmt.Errorf("%s is already set in line %d", key, first)
		}
		firstLines[normalKey(key)] = line
		return c.setKey(key, value, by)
	}
	var problems []error
	for line, statement := range statements(source) {
		if err := apply(line, statement); err != nil {
			problems = append(problems, fmt.Errorf("%s:%d: %w", path, line, err))
		}
		if strings.HasPrefix(statement, "[") {
			break // what follows belongs to that section
		}
	}
	return errors.Join(problems...)
}

// statements yields each statement with the number of its first line.
func statements(source string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		lines := strings.Split(source, "\n")
		for at := 0; at < len(lines); {
			statement, length := firstStatement(lines[at:])
			if statement != "" && !yield(at+1, statement) {
				return
			}
			at += length
		}
	}
}

// firstStatement returns the statement that lines begin with, and how many of them it
// takes. That is "" for a blank line or a comment. A list or a long string that never
// closes takes only its first line.
func firstStatement(lines []string) (statement string, length int) {
	// Joined files have byte order marks within, and a DOS editor may end a file with Ctrl-Z.
	first := strings.TrimSpace(strings.Trim(lines[0], "\ufeff\x1a"))
	if first == "" || first[0] == '#' {
		return "", 1
	}
	mayContinue := strings.ContainsAny(first[1:], `["'`)
	if !mayContinue || isTOML(first) {
		return first, 1
	}
	for length := 2; length <= min(len(lines), maxStatementLines); length++ {
		if joined := strings.Join(lines[:length], "\n"); isTOML(joined) {
			return joined, length
		}
	}
	return first, 1
}

func isTOML(statement string) bool {
	_, err := toml.Decode(statement, &map[string]any{})
	return err == nil
}

// decodeStatement reads one statement as TOML, or else as a value without quotes.
func decodeStatement(statement string) (key string, value any, err error) {
	key, value, err = decodeTOMLStatement(statement)
	// TOML takes 01:30:00 for a time of day, where a duration is meant.
	_, isTime := value.(time.Time)
	if err == nil && !isTime {
		return key, value, nil
	}
	if bareKey, bareValue, ok := splitUnquoted(statement); ok {
		return bareKey, bareValue, nil
	}
	if err != nil {
		return "", nil, fmt.Errorf("%q is not of the form key = \"value\": %w", text.Clip(statement, 60), err)
	}
	return key, value, nil
}

func decodeTOMLStatement(statement string) (key string, value any, err error) {
	var values map[string]any
	meta, err := toml.Decode(statement, &values)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		// Its own text has a line number, which counts from the statement.
		return "", nil, errors.New(syntax.Message)
	}
	if err != nil {
		return "", nil, err
	}
	// The library skips byte order marks, after which there may be nothing.
	if len(meta.Keys()) == 0 {
		return "", nil, errors.New("it sets nothing")
	}
	key = meta.Keys()[0][0]
	return key, values[key], nil
}

// splitUnquoted reads a statement whose quotes were left out, such as
// delay = 90s or partitions = [gpu, debug].
func splitUnquoted(statement string) (key, value string, ok bool) {
	key, value, assigns := strings.Cut(statement, "=")
	key = strings.TrimSpace(key)
	value, _, _ = strings.Cut(value, " #")
	value = strings.TrimSpace(value)
	if strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]") {
		value = value[1 : len(value)-1]
	}
	isPlainValue := value != "" && !strings.ContainsAny(value, `"'[]=“”‘’`)
	return key, value, assigns && isPlainValue && !strings.ContainsAny(key, " \t")
}
