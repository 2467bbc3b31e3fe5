package tracer

import (
	"os"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWhatKeepsAProcessFromNsys(t *testing.T) {
	const library = "CUDA_INJECTION64_PATH=/guard.so"
	for _, c := range []struct {
		name   string
		env    environ.List
		forked bool
		want   job.Cause
	}{
		{"nothing", environ.List{"GPUWRAP_SESSION=/ours", library}, false, ""},
		{"a fork without exec", environ.List{"GPUWRAP_SESSION=/ours", library}, true, job.CauseForkedWorker},
		{"a cleared environment", nil, false, job.CauseNotInjected},
		{"a library that was unset", environ.List{"GPUWRAP_SESSION=/ours"}, false, job.CauseNotInjected},
		{"another session", environ.List{"GPUWRAP_SESSION=/inner", library}, false, job.CauseOtherProfiler},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := Host{SessionDir: "/ours"}.obstacle(proc.Stat{PID: os.Getpid(), Forked: c.forked}, c.env)
			Equal(t, "the obstacle", got, c.want)
		})
	}
}
