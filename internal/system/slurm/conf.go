package slurm

import (
	"cmp"
	"math"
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
	path    string
	release Release
	read    func() parsedConf
}

func confAt(path string, release Release) Conf {
	return Conf{path: path, release: release, read: sync.OnceValue(func() parsedConf { return readConf(path, release) })}
}

func (c Conf) parsed() parsedConf {
	if c.read == nil {
		return parsedConf{}
	}
	return c.read()
}

// lines returns each line's Key=Value pairs, with keys in lower case.
func (c Conf) lines() []map[string]string { return c.parsed().pairs }

// FindConf locates slurm.conf as Slurm's own commands do.
func (env Env) FindConf() Conf {
	for _, path := range []string{env("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return confAt(path, 0)
		}
	}
	return Conf{}
}

// Path is slurm.conf, or "" where there is none.
func (c Conf) Path() string { return c.path }

// AsReadBy is the file as one release reads it. Hooks and wrappers may not ask which one runs.
// Where releases differ, they get what holds for all.
func (c Conf) AsReadBy(release Release) Conf {
	if c.path == "" {
		return c
	}
	return confAt(c.path, release)
}

// Release is 0 unless AsReadBy has named one.
func (c Conf) Release() Release { return c.release }

// Doubts say why Slurm may have other values than those that were read.
func (c Conf) Doubts() []string { return c.parsed().doubts }

// Settings lists the lines that set a key: those that count, and those that a later one replaces.
func (c Conf) Settings(key string) (inForce, replaced []Setting) {
	for _, setting := range c.parsed().settings {
		if strings.EqualFold(setting.Key, key) {
			inForce = append(inForce, setting)
		}
	}
	if len(inForce) < 2 || c.addsUp(key) {
		return inForce, nil
	}
	last := len(inForce) - 1
	return inForce[last:], inForce[:last]
}

// addsUp reports whether each of a key's lines counts. Of any other key, only the last does.
func (c Conf) addsUp(key string) bool {
	switch strings.ToLower(key) {
	case "nodename", "partitionname", "nodeset", "downnodes", "frontendname", "slurmctldhost", "poweraction":
		return true
	case "prolog", "epilog", "prologslurmctld", "epilogslurmctld":
		return c.release >= SeveralHooks
	}
	return false
}

// Duplicates lists the keys that have a line which a later one replaces.
func (c Conf) Duplicates() (keys []string) {
	counts := map[string]int{}
	for _, setting := range c.parsed().settings {
		key := strings.ToLower(setting.Key)
		counts[key]++
		if counts[key] == 2 && !c.addsUp(key) {
			keys = append(keys, setting.Key)
		}
	}
	return keys
}

// Values lists a key's values that are in force, which for most keys is one at most.
func (c Conf) Values(key string) (values []string) {
	inForce, _ := c.Settings(key)
	for _, setting := range inForce {
		values = append(values, setting.Value)
	}
	return values
}

// Value is that of a key's last line, or "".
func (c Conf) Value(key string) string {
	values := c.Values(key)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// IsOn reports whether a switch is set, in any of Slurm's words for that.
func (c Conf) IsOn(key string) bool { return c.Lists(key, "yes", "up", "true", "1") }

// Beside is another of Slurm's files, such as cgroup.conf.
func (c Conf) Beside(name string) Conf {
	if c.path == "" {
		return c
	}
	return confAt(filepath.Join(filepath.Dir(c.path), name), c.release)
}

// Lists reports whether a key's list of values holds any of words, in any case.
func (c Conf) Lists(key string, words ...string) bool {
	listed := strings.Split(strings.ToLower(c.Value(key)), ",")
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(listed, strings.ToLower(word)) })
}

// Contains reports whether PrologFlags=Contain is in force, so that every job has an extern step on each of its nodes.
func (c Conf) Contains() bool { return c.Lists("PrologFlags", "Contain", "X11", "RunInJob") }

// PrologAtAlloc reports whether the Prolog runs at allocation. Only then is it always told of its own node's GPUs.
func (c Conf) PrologAtAlloc() bool {
	return c.Contains() || c.Lists("PrologFlags", "Alloc", "NoHold", "ForceRequeueOnFail") ||
		c.release >= deferBatchAllocates && c.Lists("PrologFlags", "DeferBatch")
}

// KillWait is the time between Slurm's SIGTERM and its SIGKILL.
func (c Conf) KillWait() time.Duration {
	// As in C, a leading 0 makes it octal.
	seconds, err := strconv.ParseUint(strings.TrimPrefix(c.Value("KillWait"), "+"), 0, 16)
	if c.Lists("KillWait", "unlimited", "infinite") {
		seconds = math.MaxUint16
	} else if err != nil {
		seconds = 30
	}
	return time.Duration(max(seconds, 5)) * time.Second
}

// MayScheduleGPUs is false only where slurm.conf shows that Slurm knows of no GPUs.
// A job at such a site may use any GPU that it finds.
func (c Conf) MayScheduleGPUs() bool {
	return len(c.lines()) == 0 || len(c.Doubts()) > 0 || c.Lists("GresTypes", "gpu")
}

// Address is the name under which a node is reached, which need not be Slurm's name for it.
func (c Conf) Address(node string) string {
	return cmp.Or(c.counterpart("nodename", node, "nodeaddr"), c.hostOf(node), node)
}

// hostOf is a node's NodeHostname, or "".
func (c Conf) hostOf(node string) string { return c.counterpart("nodename", node, "nodehostname") }

// nodeOn is the name of the node that has a NodeHostname, or "".
func (c Conf) nodeOn(host string) string { return c.counterpart("nodehostname", host, "nodename") }

// counterpart finds name in a line's list under key, and returns what has its place in that line's list under other.
func (c Conf) counterpart(key, name, other string) string {
	for _, line := range c.lines() {
		if line[key] == "" || line[other] == "" {
			continue
		}
		names, _ := ExpandList(line[key])
		others, _ := ExpandList(line[other])
		if at := slices.Index(names, name); at >= 0 && len(others) > 0 {
			return others[min(at, len(others)-1)]
		}
	}
	return ""
}
