package usage

import (
	"crypto/rand"
	"path/filepath"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAScriptLendsItsGPUToAStepAndGoesOnCounting(t *testing.T) {
	id := rand.Text()
	sampler := WriteFile(t, filepath.Join(t.TempDir(), "sampler"),
		"#!/bin/sh\n"+`while echo '{"uuid":"'$3'","values":{"`+string(job.Energy)+`":10}}'; do /bin/sleep 0.05; done`)
	start := func(precedence peers.Precedence) *GPUs {
		gpus := &GPUs{
			Family: family, Journal: &series.Journal{}, Job: id, Precedence: precedence,
			Guard: func(step func()) { step() }, OnSample: func(gpu.Sample) {}, sampler: sampler,
		}
		t.Cleanup(gpus.Stop)
		gpus.Watch([]job.GPU{{UUID: "GPU-a"}})
		return gpus
	}
	hasCounted := func(gpus *GPUs, joules float64) func() bool {
		return func() bool {
			usage := gpus.Usage()
			return len(usage) == 1 && usage[0].Stats[job.Energy].Peak == joules
		}
	}
	script := start(peers.Last)
	Eventually(t, "the script's figures", hasCounted(script, 10))
	step := start(peers.Second)
	Eventually(t, "the step's own figures", hasCounted(step, 10))
	step.Stop()
	Eventually(t, "the script to add its second turn to its first", hasCounted(script, 20))
	Equal(t, "the script's note", script.Usage()[0].Note, "")
}
