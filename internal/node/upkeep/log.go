package upkeep

import (
	"encoding/json"
	"fmt"
	"log/syslog"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Log reports to stderr and to syslog, because slurmd drops the output of a
// hook that succeeds. A log that is stuck is not waited for.
type Log struct{ Prefix string }

// Warn logs a fault.
func (l Log) Warn(err error) { l.write(syslog.LOG_WARNING, err.Error()) }

// Recover is deferred in each of a hook's goroutines, so that a bug is only logged.
func (l Log) Recover() {
	if fault := recover(); fault != nil {
		l.Warn(fmt.Errorf("internal error: %v", fault))
	}
}

// Note logs something that an admin may want to know of.
func (l Log) Note(format string, args ...any) { l.write(syslog.LOG_INFO, fmt.Sprintf(format, args...)) }

// Record logs a value as a line of JSON, with nothing before it.
func (Log) Record(value any) {
	if line, err := json.Marshal(value); err == nil {
		send(syslog.LOG_INFO, "", string(line))
	}
}

func (l Log) write(priority syslog.Priority, message string) {
	send(priority, "gpuwrap ", l.Prefix+": "+text.Clip(text.Printable(message), 2000))
}

func send(priority syslog.Priority, tag, line string) {
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		// A failed write to a copy of stderr does not raise a fatal SIGPIPE.
		if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 3); err == nil {
			stderr := os.NewFile(uintptr(fd), "stderr")
			fmt.Fprintln(stderr, tag+line)
			_ = stderr.Close()
		}
		if log, err := syslog.New(syslog.LOG_DAEMON|priority, "gpuwrap"); err == nil {
			_, _ = log.Write([]byte(line))
			_ = log.Close()
		}
	}()
	select {
	case <-logged:
	case <-time.After(200 * time.Millisecond):
	}
}
