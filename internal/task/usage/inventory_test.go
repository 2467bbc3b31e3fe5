package usage

import (
	"crypto/rand"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func inquire(t *testing.T, script string) (*GPUs, *Inquiry) {
	g := &GPUs{Family: family, Guard: func(step func()) { step() }}
	g.sampler = WriteFile(t, filepath.Join(t.TempDir(), "helper"), "#!/bin/sh\n"+script)
	t.Cleanup(g.Stop)
	return g, g.Inquire(gpu.Wanted{})
}

func TestAnInquiryHasTheDriversListUntilNVMLAnswers(t *testing.T) {
	gate := filepath.Join(t.TempDir(), "gate")
	_, inquiry := inquire(t, `echo '{"devices":[{"uuid":"GPU-early"}],"early":true}'
until [ -e `+gate+` ]; do /bin/sleep 0.02; done
echo '{"devices":[{"uuid":"GPU-a"}]}'`)
	Eventually(t, "the driver's list", func() bool {
		devices, err := inquiry.Result()
		return len(devices) == 1 && err != nil
	})
	WriteFile(t, gate, "")
	<-inquiry.Done
	devices, err := inquiry.Result()
	Must(t, err)
	Equal(t, "the GPU", devices[0].UUID, "GPU-a")
}

func TestAnInquirySaysWhyItHasNoAnswer(t *testing.T) {
	_, crashed := inquire(t, "exit 3")
	<-crashed.Done
	_, err := crashed.Result()
	Fails(t, err, "gpuwrap-gpu: exit status 3")

	g, hung := inquire(t, "exec /bin/sleep 600")
	g.Stop()
	<-hung.Done
	_, err = hung.Result()
	Fails(t, err, "no answer", "persistence mode")
}

func TestALaterWatchOnlyAddsWhatIsNew(t *testing.T) {
	k := startTask(t, rand.Text(), steadySampler)
	k.Watch([]job.GPU{{UUID: "GPU-a", MemoryBytes: 80}})
	Eventually(t, "figures", k.hasOwnFigures)
	Equal(t, "the memory", k.Usage()[0].MemoryBytes, 80)
}

func TestASamplerThatTheJobsSignalEndsIsNoFault(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "signalled")
	k := startTask(t, rand.Text(), `[ "$2" = engine ] || exit 3
[ -e `+mark+` ] || { : >`+mark+`; exec /usr/bin/env --default-signal=TERM /bin/sh -c 'kill -TERM $$'; }
`+steadySampler)
	Eventually(t, "figures, with DCGM still asked", k.hasOwnFigures)
	Equal(t, "note", k.Usage()[0].Note, "")
}

func TestAnAwaitedFigureIsExplainedOnlyIfItNeverComes(t *testing.T) {
	var journal series.Journal
	one := newOwnedGPU(job.GPU{UUID: "GPU-a"}, nil)
	start := one.lastSample
	waiting := gpu.Sample{Values: map[job.Metric]float64{job.Power: 1}, Awaited: map[job.Metric]string{job.SMActivity: "not yet"}}
	one.record(&journal, waiting, start.Add(time.Second))
	Equal(t, "the reason at first", one.summary(&journal, start).Unknown[job.SMActivity], "not yet")
	one.record(&journal, gpu.Sample{Values: map[job.Metric]float64{job.SMActivity: 1}}, start.Add(2*time.Second))
	Equal(t, "the reason afterwards", one.summary(&journal, start).Unknown[job.SMActivity], "")
}

func TestOnlyALateFirstSampleIsPutDownToPersistenceMode(t *testing.T) {
	var journal series.Journal
	one := newOwnedGPU(job.GPU{UUID: "GPU-a"}, nil)
	start := one.lastSample
	Contains(t, one.summary(&journal, start.Add(time.Minute)).Note, "persistence mode")
	one.record(&journal, gpu.Sample{Values: map[job.Metric]float64{job.Power: 1}}, start)
	Equal(t, "a later silence", one.summary(&journal, start.Add(20*time.Second)).Note, "NVML gave no answer for the last 20.0 s")
}
