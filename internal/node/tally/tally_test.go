package tally

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

func reading(seconds float64, values map[job.Metric]float64) Reading {
	return Reading{Sample: gpu.Sample{UUID: "a", Values: values}, At: at(seconds)}
}

func load(seconds, percent float64) Reading {
	return reading(seconds, map[job.Metric]float64{job.Utilization: percent, job.Memory: 1000 * percent})
}

// useOf gives the line's entry for a GPU that a job has held for some seconds.
func useOf(described job.GPU, seconds float64, readings ...Reading) records.GPUUse {
	j := &Job{StartedAt: start}
	for _, r := range readings {
		j.GPU("a").Add(r)
	}
	line := records.Line{Seconds: seconds}
	j.FillIn(&line, job.Manifest{StartedAt: start, GPUs: []job.GPU{described}}, "")
	return line.GPUUsage[0]
}

func TestASampleCountsForTheTimeBeforeIt(t *testing.T) {
	use := useOf(job.GPU{UUID: "a", Name: "NVIDIA H100", MemoryBytes: 80}, 4, load(1, 0), load(3, 90), load(4, 20))
	Equal(t, "mean, peak and idle", fmt.Sprint(*use.MeanLoad, *use.PeakLoad, *use.IdleSeconds), "50 90 1")
	Equal(t, "mean, peak and total memory", fmt.Sprint(*use.MeanMemory, *use.PeakMemory, *use.TotalMemory), "50000 90000 80")
	Equal(t, "measured seconds", use.MeasuredSeconds, 4)
	Equal(t, "the reason", use.Unknown, "")
}

func TestAGapIsUnknownAndNotIdle(t *testing.T) {
	use := useOf(job.GPU{UUID: "a"}, 100, load(1, 80), load(100, 80))
	Equal(t, "measured and idle seconds", fmt.Sprint(use.MeasuredSeconds, *use.IdleSeconds), "6 0")
	Equal(t, "the mean", *use.MeanLoad, 80)
	Contains(t, use.Unknown, "silent for part")
}

func TestASliceIsLabelledAndHasOnlyTheLoadThatItReports(t *testing.T) {
	slice := job.GPU{UUID: "a", Parent: "card", Name: "NVIDIA A100 MIG 3g.40gb", Profile: "3g.40gb"}
	hopper := useOf(slice, 1, reading(1, map[job.Metric]float64{job.SMActivity: 35}))
	Equal(t, "model, profile and load", fmt.Sprint(hopper.Model, "|", hopper.MIG, "|", *hopper.MeanLoad), "NVIDIA A100|3g.40gb|35")

	withoutLoad := reading(1, map[job.Metric]float64{job.Memory: 5})
	withoutLoad.WhyNoLoad = "no GPM"
	ampere := useOf(slice, 1, withoutLoad)
	Equal(t, "the load", ampere.MeanLoad, nil)
	Equal(t, "the idle time", ampere.IdleSeconds, nil)
	Equal(t, "the memory", *ampere.PeakMemory, 5)
	Equal(t, "the reason", ampere.Unknown, "no GPM")
}

func TestFaultsAreCountedAndSilenceIsNotHealth(t *testing.T) {
	watched := func(seconds, heat float64) Reading {
		return reading(seconds, map[job.Metric]float64{
			job.Memory: 1, job.XidErrors: 0, job.ECCUncorrected: 0, job.PowerThrottle: 0, job.ThermalThrottle: heat,
		})
	}
	Equal(t, "a sound GPU's faults", useOf(job.GPU{UUID: "a"}, 1, watched(1, 0)).Faults, nil)
	Equal(t, "what is unwatched", fmt.Sprint(useOf(job.GPU{UUID: "a"}, 1, load(1, 5)).Faults.Unwatched), "[xids ecc throttling]")

	xid := Reading{Sample: gpu.Sample{Xids: []int{79}}}
	withECC := watched(3, 100)
	withECC.Values[job.ECCUncorrected] = 2
	faults := useOf(job.GPU{UUID: "a"}, 3, watched(1, 0), xid, xid, withECC).Faults
	Equal(t, "Xids", fmt.Sprint(faults.XidErrors, faults.Xids), "2 [79]")
	Equal(t, "ECC errors", faults.ECCUncorrected, 2)
	Equal(t, "seconds of heat", faults.ThermalThrottleSeconds, 2)
}

func TestAJobWithoutSumsHasAReasonAndNoFigures(t *testing.T) {
	var line records.Line
	NewJob(job.Manifest{}).FillIn(&line, job.Manifest{GPUs: []job.GPU{{UUID: "a", Shared: true}}}, "it is off")
	Equal(t, "reasons", line.Unknown+", "+line.GPUUsage[0].Unknown, "it is off, it is off")
	Equal(t, "CPU time", line.CPUSeconds, nil)
	Equal(t, "memory", line.PeakMemory, nil)
	Equal(t, "load", line.GPUUsage[0].MeanLoad, nil)
	Equal(t, "shared", line.GPUUsage[0].Shared, true)
}

func TestSumsStayPossibleThroughRestartsAndClockSteps(t *testing.T) {
	for seed := range uint64(Rounds(50)) {
		random := rand.New(rand.NewPCG(seed, 0))
		dir := Dir(t.TempDir())
		node := Node{Jobs: []*Job{{Job: "7", StartedAt: start}}}
		var clock, passed float64
		for range 40 {
			step := []float64{1, 1, 0.2, 50, -20}[random.IntN(5)]
			clock += step
			passed += max(step, 0)
			node.Jobs[0].GPU("a").Add(load(clock, float64(random.IntN(3)*50)))
			if random.IntN(10) == 0 {
				Must(t, dir.Write(node))
				node = dir.Read()
			}
		}
		g := node.Find(job.Manifest{Job: "7", StartedAt: start}).GPU("a")
		busy := g.Load.Sum / 100
		Equal(t, fmt.Sprint("seed ", seed, ": busy and idle fit in the measured time"), busy+g.IdleSeconds <= g.Load.Seconds+1e-6, true)
		Equal(t, fmt.Sprint("seed ", seed, ": that fits in the time passed"), g.Load.Seconds <= passed+1e-6, true)
		Equal(t, fmt.Sprint("seed ", seed, ": the mean is below the peak"), g.Load.Mean() <= g.Load.Peak && !math.IsNaN(g.Load.Mean()), true)
	}
}

func TestECCErrorsCountFromThePrologToTheEpilog(t *testing.T) {
	manifest := job.Manifest{StartedAt: start, GPUs: []job.GPU{{UUID: "a", Parent: "card"}}, StartECC: map[string]int{"card": 5}}
	j := NewJob(manifest)
	j.GPU("a").Add(reading(1, map[job.Metric]float64{job.ECCUncorrected: 4}))
	Equal(t, "after a count from before the job", *j.GPU("a").ECCUncorrected, 0)
	j.GPU("a").Add(reading(2, map[job.Metric]float64{job.ECCUncorrected: 6}))
	Equal(t, "after one error", *j.GPU("a").ECCUncorrected, 1)
	j.AddLastECC(manifest, []gpu.Device{{UUID: "card", ECCUncorrected: new(8)}})
	var line records.Line
	j.FillIn(&line, manifest, "")
	Equal(t, "with those that only the Epilog has seen", line.GPUUsage[0].Faults.ECCUncorrected, 3)
}

func TestCPUTimeIsCountedOnceAndOnlyWhileItIsKnown(t *testing.T) {
	var h Host
	expect := func(what, cpuAndMeasured string) {
		Equal(t, what, fmt.Sprint(int(h.CPU), " ", h.Measured), cpuAndMeasured)
	}
	h.AddStepsCPU(map[string]time.Duration{"batch": 5}, start, at(2))
	h.AddStepsCPU(map[string]time.Duration{"batch": 2, "0": 10}, start, at(4))
	expect("after a dip", "15 4s")
	h.AddStepsCPU(map[string]time.Duration{"batch": 6, "1": 7}, start, at(6))
	expect("after a step has ended", "15 4s")
	h.AddGroupCPU("first", 20, start, at(8))
	expect("once the cgroup shows the same work", "22 6s")
	h.AddGroupCPU("second", 30, start, at(10))
	expect("after the cgroup was made anew", "22 6s")
	h.AddGroupCPU("second", 31, start, at(12))
	expect("in the new cgroup", "23 8s")
}

func TestARunHasNoTotalsOfAJobThatWasMeasuredInPart(t *testing.T) {
	measuredFor := func(seconds int) *job.Run {
		manifest := job.Manifest{StartedAt: start, EndedAt: at(100), WaitStatus: new(0), GPUs: []job.GPU{{UUID: "a"}}}
		j := NewJob(manifest)
		var usage series.Journal
		for second := 2; second <= seconds; second += 2 {
			r := reading(float64(second), map[job.Metric]float64{job.Utilization: 50, job.Power: 100})
			usage.Add("a", r.At.Add(-j.GPU("a").Add(r)), r.At, j.GPU("a").AsSeries(r))
			j.Host.AddGroupCPU("", time.Duration(second)*time.Second/2, start, r.At)
			j.Host.AddMemory(cgroup.Holdings{Anonymous: 1000}, start, r.At)
		}
		return j.AsRun(manifest, &usage)
	}
	describe := func(run *job.Run) string {
		return fmt.Sprint(run.Usage.CPU, run.Usage.PeakMemory, run.GPUUsage[0].Stats[job.Energy].Peak, " ", run.GPUUsage[0].Note)
	}
	Equal(t, "nearly all", describe(measuredFor(96)), "50s 1000 9600 ")
	Equal(t, "a fifth", describe(measuredFor(20)), "0s 0 0 the sampler, or NVML, was silent for part of the job")
	Equal(t, "its CPU time is unknown", measuredFor(20).HasUnknownCPU(), true)
}

func TestOnlyAFailureIsTakenFromTheEpilogsStatus(t *testing.T) {
	runWith := func(status *int) *job.Run {
		return (&Job{}).AsRun(job.Manifest{WaitStatus: status, NodeList: "n[1-2]", Node: "n2"}, &series.Journal{})
	}
	Equal(t, "exit 3", runWith(new(3<<8)).Exit.Code, 3)
	Equal(t, "a signal", runWith(new(11)).Exit.Signal, "SIGSEGV")
	Equal(t, "status 0 leaves the end unknown", runWith(new(0)).HasUnknownEnd(), true)
	Equal(t, "finished without an Epilog", runWith(nil).Finished, false)
	Equal(t, "the second node's task", runWith(nil).Task, 1)
}

func TestTheLockTellsWhatHasBecomeOfTheSampler(t *testing.T) {
	dir := In(t.TempDir())
	take := func() *Lock {
		lock, err := dir.TakeLock(t.Context(), job.Identity{PID: 42})
		Must(t, err)
		return lock
	}
	Equal(t, "at first", dir.Condition(), Resting)
	take().Release()
	Equal(t, "after a clean end", dir.Condition(), Resting)
	Must(t, take().file.Close())
	Equal(t, "after a kill", dir.Condition(), Died)

	first := take()
	defer first.Release()
	Must(t, os.Chtimes(dir.lockFile(), time.Time{}, time.Now().Add(-2*HungAfter)))
	Equal(t, "without a heartbeat", dir.Condition(), Hung)
	Equal(t, "the holder", dir.Holder().PID, 42)
	Equal(t, "it may go on", first.Beat(), true)
	Equal(t, "after a heartbeat", dir.Condition(), Running)

	Must(t, dir.BreakLock())
	defer take().Release()
	Equal(t, "the replaced one may go on", first.Beat(), false)
}
