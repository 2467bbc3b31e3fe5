package wrapper

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAJobThatDiesWithNsysIsRecognised(t *testing.T) {
	for _, c := range []struct{ oomGroup, killStep, want string }{
		{"0", "0", "false false"}, {"1", "1", "true true"}, {"1", "", "true true"}, {"0", "1", "false true"},
	} {
		w := &wrapping{env: environ.List{"SLURM_OOM_KILL_STEP=" + c.killStep}}
		mount := Tree(t, map[string]string{"step/user/memory.oom.group": c.oomGroup + "\n", "step/user/task/memory.oom.group": "0\n"})
		w.kernel.Groups.Memory = cgroup.Group{Mount: mount, Path: "/step/user/task", Unified: true}
		Equal(t, fmt.Sprint("a group kill and a fatal one in ", c), fmt.Sprint(w.killsWholeGroup(), w.anyKillIsFatal()), c.want)
	}
}
