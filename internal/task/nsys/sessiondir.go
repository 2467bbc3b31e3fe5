package nsys

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// SessionDir is a directory in which the wrapper and its libraries leave each other
// files. A library only ever reads, maps or creates one, so it cannot block.
type SessionDir string

// The files, as wrapper/preload/guard names them.
const (
	aliveSign     = "alive"     // nsys's agent, and the namespaces from which it can be reached
	rosterSign    = "roster"    // see Roster
	profilerSign  = "profiler"  // a link to the name of a profiler that the workload ran
	containerSign = "container" // a link to the name of a program that ran where nsys is out of reach
)

func (s SessionDir) path(name string) string { return filepath.Join(string(s), name) }

// Announce lets new processes join the session of this agent.
func (s SessionDir) Announce(agent int) error {
	stat, err := proc.Host.Stat(agent)
	if err != nil {
		return err
	}
	self := os.Getpid()
	return safefile.Write(s.path(aliveSign), func(file *os.File) error {
		_, err := fmt.Fprintf(file, "%s %s\n/proc/%d/stat\n%d\n", proc.Host.Namespace(self, "pid"), proc.Host.Namespace(self, "net"), agent, stat.StartTicks)
		return err
	})
}

// Retract makes new processes start untraced.
func (s SessionDir) Retract() { _ = os.Remove(s.path(aliveSign)) }

// Profiler names a profiler that the workload has run, if any.
func (s SessionDir) Profiler() string { return s.read(profilerSign) }

// Yield records that a profiler below this session has taken over.
func (s SessionDir) Yield(profiler string) {
	_ = os.Symlink(profiler, s.path(profilerSign)) // the session may be gone
}

// Container names a program that could not reach nsys, if any.
func (s SessionDir) Container() string { return s.read(containerSign) }

func (s SessionDir) read(name string) string {
	text, _ := os.Readlink(s.path(name))
	return text
}
