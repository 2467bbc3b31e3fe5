package present

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func second(n int) time.Time { return time.Unix(1_800_000_000+int64(n), 0) }

// sampledFor has a load of n%100 at each second n.
func sampledFor(seconds int) *LastMinute {
	var minute LastMinute
	for n := range seconds {
		values := map[job.Metric]float64{job.Utilization: float64(n % 100), job.Power: 300}
		minute.Add(gpu.Sample{UUID: "A", Values: values, Processes: []gpu.Process{{PID: 5}}}, second(n))
	}
	return &minute
}

func filled(minute *LastMinute, at int) GPU {
	one := GPU{GPU: job.GPU{UUID: "A"}}
	minute.Fill(&one, second(at))
	return one
}

func TestALongRunKeepsEachSecondOfItsLastMinute(t *testing.T) {
	minute := sampledFor(1000)
	one := filled(minute, 999)
	Equal(t, "the oldest load", one.Load[0], 40)
	Equal(t, "the latest load", one.Load[Seconds-1], 99)
	Equal(t, "power", *one.Watts, 300)
	Equal(t, "memory, which NVML did not give", one.UsedBytes, nil)
	Equal(t, "its process", one.PIDs[0], 5)
	Equal(t, "readings kept", len(minute.byUUID["A"].loads), maxReadings)
}

func TestWhatWasNotSampledIsUnknown(t *testing.T) {
	Equal(t, "the load before the run", filled(sampledFor(10), 9).Load[0], job.NotKnown)
	silent := filled(sampledFor(10), 30)
	Equal(t, "the load of a silent GPU", silent.Load[Seconds-1], job.NotKnown)
	Equal(t, "its power", silent.Watts, nil)
	Contains(t, silent.Note, "does not answer")
	Contains(t, filled(sampledFor(0), 0).Note, "not answered yet")

	var failed LastMinute
	failed.Add(gpu.Sample{UUID: "A", Error: "NVML does not show this GPU"}, second(0))
	Equal(t, "the note", filled(&failed, 1).Note, "NVML does not show this GPU")
}

func TestASliceShowsItsActivity(t *testing.T) {
	var minute LastMinute
	minute.Add(gpu.Sample{UUID: "A", Values: map[job.Metric]float64{job.SMActivity: 31.4}}, second(0))
	Equal(t, "the load", filled(&minute, 0).Load[Seconds-1], 31)
}

func TestAStoredSeriesGivesItsLastMinute(t *testing.T) {
	var journal series.Journal
	journal.Add("A", second(0), second(100), map[job.Metric]float64{job.Utilization: 90})
	journal.Add("A", second(100), second(120), map[job.Metric]float64{job.Utilization: 10, job.Memory: 4096})
	path := t.TempDir() + "/usage.jsonl"
	Must(t, journal.Flush(path, &series.Copy{}))
	stored, err := series.Read(path)
	Must(t, err)
	var one GPU
	one.FillFromSeries(stored["A"])
	Equal(t, "the oldest load", one.Load[0], 90)
	Equal(t, "the latest load", one.Load[Seconds-1], 10)
	Equal(t, "memory", *one.UsedBytes, 4096)
}

func TestOnlyAVerdictMakesATaskHung(t *testing.T) {
	run := &job.Run{Hang: &job.Hang{Since: second(1)}, Limits: job.Limits{GPUs: []job.GPU{{UUID: "A"}}}}
	Equal(t, "a task that stands still is hung", !Describe(run).HungSince.IsZero(), false)
	run.Hang.Verdict = &job.HangVerdict{Since: second(2)}
	Equal(t, "hung since", Describe(run).HungSince, second(2))
}
