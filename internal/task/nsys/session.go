package nsys

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

const (
	// Both allow for a cold network file system.
	helpTimeout  = 15 * time.Second
	startTimeout = 30 * time.Second
	// StartLimit is the longest that Start takes.
	StartLimit = helpTimeout + startTimeout
	// exitTimeout is for an nsys that has nothing left to save.
	exitTimeout = 3 * time.Second
)

// Options describe a session.
type Options struct {
	// Nsys is the program's path.
	Nsys string
	// Dir is nsys's TMPDIR, which keeps it apart from other sessions.
	Dir string
	// Output is the first window's file, without its extension.
	Output string
	Env    environ.List

	// Later leaves the first window closed until Open.
	Later bool
	// CUDARange and NVTXRange leave its opening to the program: to cudaProfilerStart, or to the named range.
	CUDARange bool
	NVTXRange string

	FollowForks bool
	Counters    bool
	// GPUs is how many the counters are taken from.
	GPUs int
	// Extra holds the user's own options for nsys.
	Extra []string
	// StorageLimit caps each traced process's capture file, even if nobody is
	// left to close the window.
	StorageLimit int64
	// DiesWithJob means that an OOM kill of nsys would take the workload too, so that nsys must not draw one.
	DiesWithJob bool
}

// Session is a running "nsys profile" whose own application is an idle
// placeholder. Any process started with Injected is traced, and is no child of nsys.
type Session struct {
	// Injected holds the variables that nsys added or changed.
	Injected environ.List

	options Options
	family  *child.Family
	// env is the environment of nsys's own commands.
	env  environ.List
	name string
	// collection holds the options that say what to record.
	collection []option
	// startFlags are the options of "nsys start", once they have been read.
	startFlags flags
	// nvtxForMarks means that NVTX is traced only for the flush library's marks, and not the workload's ranges.
	nvtxForMarks bool
	// opened is when the latest window began to collect.
	opened time.Time

	// hold is the socket to the placeholder, which idles until that is closed.
	hold *os.File
	// cli is the "nsys profile" command, and agent the process that collects the records.
	cli, agent, placeholder *child.Process
	// members are all of nsys's processes.
	members []*child.Process
}

// run runs a subcommand of nsys, and returns what it printed.
func (s *Session) run(cancel <-chan struct{}, timeout time.Duration, args ...string) (string, error) {
	argv := append([]string{s.options.Nsys}, args...)
	helper := child.Helper{Path: s.options.Nsys, Argv: argv, Env: s.env, Expendable: !s.options.DiesWithJob, Cancel: cancel}
	output, err := s.family.Output(helper, true, timeout)
	if err != nil {
		err = failure("nsys "+args[0], err, string(output))
	}
	return string(output), err
}

func (s *Session) logPath() string { return filepath.Join(s.options.Dir, "nsys.log") }

// Program is the nsys that can convert this session's files. The one that was
// asked for may be a script, far from its importer.
func (s *Session) Program() string {
	library := cmp.Or(s.Injected.Get(nvtxVar), s.Injected.Get(cudaVar))
	besideLibrary := filepath.Join(filepath.Dir(library), "nsys")
	if len(importers(s.options.Nsys)) == 0 && filepath.IsAbs(besideLibrary) && len(importers(besideLibrary)) > 0 {
		return besideLibrary
	}
	return s.options.Nsys
}

// Agent is the process that traced programs connect to.
func (s *Session) Agent() *child.Process { return s.agent }

// Alive reports whether the session can still trace.
func (s *Session) Alive() bool { return !s.agent.Ended() && !s.placeholder.Ended() }

// Log is what the main nsys command has printed.
func (s *Session) Log() string {
	content, _ := os.ReadFile(s.logPath())
	return string(content)
}

// End lets nsys exit, and kills it if it does not. Call Save first, or the open window is lost.
func (s *Session) End() {
	_ = s.hold.Close()
	s.agent.Wait(exitTimeout)
	s.cli.Wait(exitTimeout / 10)
	s.Kill()
}

// Kill ends the session at once. It may be called from any goroutine.
func (s *Session) Kill() {
	if s.hold != nil {
		_ = s.hold.Close()
	}
	for _, member := range s.members {
		member.KillTree()
	}
	// nsys puts these outside its TMPDIR, and leaves them when it is killed.
	for _, entry := range s.Injected {
		if _, path, _ := strings.Cut(entry, "="); strings.HasPrefix(path, "/tmp/injection_config_") {
			_ = os.Remove(path)
		}
	}
}
