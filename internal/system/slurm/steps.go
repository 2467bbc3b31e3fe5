package slurm

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Steps is what slurmd's spool shows of the jobs on a node. Each running step
// has a socket there, named <node>_<job>.<step>.
type Steps struct {
	sockets map[string][]string
	// Known is false if the spool or the configuration could not be read, or the spool has a Stranger.
	// Absence then proves nothing.
	Known bool
	// Stranger is a socket that may be a step's under a name of another form, or "".
	Stranger string
}

// stepSocket matches a socket's name, and captures its job's id. The steps without a number have ids
// just below 2^32, which Slurm prints as negative numbers in some places.
var stepSocket = text.Pattern(`_([0-9]+)\.-?[0-9]+(\.[0-9]+)?$`)

// isNoStep knows the other sockets that Slurm keeps there: slurmd's own, and those of its PMI2 and PMIx plugins.
func isNoStep(name string) bool {
	return name == "slurmd.socket" || strings.Contains(strings.ToLower(name), "pmi")
}

// spoolDir is SlurmdSpoolDir. node is "" outside a hook, as in the timer.
func (c Conf) spoolDir(node string) string {
	dir := cmp.Or(c.Value("SlurmdSpoolDir"), "/var/spool/slurmd")
	if !strings.Contains(dir, "%") {
		return dir
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	node = cmp.Or(node, c.nodeOn(host), host)
	return strings.NewReplacer("%n", node, "%h", cmp.Or(c.hostOf(node), host)).Replace(dir)
}

// Steps reads slurmd's spool directory. It calls no Slurm command, so a hook may use it.
func (c Conf) Steps(node string) Steps {
	dir := c.spoolDir(node)
	entries, err := os.ReadDir(dir)
	steps := Steps{sockets: map[string][]string{}}
	for _, entry := range entries {
		if entry.Type()&fs.ModeSocket == 0 {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if match := stepSocket().FindStringSubmatch(entry.Name()); match != nil {
			steps.sockets[match[1]] = append(steps.sockets[match[1]], path)
		} else if !isNoStep(entry.Name()) {
			steps.Stranger = path
		}
	}
	steps.Known = err == nil && c.path != "" && len(c.Doubts()) == 0 && steps.Stranger == ""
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
