package report

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAnOlderRunsSamplerThatEndedWithItsJobIsNoFault(t *testing.T) {
	const note = "the sampler ended: terminated"
	run := archive.Run{Run: &job.Run{GPUUsage: []job.GPUUsage{{Note: note}}}}
	Equal(t, "the note of a job that went on", mergeGPUs([]archive.Run{run})[0].Note, note)
	run.Termination = &job.Termination{}
	Equal(t, "the note of a cancelled job", mergeGPUs([]archive.Run{run})[0].Note, "")
}
