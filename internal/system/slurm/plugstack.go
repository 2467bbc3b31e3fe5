package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

const maxPlugstackSize = 1 << 20

// Plugin is a line of plugstack.conf that loads one.
type Plugin struct {
	// Path is as it is written, which may be relative to PluginDir.
	Path       string
	IsRequired bool
	Args       []string
	// Place is the line's file and number.
	Place string
}

// Plugstack is the SPANK plugins, in the order in which Slurm calls them.
type Plugstack struct {
	Path    string
	Plugins []Plugin
	// Doubts say what could not be followed, or what Slurm ignores.
	Doubts []string
}

// Plugstack reads plugstack.conf with all that it includes. A file that is not there lists nothing.
func (c Conf) Plugstack() Plugstack {
	stack := Plugstack{Path: cmp.Or(c.Value("PlugStackConfig"), c.Beside("plugstack.conf").Path())}
	stack.read(stack.Path, nil)
	return stack
}

// FindPlugin returns the file that Slurm loads for a plugin, or "" if that depends on how Slurm was built.
func (c Conf) FindPlugin(plugin Plugin) string {
	if filepath.IsAbs(plugin.Path) {
		return plugin.Path
	}
	for _, dir := range filepath.SplitList(c.Value("PluginDir")) {
		path := filepath.Join(dir, plugin.Path)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// read takes the files that have included this one.
func (s *Plugstack) read(path string, includers []os.FileInfo) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err == nil && slices.ContainsFunc(includers, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
		s.Doubts = append(s.Doubts, path+" includes itself")
		return
	}
	content, err := safefile.Read(path, maxPlugstackSize)
	if err != nil {
		s.Doubts = append(s.Doubts, err.Error())
		return
	}
	for i, line := range strings.Split(string(content), "\n") {
		line, _, _ = strings.Cut(line, "#")
		// To Slurm, a carriage return is part of a word.
		words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		place := fmt.Sprintf("%s:%d", path, i+1)
		switch {
		case len(words) == 0:
		case len(words) > 1 && words[0] == "include":
			for _, included := range matchInclude(path, words[1]) {
				s.read(included, append(slices.Clip(includers), info))
			}
		case len(words) > 1 && (words[0] == "optional" || words[0] == "required"):
			s.Plugins = append(s.Plugins, Plugin{Path: words[1], IsRequired: words[0] == "required", Args: words[2:], Place: place})
		default:
			s.Doubts = append(s.Doubts, place+" is not a line that Slurm knows")
		}
	}
}

// matchInclude does as glob(3), whose wildcards pass over hidden files.
func matchInclude(includer, pattern string) []string {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(filepath.Dir(includer), pattern)
	}
	isHidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	matches, _ := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // a broken pattern matches nothing
	return slices.DeleteFunc(matches, func(path string) bool { return isHidden(path) && !isHidden(pattern) })
}
