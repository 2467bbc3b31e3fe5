package wrapper

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

// The search for a Python without the share is this frequent at first, and grows rarer as the run goes on.
const (
	youngShadowInterval = 200 * time.Millisecond
	oldShadowInterval   = 10 * time.Second
)

// watchForLostShare warns once of a Python that a job's script has cut off from the hooks in dir.
// Such a Python runs no code of gpuwrap's, so only its environment can tell.
func (w *wrapping) watchForLostShare(dir string) {
	<-w.prepared
	began := time.Now()
	var judged map[int]bool
	for {
		time.Sleep(min(max(time.Since(began)/10, youngShadowInterval), oldShadowInterval))
		pythons := map[int]bool{}
		for _, pid := range w.livingProcesses() {
			if judged[pid] {
				pythons[pid] = true
				continue
			}
			argv := proc.Host.Arguments(pid)
			if !limits.IsPython(argv) {
				continue // it may yet exec one
			}
			pythons[pid] = true
			env, _ := proc.Host.Environ(pid) // without it, there is nothing to say
			python := limits.Python{Argv: argv, Env: env, Root: fmt.Sprintf("/proc/%d/root", pid), WorkDir: fmt.Sprintf("/proc/%d/cwd", pid)}
			if why := python.MissesShare(dir); why != "" {
				Warn("a Python (pid %d) sees the whole node, and not the task's share: %s", pid, why)
				return
			}
		}
		judged = pythons
	}
}
