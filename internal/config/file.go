package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// maxFileSize is far above any real file.
const maxFileSize = 1 << 20

// readFile applies every valid key, and reports all the others.
func (c *Config) readFile(path string, by author) error {
	file, err := safefile.OpenRegular(path, 0)
	if errors.Is(err, fs.ErrNotExist) || path == os.DevNull {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize))
	if err != nil {
		return err
	}
	source, err := decodeText(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var problems []error
	seen := map[string]int{}
	// Each statement is decoded alone, so that one slip does not void the site's other settings.
	for line, statement := range statements(source) {
		key, value, err := decodeStatement(statement)
		if first, twice := seen[normalKey(key)]; err == nil && twice {
			err = fmt.Errorf("%s is already set in line %d", key, first)
		} else if err == nil {
			seen[normalKey(key)], err = line, c.setKey(key, value, by)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s:%d: %w", path, line, err))
		}
		if strings.HasPrefix(statement, "[") {
			break // what follows belongs to that section
		}
	}
	return errors.Join(problems...)
}

// decodeText accepts what editors write in place of plain UTF-8 with newlines.
func decodeText(content []byte) (string, error) {
	// Some editors save an empty file as only UTF-16's byte order mark.
	if string(content) == "\xff\xfe" || string(content) == "\xfe\xff" {
		return "", nil
	}
	if slices.Contains(content, 0) {
		return "", errors.New("the file is UTF-16 or binary; save it as UTF-8")
	}
	source := strings.TrimPrefix(string(content), "\ufeff")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(source), nil
}

func parses(statement string) bool {
	_, err := toml.Decode(statement, &map[string]any{})
	return err == nil
}

// statements yields each with its line number. Only a list or a long string goes on over several lines.
func statements(source string) iter.Seq2[int, string] {
	const maxLines = 100
	return func(yield func(int, string) bool) {
		lines := strings.Split(source, "\n")
		for first := 0; first < len(lines); first++ {
			// A DOS editor may end the file with Ctrl-Z.
			statement, last := strings.TrimSpace(strings.Trim(lines[first], "\ufeff\x1a")), first
			if statement == "" || statement[0] == '#' {
				continue
			}
			if mayGoOn := strings.ContainsAny(statement[1:], `["'`); mayGoOn && !parses(statement) {
				for end := first + 1; end < min(len(lines), first+maxLines) && last == first; end++ {
					if longer := strings.Join(lines[first:end+1], "\n"); parses(longer) {
						statement, last = longer, end
					}
				}
			}
			if !yield(first+1, statement) {
				return
			}
			first = last
		}
	}
}

// decodeStatement also takes a value whose quotes were left out, as in delay = 90s.
func decodeStatement(statement string) (key string, value any, err error) {
	var values map[string]any
	meta, err := toml.Decode(statement, &values)
	// The library skips byte order marks, after which there may be nothing.
	if err == nil && len(meta.Keys()) == 0 {
		err = errors.New("it sets nothing")
	}
	if err == nil {
		key = meta.Keys()[0][0]
		// TOML takes 01:30:00 for a time of day.
		if _, isTime := values[key].(time.Time); !isTime {
			return key, values[key], nil
		}
	}
	key, bare, assigns := strings.Cut(statement, "=")
	bare, _, _ = strings.Cut(bare, " #")
	key, bare = strings.TrimSpace(key), strings.TrimSpace(bare)
	if list, opens := strings.CutPrefix(bare, "["); opens && strings.HasSuffix(list, "]") {
		bare = strings.TrimSuffix(list, "]")
	}
	if assigns && bare != "" && !strings.ContainsAny(bare, `"'[]=“”‘’`) && !strings.ContainsAny(key, " \t") {
		return key, bare, nil
	}
	if fault, isSyntax := errors.AsType[toml.ParseError](err); isSyntax {
		err = errors.New(fault.Message)
	}
	return "", nil, fmt.Errorf("%q is not of the form key = \"value\": %w", text.Clip(statement, 60), err)
}

func normalKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

func (c *Config) setKey(key string, value any, by author) error {
	var keys []string
	for _, setting := range Settings() {
		keys = append(keys, setting.Key)
		if setting.Key != normalKey(key) {
			continue
		}
		if setting.Form == SiteOnly && by != bySite {
			return fmt.Errorf("%s %w", key, errSiteOnly)
		}
		var values []string
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				values = append(values, fmt.Sprint(item))
			}
		case string, bool, int64, float64:
			values = setting.split(fmt.Sprint(value))
		default:
			return fmt.Errorf("%s needs a value in quotes, as in %s = \"…\"", key, key)
		}
		if err := setting.Set(c, values...); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	}
	if _, isTable := value.(map[string]any); isTable {
		return fmt.Errorf("unknown section [%s]: settings stand at the top level", key)
	}
	if near := text.Nearest(key, keys); near != "" {
		return fmt.Errorf("unknown setting %q; did you mean %s?", key, near)
	}
	return fmt.Errorf("unknown setting %q", key)
}
