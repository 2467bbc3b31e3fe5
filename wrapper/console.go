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

// inform is for what every task would say alike. One of them says it.
func (w *wrapping) inform(format string, args ...any) {
	if !w.settings.Quiet && w.speaks() {
		Warn(format, args...)
	}
}

func (w *wrapping) speaks() bool {
	if len(w.settings.Tasks) > 0 {
		return w.task.Task == w.settings.Tasks[0]
	}
	return w.task.Task == 0
}
