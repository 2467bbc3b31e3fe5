package slurm

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Steps is what slurmd's spool shows of the jobs on a node. Each running step
// has a socket there, named <node>_<job>.<step>.
type Steps struct {
	sockets map[string][]string
	// Known is false if the spool could not be read, or has sockets that are
	// named in some other way. Absence then proves nothing.
	Known bool
}

// stepSocket matches a socket's name, and captures its job's id.
var stepSocket = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`_([0-9]+)\.[0-9]+(\.[0-9]+)?$`) })

// Steps reads slurmd's spool directory. It calls no Slurm command, so a hook may use it.
func (c Conf) Steps(node string) Steps {
	dir := "/var/spool/slurmd"
	for _, value := range c.Values("SlurmdSpoolDir") {
		dir = value
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	dir = strings.NewReplacer("%n", cmp.Or(node, host), "%h", host).Replace(dir)
	entries, err := os.ReadDir(dir)
	steps := Steps{sockets: map[string][]string{}, Known: err == nil && c.path != ""}
	for _, entry := range entries {
		if entry.Type()&fs.ModeSocket == 0 {
			continue
		}
		if match := stepSocket().FindStringSubmatch(entry.Name()); match != nil {
			steps.sockets[match[1]] = append(steps.sockets[match[1]], filepath.Join(dir, entry.Name()))
		} else {
			steps.Known = false
		}
	}
	return steps
}

// Has reports whether the job has a socket, living or left behind.
func (s Steps) Has(jobID string) bool { return len(s.sockets[jobID]) > 0 }

// Alive reports whether a step of the job may still run. A killed slurmstepd
// leaves its socket behind, and only a refused connection shows that it is dead.
func (s Steps) Alive(jobID string) bool {
	return slices.ContainsFunc(s.sockets[jobID], func(path string) bool {
		connection, err := net.DialTimeout("unix", path, 100*time.Millisecond)
		if err == nil {
			_ = connection.Close()
		}
		return !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, fs.ErrNotExist)
	})
}
