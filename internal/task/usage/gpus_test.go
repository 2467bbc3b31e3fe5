package usage

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// family is shared by all tests, as a process can have only one.
var family = child.NewFamily()

// steadySampler reports 80% for its first GPU, among lines that are to be ignored.
const steadySampler = `echo "a library's warning"; echo '{"uuid":"GPU-other","values":{"utilization":1}}'
while echo '{"uuid":"'$3'","values":{"utilization":80}}'; do /bin/sleep 0.05; done`

// task is one of a job's tasks, sampling GPU-a with a script.
type task struct {
	GPUs
	samples atomic.Int32
}

func startTask(t *testing.T, jobID, script string) *task {
	k := &task{GPUs: GPUs{
		Family: family, Journal: &series.Journal{}, Job: jobID, Hostengine: "engine", Guard: func(step func()) { step() },
	}}
	k.OnSample = func(gpu.Sample) { k.samples.Add(1) }
	if script != "" {
		k.sampler = WriteFile(t, filepath.Join(t.TempDir(), "sampler"), "#!/bin/sh\n"+script)
	}
	t.Cleanup(k.Stop)
	k.Watch([]job.GPU{{UUID: "GPU-a"}, {}})
	return k
}

func (k *task) hasOwnFigures() bool {
	usage := k.Usage()
	return len(usage) == 1 && usage[0].Stats[job.Utilization].Peak == 80
}

func TestOneTaskSamplesASharedGPUAndAnotherTakesOver(t *testing.T) {
	id := rand.Text()
	first := startTask(t, id, steadySampler)
	second := startTask(t, id, steadySampler)
	Eventually(t, "the first task's figures", first.hasOwnFigures)
	Eventually(t, "the second task to hear of them", func() bool { return second.samples.Load() > 0 })
	Equal(t, "GPUs that the second task accounts for", len(second.Usage()), 0)

	first.Stop()
	Eventually(t, "the second task's own figures", second.hasOwnFigures)
	Equal(t, "stopping counts as a failure", strings.Contains(first.Usage()[0].Note, "the sampler ended"), false)
}

func TestACrashedSamplerIsStartedAgainWithoutDCGM(t *testing.T) {
	k := startTask(t, rand.Text(), `[ "$2" = off ] || exit 3`+"\n"+steadySampler)
	Eventually(t, "figures", k.hasOwnFigures)
	Equal(t, "note", k.Usage()[0].Note, "the sampler ended: exit status 3")
}

func TestAMissingSamplerIsNoted(t *testing.T) {
	k := startTask(t, rand.Text(), "")
	Eventually(t, "the note", func() bool { return strings.Contains(k.Usage()[0].Note, "is not installed") })
}

func TestAGapInTheSamplesIsExplained(t *testing.T) {
	busy := gpu.Sample{Values: map[job.Metric]float64{job.Utilization: 80}}
	for name, c := range map[string]struct {
		sample           gpu.Sample
		sampleAt, askAt  time.Duration
		note             string
		utilizationKnown time.Duration
	}{
		"no gap":        {busy, time.Second, 2 * time.Second, "", time.Second},
		"no answer yet": {gpu.Sample{}, time.Second, 2 * time.Second, "the run ended before NVML answered", 0},
		"an error":      {gpu.Sample{Error: "GPU is lost"}, time.Second, time.Minute, "GPU is lost", 0},
		"a late sample": {busy, time.Minute, time.Minute, "the sampler was silent for", sampleSpan},
		"none of late":  {busy, time.Second, time.Minute, "NVML gave no answer for the last", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			var journal series.Journal
			one := newOwnedGPU(job.GPU{UUID: "GPU-a"}, nil)
			start := one.lastSample
			one.record(&journal, c.sample, start.Add(c.sampleAt))
			usage := one.summary(&journal, start.Add(c.askAt))
			Equal(t, "there is a note", usage.Note != "", c.note != "")
			Contains(t, usage.Note, c.note)
			Equal(t, "time with a known utilization", usage.Stats[job.Utilization].Known, c.utilizationKnown)
		})
	}
}

func TestXidsAreKeptOnceEachAndBounded(t *testing.T) {
	var journal series.Journal
	one := newOwnedGPU(job.GPU{UUID: "GPU-a"}, nil)
	one.record(&journal, gpu.Sample{Xids: []int{79, 79}}, time.Now())
	Equal(t, "Xids after one has come twice", len(one.Xids), 1)
	for xid := range 100 {
		one.record(&journal, gpu.Sample{Xids: []int{xid}}, time.Now())
	}
	Equal(t, "Xids after a hundred", len(one.Xids), maxXids)
}

func TestOwnProcessesAreNotForeign(t *testing.T) {
	Equal(t, "foreign use", foreignUse([]gpu.Process{{PID: os.Getpid(), MemoryBytes: mib}}), job.Foreign{})
}
