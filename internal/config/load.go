package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/BurntSushi/toml"

	"github.com/gpuwrap/gpuwrap/internal/spelling"
)

// SiteFile is the administrator's configuration. It is optional.
const SiteFile = "/etc/gpuwrap/gpuwrap.toml"

var errSiteOnly = errors.New("can be set only in " + SiteFile)

// author is whose file is being read.
type author bool

const bySite, byUser author = true, false

// ForHook reads only the site's file, and only if nobody else can write it.
// The settings are usable even with an error: what is wrong keeps its default.
func ForHook(path string) (Config, error) {
	c := Default()
	if info, err := os.Stat(path); err == nil {
		owner := int(info.Sys().(*syscall.Stat_t).Uid)
		if info.Mode()&0o022 != 0 || owner != 0 && owner != os.Geteuid() {
			return c, fmt.Errorf("%s is ignored, because users other than root can write it", path)
		}
	}
	err := c.readFile(path, bySite)
	return c, err
}

// ForUser layers the user's file and variables over the site's file. A fault in
// the site's file goes to warn, since the user cannot mend it; a fault of the
// user's own is the error.
func ForUser(siteFile string, getenv func(string) string, warn func(error)) (Config, error) {
	c := Default()
	if err := c.readFile(siteFile, bySite); err != nil {
		warn(err)
	}
	if path := userFile(getenv); path != "" {
		// A home that this node cannot enter is no fault in the user's settings.
		if _, err := os.Stat(path); err == nil {
			if err := c.readFile(path, byUser); err != nil {
				return c, err
			}
		}
	}
	for _, setting := range Settings() {
		value := getenv(setting.Variable())
		if value == "" {
			continue
		}
		if setting.Form == SiteOnly {
			return c, fmt.Errorf("%s %w", setting.Variable(), errSiteOnly)
		}
		if err := setting.Set(&c, setting.split(value)...); err != nil {
			return c, fmt.Errorf("%s: %w", setting.Variable(), err)
		}
	}
	return c, nil
}

func (s Setting) split(value string) []string {
	if s.Form == RepeatedFlag {
		return strings.Fields(value)
	}
	return []string{value}
}

func userFile(getenv func(string) string) string {
	dir := getenv("XDG_CONFIG_HOME")
	if dir == "" {
		if getenv("HOME") == "" {
			return ""
		}
		dir = filepath.Join(getenv("HOME"), ".config")
	}
	return filepath.Join(dir, "gpuwrap", "gpuwrap.toml")
}

// readFile applies every valid key, and reports all the others.
func (c *Config) readFile(path string, by author) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	source, err := decodeText(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var values map[string]any
	meta, err := toml.Decode(source, &values)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var problems []error
	for _, key := range meta.Keys() {
		if len(key) > 1 {
			continue // its table is reported
		}
		if err := c.setKey(key[0], values[key[0]], by); err != nil {
			problems = append(problems, fmt.Errorf("%s:%d: %w", path, lineOf(source, key[0]), err))
		}
	}
	return errors.Join(problems...)
}

// decodeText accepts what editors write in place of plain UTF-8 with newlines.
func decodeText(content []byte) (string, error) {
	if slices.Contains(content, 0) {
		return "", errors.New("the file is UTF-16 or binary; save it as UTF-8")
	}
	source := strings.TrimPrefix(string(content), "\ufeff")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), nil
}

func (c *Config) setKey(key string, value any, by author) error {
	var keys []string
	for _, setting := range Settings() {
		keys = append(keys, setting.Key)
		if setting.Key != strings.ReplaceAll(strings.ToLower(key), "-", "_") {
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
	if near := spelling.Nearest(key, keys); near != "" {
		return fmt.Errorf("unknown setting %q; did you mean %s?", key, near)
	}
	return fmt.Errorf("unknown setting %q", key)
}

// lineOf finds where a key is defined, which the TOML library does not export.
func lineOf(source, key string) int {
	for i, line := range strings.Split(source, "\n") {
		name, _, _ := strings.Cut(line, "=")
		if strings.Trim(name, " \t\"'[]") == key {
			return i + 1
		}
	}
	return 1
}
