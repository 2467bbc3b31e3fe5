package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// maxFileSize is far above any real file.
const maxFileSize = 16 << 20

// readFile applies every valid setting of a file, and reports all the others.
// A file that does not exist sets nothing.
func (c *Config) readFile(path string, by author) error {
	file, err := safefile.OpenRegular(path, 0)
	if errors.Is(err, fs.ErrNotExist) || path == os.DevNull {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return err
	}
	if len(content) > maxFileSize {
		return fmt.Errorf("%s is larger than %d MiB, and is not read", path, maxFileSize>>20)
	}
	source, err := decodeText(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if c.applyWhole(source, by) {
		return nil
	}
	return c.applyByStatement(path, source, by)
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

// applyWhole decodes source as one TOML document. Unless that works and every
// setting in it is valid, it changes nothing and returns false. The library stops at
// the first fault and keeps no line numbers, so faults are left to applyByStatement.
func (c *Config) applyWhole(source string, by author) bool {
	var values map[string]any
	if _, err := toml.Decode(source, &values); err != nil {
		return false
	}
	changed := *c
	seen := map[string]bool{}
	for key, value := range values {
		// To TOML, Window-Size and window_size are two keys.
		if seen[normalKey(key)] {
			return false
		}
		seen[normalKey(key)] = true
		if err := changed.setKey(key, value, by); err != nil {
			return false
		}
	}
	*c = changed
	return true
}

// normalKey spells a key as Settings does.
func normalKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

// setKey applies one decoded TOML value.
func (c *Config) setKey(key string, value any, by author) error {
	setting, known := findSetting(normalKey(key))
	if !known {
		return unknownKey(key, value)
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

func findSetting(key string) (Setting, bool) {
	for _, setting := range Settings() {
		if setting.Key == key {
			return setting, true
		}
	}
	return Setting{}, false
}

func unknownKey(key string, value any) error {
	if _, isTable := value.(map[string]any); isTable {
		return fmt.Errorf("unknown section [%s]: settings stand at the top level", key)
	}
	var keys []string
	for _, setting := range Settings() {
		keys = append(keys, setting.Key)
	}
	if near := text.Nearest(key, keys); near != "" {
		return fmt.Errorf("unknown setting %q; did you mean %s?", key, near)
	}
	return fmt.Errorf("unknown setting %q", key)
}
