package sampler

import (
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// machine is all that the sampler asks of the system.
type machine struct {
	procfs proc.FS
	// self is the wrapper's process, which is the parent of the command and of all orphans.
	self   int
	now    func() time.Time
	chance *rand.Rand
	// cpuTime is what the wrapper has used.
	cpuTime func() time.Duration
	// newAttacher returns a way into Python processes. It and its interpreters belong to one goroutine.
	newAttacher func() attacher
	// openThreads is how many threads may have their files kept open.
	openThreads int
	// stuckAfter is how long a read of a process is waited for, at least.
	stuckAfter time.Duration
}

type attacher func(pid int) (python interpreter, version string, err error)

// interpreter is a cpython.Process.
type interpreter interface {
	Threads(wanted func(tid int, main bool) bool) ([]cpython.Thread, error)
	Bearings(wanted func(tid int, main bool) bool, choose func([]job.Frame) int) ([]cpython.Bearing, error)
	Variables(names ...string) ([]string, error)
}

func thisMachine() machine {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // without it, none is kept open
	return machine{
		procfs: proc.Host, self: os.Getpid(), now: time.Now, cpuTime: ownCPUTime, newAttacher: newCPythonAttacher,
		openThreads: int(min(files.Cur/8, 128)), stuckAfter: time.Second, chance: rand.New(rand.NewPCG(rand.Uint64(), 0)),
	}
}

func newCPythonAttacher() attacher {
	var reader cpython.Reader
	return func(pid int) (interpreter, string, error) {
		python, err := reader.Attach(pid)
		if err != nil {
			return nil, "", err
		}
		return python, python.Version, nil
	}
}

func ownCPUTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // every kernel has it
	return time.Duration(used.Nano())
}
