package proc

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// BootID differs between machines, and between boots of one machine.
func (fs FS) BootID() string {
	content, _ := ReadKernelFile(filepath.Join(string(fs), "sys/kernel/random/boot_id"))
	return strings.TrimSpace(content)
}

// BootTime is when the machine started, or the zero time if that is not known.
func (fs FS) BootTime() time.Time {
	content, _ := ReadKernelFile(filepath.Join(string(fs), "stat"))
	_, rest, _ := strings.Cut(content, "\nbtime ")
	value, _, _ := strings.Cut(rest, "\n")
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// StartTime is when a process began.
func (fs FS) StartTime(stat Stat) time.Time {
	return fs.BootTime().Add(time.Duration(stat.StartTicks) * tick)
}

// Self identifies the calling process.
func (fs FS) Self() job.Identity {
	pid := os.Getpid()
	stat, _ := fs.Stat(pid)
	return job.Identity{PID: pid, StartTicks: stat.StartTicks, Scope: fs.scope()}
}

// scope names the boot and the namespace in which the caller's process ids are valid.
func (fs FS) scope() string {
	return fs.BootID() + " " + fs.Namespace(os.Getpid(), "pid")
}

// Alive reports whether the identified process still runs. That is known only
// within the same boot and process namespace.
func (fs FS) Alive(identity job.Identity) (alive, known bool) {
	if identity.Scope != fs.scope() {
		return false, false
	}
	stat, err := fs.Stat(identity.PID)
	return err == nil && stat.StartTicks == identity.StartTicks && !stat.Gone(), true
}

// IsFromOtherBoot reports whether a process is known to have run on another machine,
// or on this one before it last started.
func (fs FS) IsFromOtherBoot(identity job.Identity) bool {
	theirs, _, _ := strings.Cut(identity.Scope, " ")
	ours := fs.BootID()
	return theirs != "" && ours != "" && theirs != ours
}
