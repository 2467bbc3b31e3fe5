package slurm

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Conf is one of Slurm's configuration files, which is read at most once.
type Conf struct {
	path string
	read func() []map[string]string
}

func confAt(path string) Conf {
	return Conf{path: path, read: sync.OnceValue(func() []map[string]string { return readConf(path, 0) })}
}

func (c Conf) lines() []map[string]string {
	if c.read == nil {
		return nil
	}
	return c.read()
}

// FindConf locates slurm.conf as Slurm's own commands do.
func (env Env) FindConf() Conf {
	for _, path := range []string{env("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return confAt(path)
		}
	}
	return Conf{}
}

// Path is slurm.conf, or "" where there is none.
func (c Conf) Path() string { return c.path }

// Values lists what slurm.conf gives a key, in order.
func (c Conf) Values(key string) (values []string) {
	for _, line := range c.lines() {
		if value, ok := line[strings.ToLower(key)]; ok {
			values = append(values, value)
		}
	}
	return values
}

// Beside is another of Slurm's files, such as cgroup.conf.
func (c Conf) Beside(name string) Conf {
	if c.path == "" {
		return c
	}
	return confAt(filepath.Join(filepath.Dir(c.path), name))
}

// Lists reports whether a key's list of values holds any of words, in any case.
func (c Conf) Lists(key string, words ...string) bool {
	listed := strings.Split(strings.ToLower(strings.Join(c.Values(key), ",")), ",")
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(listed, strings.ToLower(word)) })
}

// Contains reports whether PrologFlags=Contain is in force, so that every job has an extern step on each of its nodes.
func (c Conf) Contains() bool { return c.Lists("PrologFlags", "Contain", "X11", "RunInJob") }

// PrologAtAlloc reports whether the Prolog runs at allocation. Only then is it always told of its own node's GPUs.
func (c Conf) PrologAtAlloc() bool { return c.Contains() || c.Lists("PrologFlags", "Alloc", "NoHold") }

// KillWait is the time between Slurm's SIGTERM and its SIGKILL.
func (c Conf) KillWait() time.Duration {
	wait := 30 * time.Second
	for _, value := range c.Values("KillWait") {
		if seconds, err := strconv.ParseUint(value, 10, 16); err == nil {
			wait = time.Duration(seconds) * time.Second
		}
	}
	return max(wait, 5*time.Second)
}

// MayScheduleGPUs is false only where slurm.conf shows that Slurm knows of no GPUs.
// A job at such a site may use any GPU that it finds.
func (c Conf) MayScheduleGPUs() bool {
	return len(c.lines()) == 0 || c.Lists("GresTypes", "gpu")
}

// Address is the name under which a node is reached, which need not be Slurm's name for it.
func (c Conf) Address(node string) string {
	for _, line := range c.lines() {
		nodes, _ := ExpandList(line["nodename"])
		addresses, _ := ExpandList(cmp.Or(line["nodeaddr"], line["nodehostname"]))
		if at := slices.Index(nodes, node); at >= 0 && len(addresses) > 0 {
			return addresses[min(at, len(addresses)-1)]
		}
	}
	return node
}

// maxIncludeDepth ends a loop of files that include each other.
const maxIncludeDepth = 4

// readConf returns each line's Key=Value pairs, with keys in lower case. A file
// that cannot be read has no lines, which leaves Slurm's defaults.
func readConf(path string, depth int) []map[string]string {
	content, err := os.ReadFile(path)
	if err != nil || depth > maxIncludeDepth {
		return nil
	}
	var lines []map[string]string
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", " ")) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 2 && strings.EqualFold(fields[0], "include") {
			included := fields[1]
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(path), included)
			}
			lines = append(lines, readConf(included, depth+1)...)
			continue
		}
		pairs := map[string]string{}
		for _, field := range fields {
			key, value, _ := strings.Cut(field, "=")
			pairs[strings.ToLower(key)] = strings.Trim(value, `"`)
		}
		lines = append(lines, pairs)
	}
	return lines
}
