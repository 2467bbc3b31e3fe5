package measure

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// keptNames is how many kernels and ranges a summary names.
const keptNames = 100

// Summarize reads an export or a JSON trace. progress, if set, is told how many bytes were read.
func Summarize(ctx context.Context, path string, progress func(int64)) (*Summary, error) {
	return SummarizeWithStacks(ctx, path, progress, Stacks{})
}

// SummarizeWithStacks is Summarize for a run's window. It also finds the lines that ran while each GPU idled.
func SummarizeWithStacks(ctx context.Context, path string, progress func(int64), sampled Stacks) (*Summary, error) {
	sorter := spill.Sorter{Dirs: []string{os.TempDir(), "/tmp", "/var/tmp"}}
	defer sorter.Close()
	var collectors []*collector
	info, err := trace.Read(ctx, path, trace.Options{Progress: progress, Python: true}, func() func(*trace.Event) {
		c := newCollector(sorter.NewWriter(0))
		collectors = append(collectors, c)
		return c.add
	})
	counted := newCollector(nil)
	for _, c := range collectors {
		counted.absorb(c)
		err = cmp.Or(err, c.sorted.Close())
	}
	if err != nil {
		return nil, err
	}
	replayed := newReplay()
	joined := newJoin(sampled, counted, info.Epoch)
	replayed.looks = joined.looks
	replayed.python = joined.python
	if err := sorter.Merge(replayed.visit); err != nil {
		return nil, err
	}

	summary := &Summary{
		Format: Format, Revision: Revision, Totals: counted.totals,
		Rank: info.Rank, Host: info.Host, Epoch: info.Epoch, DurationNS: info.Duration,
		TopKernels: counted.kernels.Top(keptNames), CopyKinds: counted.copies.Top(keptNames), TopRanges: counted.ranges.Top(keptNames),
	}
	summary.addGPUs(replayed.devices, info)
	summary.addWorkers(counted.workers, replayed.sweeps)
	joined.finish(summary, replayed.sweeps)
	summary.addEvidence(counted.processes, info)
	return summary, nil
}

func (s *Summary) addGPUs(devices map[int]*device, info trace.Info) {
	for _, number := range slices.Sorted(maps.Keys(devices)) {
		used := devices[number]
		described := info.GPUs[number]
		gpu := GPU{
			Device: number, BusyNS: used.busy, SpanNS: used.reached - used.first,
			Name: described.Name, UUID: described.UUID, Major: described.Major, Counters: described.Metrics,
		}
		s.GPUs = append(s.GPUs, gpu)
		s.BusyNS += gpu.BusyNS
		s.SpanNS += gpu.SpanNS
	}
}

func (s *Summary) addWorkers(workers map[workerKey]*Worker, sweeps map[workerKey]*sweep) {
	for key, worker := range workers {
		sweep := sweeps[key]
		sweep.advance(sweep.drained)
		worker.Steady, worker.Startup = sweep.phases.finish(sweep.drained)
		worker.Profile = sweep.profile.finish(sweep.drained, s.Epoch)
		worker.StepNS = sweep.beats.stepOf(worker)
		s.Workers = append(s.Workers, *worker)
	}
	slices.SortFunc(s.Workers, func(a, b Worker) int { return cmp.Or(a.PID-b.PID, a.Device-b.Device) })
}

// addEvidence records what the file shows of its processes, and the state that follows from it.
func (s *Summary) addEvidence(all processes, info trace.Info) {
	diagnosed := all.readDiagnostics(info)
	s.Marked = all.readMarks(info.Marks)
	s.PIDs = slices.Sorted(maps.Keys(all))
	s.Cause, s.Detail = causeInFile(s, all, diagnosed)
	s.State = stateOf(s, s.Cause)
}
