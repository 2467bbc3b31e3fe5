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

// Options say what else goes into a summary.
type Options struct {
	// Progress, if set, is told how many bytes were read.
	Progress func(int64)
	// Stacks are those of a run's window. With them, the summary has the lines that ran while each GPU idled.
	Stacks   Stacks
	Excerpts bool
}

// Summarize reads a file that package trace can. progress may be nil.
func Summarize(ctx context.Context, path string, progress func(int64)) (*Summary, error) {
	return SummarizeWith(ctx, path, Options{Progress: progress})
}

// SummarizeWith is Summarize with more to go by.
func SummarizeWith(ctx context.Context, path string, options Options) (*Summary, error) {
	read, err := readTrace(ctx, path, options.Progress, anyTime)
	if err == nil {
		// Only the whole trace shows which times are impossible. They are rare, so it is then simply read again.
		if possible, excludesSome := read.counted.times.possible(); excludesSome {
			read.sorter.Close()
			read, err = readTrace(ctx, path, nil, possible)
		}
	}
	defer read.sorter.Close()
	if err != nil {
		return nil, err
	}
	counted := read.counted
	info := read.info
	replayed := newReplay(counted.names, info)
	joined := newJoin(options.Stacks, counted, info.Epoch)
	replayed.looks = joined.looks
	replayed.python = joined.python
	if err := replayed.run(read.sorter); err != nil {
		return nil, err
	}

	summary := &Summary{
		Format: Format, Revision: Revision, Totals: counted.totals,
		Rank: info.Rank, Host: info.Host, Epoch: info.Epoch, DurationNS: info.Duration,
		TopKernels: counted.kernels.Top(keptNames), CopyKinds: counted.copies.Top(keptNames),
		TopRanges:     counted.names.regroup(counted.ranges.Top(maxNames)).Top(keptNames),
		KernelClasses: new(counted.classes), Program: counted.program(info),
	}
	summary.addGPUs(replayed.devices, info)
	byRange := replayed.shared.workByRange()
	summary.addWorkers(counted.workers, replayed, byRange)
	summary.addWorkByRange(replayed.shared, byRange)
	joined.finish(summary, replayed.sweeps)
	summary.addDoubts(counted, replayed.hosts, info)
	summary.addEvidence(counted.processes, info)
	if options.Excerpts {
		summary.Excerpts, err = takeExcerpts(read, summary, replayed, joined)
	}
	return summary, err
}

// sortedTrace is a trace that has been counted and sorted.
type sortedTrace struct {
	sorter  *spill.Sorter
	counted *collector
	info    trace.Info
}

// readTrace always returns a sorter, which the caller closes.
func readTrace(ctx context.Context, path string, progress func(int64), possible possibleTimes) (read sortedTrace, err error) {
	read.sorter = &spill.Sorter{Dirs: []string{os.TempDir(), "/tmp", "/var/tmp"}}
	names := newNameTable()
	var collectors []*collector
	read.info, err = trace.Read(ctx, path, trace.Options{Progress: progress, Python: true, Operators: true}, func() func(*trace.Event) {
		c := newCollector(read.sorter.NewWriter(0), names, possible)
		collectors = append(collectors, c)
		return c.add
	})
	read.counted = newCollector(nil, names, possible)
	for _, c := range collectors {
		read.counted.absorb(c)
		err = cmp.Or(err, c.sorted.Close())
	}
	return read, err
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

func (s *Summary) addWorkers(workers map[workerKey]*Worker, replayed *replay, byRange rangeWork) {
	for key, worker := range workers {
		sweep := replayed.sweeps[key]
		sweep.advance(sweep.drained)
		worker.Steady, worker.Startup = sweep.phases.finish(sweep.drained)
		worker.Profile = sweep.profile.finish(sweep.drained, s.Epoch)
		if worker.Steady == nil {
			worker.Once = &sweep.phases.whole
			worker.Once.End = sweep.drained
			worker.Once.finish()
		}
		cmp.Or(worker.Steady, worker.Once).nameHostRanges(replayed.shared, byRange)
		sweep.findSteps(worker)
		worker.Steady = worker.Steady.detached()
		worker.Once = worker.Once.detached()
		worker.Narrow = sweep.narrow.costliest(replayed.shared.names)
		worker.LastCollectives = encodeCollectives(&sweep.collectives)
		s.Workers = append(s.Workers, *worker)
	}
	slices.SortFunc(s.Workers, func(a, b Worker) int { return cmp.Or(a.PID-b.PID, a.Device-b.Device) })
}

func (s *Summary) addWorkByRange(shared *shared, byRange rangeWork) {
	s.RangeWork = shared.talliesOf(byRange.byName).Top(keptNames)
	s.OperatorWork = shared.talliesOf(shared.operators).Top(keptNames)
}

func (s *Summary) addDoubts(counted *collector, hosts map[int]*host, info trace.Info) {
	s.Doubts = &Doubts{SetAside: counted.setAside + info.SetAside, WithoutCUDA: counted.withoutCUDA()}
	for _, h := range hosts {
		lost, inside := h.launches.lost()
		s.Doubts.Launches += h.launches.count
		s.Doubts.Lost += lost
		s.Doubts.LostInside += inside
		if inside > 0 {
			s.Doubts.HoleNS += h.launches.holeNS
		}
	}
}

// addEvidence records what the file shows of its processes, and the state that follows from it.
func (s *Summary) addEvidence(all processes, info trace.Info) {
	diagnosed := all.readDiagnostics(info)
	s.Marked = all.readMarks(info.Marks)
	s.PIDs = slices.Sorted(maps.Keys(all))
	s.Cause, s.Detail = causeInFile(s, all, diagnosed)
	s.State = stateOf(s, s.Cause)
}
