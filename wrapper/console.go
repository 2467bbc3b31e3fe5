package wrapper

import (
	"fmt"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Warn prints one line on stderr. It goes around package os, which would end
// the wrapper if stderr were a broken pipe.
func Warn(format string, args ...any) {
	_, _ = syscall.Write(syscall.Stderr, []byte("gpuwrap: "+text.Printable(fmt.Sprintf(format, args...))+"\n"))
}

// inform prints what every task would say alike, unless --quiet is given.
func (w *wrapping) inform(format string, args ...any) {
	if !w.settings.Quiet && w.isSpeaker() {
		Warn(format, args...)
	}
}

// isSpeaker picks the one task that speaks for all: the first of --tasks, or else task 0.
func (w *wrapping) isSpeaker() bool {
	if len(w.settings.Tasks) > 0 {
		return w.task.Task == w.settings.Tasks[0]
	}
	return w.task.Task == 0
}
