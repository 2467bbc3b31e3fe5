package nsys

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// SessionDir is the directory in which the wrapper and its libraries leave each other
// files. A library only ever reads, maps or creates one, so it cannot block.
type SessionDir string

// The files, as wrapper/preload/guard names them.
const (
	aliveFile     = "alive"     // nsys's agent, and the namespaces from which it can be reached
	rosterFile    = "roster"    // see Roster
	profilerFile  = "profiler"  // a link to the name of a profiler that the workload ran
	containerFile = "container" // a link to the name of a program that ran where nsys is out of reach
)

func (d SessionDir) path(name string) string { return filepath.Join(string(d), name) }

// Announce lets new processes join the session of this agent.
func (d SessionDir) Announce(agent int) error {
	stat, err := proc.Host.Stat(agent)
	if err != nil {
		return err
	}
	self := os.Getpid()
	pidNamespace := proc.Host.Namespace(self, "pid")
	netNamespace := proc.Host.Namespace(self, "net")
	return safefile.Write(d.path(aliveFile), func(file *os.File) error {
		_, err := fmt.Fprintf(file, "%s %s\n/proc/%d/stat\n%d\n", pidNamespace, netNamespace, agent, stat.StartTicks)
		return err
	})
}

// Retract undoes Announce, so that new processes start untraced.
func (d SessionDir) Retract() { _ = os.Remove(d.path(aliveFile)) }

// Profiler names a profiler that the workload has run, if any.
func (d SessionDir) Profiler() string { return d.readLink(profilerFile) }

// Yield records that a profiler below this session has taken over.
func (d SessionDir) Yield(profiler string) {
	_ = os.Symlink(profiler, d.path(profilerFile)) // the session may be gone
}

// Container names a program that could not reach nsys, if any.
func (d SessionDir) Container() string { return d.readLink(containerFile) }

func (d SessionDir) readLink(name string) string {
	text, _ := os.Readlink(d.path(name))
	return text
}
