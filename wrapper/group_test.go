package wrapper

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAScriptThatSignalsItsOwnGroupIsKnown(t *testing.T) {
	for line, want := range map[string]bool{
		`trap 'kill -- -$$' USR1`:  true,
		`kill -TERM "-$BASHPID"`:   true,
		`kill -s INT -${$}`:        true,
		`kill 0`:                   false,
		`kill $$; mkdir /tmp/a-$$`: false,
		`pkill -P $$`:              false,
	} {
		script := WriteFile(t, t.TempDir()+"/job.sh", "#!/bin/bash\n"+line+"\n")
		call := pluginCall{PluginCall: child.PluginCall{Argv: []string{script}}}
		Equal(t, line, call.mustLeadItsGroup(), want)
	}
}

func TestReapingARunIsNoWorkOfTheScripts(t *testing.T) {
	start := time.Now()
	watch := scriptWatch{lookedAt: start}
	look := func(second int, shellCPU time.Duration, srun int) time.Duration {
		living := []proc.Stat{{PID: 10, Name: "bash", CPU: shellCPU}, {PID: srun, Parent: 10, Name: "srun"}}
		return watch.look(living, start.Add(time.Duration(second)*time.Second))
	}
	Equal(t, "while it waits", look(1, 0, 11), 0)
	Equal(t, "as the next run follows", look(2, 5*time.Second, 12), 0)
	Equal(t, "while it computes beside that", look(3, 6*time.Second, 12), time.Second)
}
