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

const (
	// logTimeout is how long a line waits for a log that is stuck.
	logTimeout = 200 * time.Millisecond
	maxMessage = 2000
)

// Log reports to stderr and to syslog, because slurmd drops the output of a hook that succeeds.
type Log struct {
	Prefix string
	// Sink, if set, gets each line in place of stderr and syslog.
	Sink func(line string)
}

// ForJob returns a log whose lines name the job.
func (l Log) ForJob(jobID string) Log {
	l.Prefix += ": job " + jobID
	return l
}

// Warn logs a fault.
func (l Log) Warn(err error) { l.write(syslog.LOG_WARNING, err.Error()) }

// WarnIf logs the fault of a step, if there was one.
func (l Log) WarnIf(step string, err error) {
	if err != nil {
		l.Warn(fmt.Errorf("%s: %w", step, err))
	}
}

// Recover is deferred in each of a hook's goroutines, so that a bug is only logged.
func (l Log) Recover() {
	if fault := recover(); fault != nil {
		l.Warn(fmt.Errorf("internal error: %v", fault))
	}
}

// Note logs something that an admin may want to know of.
func (l Log) Note(format string, args ...any) { l.write(syslog.LOG_INFO, fmt.Sprintf(format, args...)) }

// record logs a value as a line of JSON, with nothing before it.
func (l Log) record(value any) {
	if line, err := json.Marshal(value); err == nil {
		l.send(syslog.LOG_INFO, "", string(line))
	}
}

func (l Log) write(priority syslog.Priority, message string) {
	l.send(priority, "gpuwrap ", l.Prefix+": "+text.Clip(text.Printable(message), maxMessage))
}

// send puts stderrTag before the line on stderr. syslog adds a tag of its own.
func (l Log) send(priority syslog.Priority, stderrTag, line string) {
	if l.Sink != nil {
		l.Sink(line)
		return
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		toStderr(stderrTag + line)
		toSyslog(priority, line)
	}()
	select {
	case <-logged:
	case <-time.After(logTimeout):
	}
}

// toStderr writes to a copy of the descriptor, because Go ends a program whose write to descriptor 2 meets a closed pipe.
func toStderr(line string) {
	fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return
	}
	stderr := os.NewFile(uintptr(fd), "stderr")
	defer stderr.Close()
	fmt.Fprintln(stderr, line)
}

func toSyslog(priority syslog.Priority, line string) {
	log, err := syslog.New(syslog.LOG_DAEMON|priority, "gpuwrap")
	if err != nil {
		return
	}
	defer log.Close()
	_, _ = log.Write([]byte(line))
}
