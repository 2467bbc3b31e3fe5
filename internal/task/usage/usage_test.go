package usage

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	mib = 1 << 20
	// The made-up processes have ids that the test's own cannot have.
	first, second, strangerPID = 5_000_001, 5_000_002, 5_000_009

	killed    = syscall.WaitStatus(syscall.SIGKILL)
	exitedOne = syscall.WaitStatus(1 << 8)
)

// world is a node as files, with a wrapper of 10 MiB in a v2 cgroup that is limited to 1000 MiB. Its sizes are in MiB.
type world struct {
	t        *testing.T
	root     string
	now      time.Time
	living   []proc.Stat
	finished child.Spent
	meter    *Meter

	warnings, kills int
	saved           []job.Usage
	hasWitness      bool
}

func (w *world) Workload() ([]proc.Stat, child.Spent)      { return w.living, w.finished }
func (w *world) MemoryIsFilling(string)                    { w.hasWitness = true }
func (w *world) MemoryIsNearlyFull(job.MemoryEvent, int64) { w.warnings++ }
func (w *world) MemoryLimitChanged(cgroup.MemoryLimit)     {}
func (w *world) OOMKilled(job.MemoryEvent)                 { w.kills++ }
func (w *world) Save(used job.Usage)                       { w.saved = append(w.saved, used) }
func (w *world) Locate(process *job.MemoryHolder)          { process.Where = &job.Frame{Line: 7} }

func (w *world) write(name, format string, args ...any) {
	WriteFile(w.t, filepath.Join(w.root, name), fmt.Sprintf(format, args...))
}

// newWorld starts with 50 MiB of shared memory and five kills from earlier.
func newWorld(t *testing.T, isAlone bool) *world {
	w := &world{t: t, root: t.TempDir(), now: time.Unix(1e9, 0)}
	w.write(fmt.Sprint("proc/", os.Getpid(), "/status"), "Name: gpuwrap\nVmHWM: 10240 kB\nRssAnon: 10240 kB\n")
	w.write("cgroup/job_7/cgroup.procs", "%d\n", os.Getpid())
	if !isAlone {
		w.write("cgroup/job_7/cgroup.procs", "%d\n%d\n", os.Getpid(), strangerPID)
		w.write(fmt.Sprint("proc/", strangerPID, "/stat"), "%d (other) S 1 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 777 1000 5 0\n", strangerPID)
	}
	w.hold(10, 50)
	w.countKills(0)
	group := cgroup.Group{Mount: w.root + "/cgroup", Path: "/job_7", Unified: true}
	w.meter = Start(Setup{
		Workload: w, PID: first, Root: w.root, Group: group, Limits: []cgroup.MemoryLimit{{Group: group, Bytes: 1000 * mib}},
		Journal: &series.Journal{}, Observer: w, Now: func() time.Time { return w.now },
	})
	return w
}

func (w *world) hold(anonymous, shared int64) {
	w.write("cgroup/job_7/memory.stat", "anon %d\nfile 999999999\nshmem %d\n", anonymous*mib, shared*mib)
}

func (w *world) countKills(count int) {
	w.write("cgroup/job_7/memory.events", "oom 9\noom_kill %d\n", 5+count)
}

// run adds a process that has taken a page fault for each of its anonymous pages.
func (w *world) run(stat proc.Stat, anonymous, files int64) {
	stat.Faults = anonymous * mib / int64(os.Getpagesize())
	w.living = append(w.living, stat)
	w.write(fmt.Sprint("proc/", stat.PID, "/status"),
		"Name: x\nVmHWM: %d kB\nRssAnon: %d kB\nRssFile: %d kB\n", (anonymous+files)<<10, anonymous<<10, files<<10)
}

// sample lets so much time pass that a look is due, whatever the last one cost.
func (w *world) sample() job.Usage { return w.sampleAfter(longestInterval) }

func (w *world) sampleAfter(wait time.Duration) job.Usage {
	w.now = w.now.Add(wait)
	return w.meter.Sample()
}

func TestPeakMemory(t *testing.T) {
	forks := func(w *world) {
		w.run(proc.Stat{PID: first}, 100, 0)
		w.run(proc.Stat{PID: second, Parent: first, Forked: true}, 100, 0)
		w.write(fmt.Sprint("proc/", first, "/smaps_rollup"), "x\nPss_Anon: %d kB\n", 65<<10)
		w.write(fmt.Sprint("proc/", second, "/smaps_rollup"), "x\nRss: 200 kB\nPss: %d kB\nAnonymous: 100 kB\n", 130<<10)
		w.hold(140, 50)
	}
	faults := int64(50 * mib / os.Getpagesize())
	for name, c := range map[string]struct {
		isAlone bool
		change  func(*world)
		want    int64
	}{
		"a mapped dataset is no need":    {true, func(w *world) { w.run(proc.Stat{PID: first}, 100, 800) }, 100},
		"forks, by their cgroup":         {true, forks, 130},
		"forks, by their pages":          {false, forks, 130},
		"a spike between samples":        {true, func(w *world) { w.finished = child.Spent{LargestResident: 50 * mib, Faults: faults} }, 50},
		"a file mapped between samples":  {true, func(w *world) { w.finished = child.Spent{LargestResident: 800 * mib, Faults: faults} }, 50},
		"the wrapper's size at the fork": {true, func(w *world) { w.finished = child.Spent{LargestResident: 10*mib + 1, Faults: faults} }, 0},
		"a file in /dev/shm":             {true, func(w *world) { w.hold(10, 650) }, 600},
		"a stranger's file in /dev/shm":  {false, func(w *world) { w.hold(10, 650) }, 0},
		"nothing is more than the limit": {true, func(w *world) { w.run(proc.Stat{PID: first}, 1010, 0) }, 1000},
		"its own file beside a stranger's": {false, func(w *world) {
			w.hold(10, 650)
			w.finished.IO.Written = 200 * mib
		}, 200},
		"one has ended since the walk": {false, func(w *world) {
			w.run(proc.Stat{PID: first}, 30, 0)
			w.living = append(w.living, proc.Stat{PID: second, Resident: 100 * mib})
		}, 30},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.isAlone)
			c.change(w)
			used := w.sample()
			Equal(t, "the peak in MiB", used.PeakMemory/mib, c.want)
			Equal(t, "the shared memory from before", used.EarlierSharedMemory, 50*mib)
		})
	}
}

func TestSharedMemoryAmongStrangers(t *testing.T) {
	type step struct{ total, made, inUse int64 }
	for name, c := range map[string]struct {
		steps []step
		want  int64
	}{
		"a long write is counted at its end": {[]step{{100, 0, 0}, {200, 0, 0}, {200, 200, 0}}, 200},
		"old work claims no later growth":    {[]step{{0, 200, 0}, {0, 0, 0}, {200, 0, 0}}, 0},
		"new work claims no old growth":      {[]step{{200, 0, 0}, {200, 0, 0}, {200, 200, 0}}, 0},
		"an open memfd":                      {[]step{{300, 0, 100}}, 100},
		"a sawtooth does not add up":         {[]step{{500, 0, 0}, {500, 0, 0}, {600, 100, 0}, {500, 0, 0}, {600, 100, 0}}, 100},
	} {
		var shared sharedMemory
		var own int64
		for _, s := range c.steps {
			own = shared.update(s.total*mib, s.made*mib, false, func() int64 { return s.inUse * mib })
		}
		Equal(t, name, own/mib, c.want)
	}
}

func TestTracingsMemoryIsKeptApart(t *testing.T) {
	w := newWorld(t, true)
	w.write("proc/self/mounts", "disk / ext4 rw 0 0\ntmpfs %s/work tmpfs rw 0 0\n", w.root)
	w.meter.memory.tracing = newTracingMemory(w.meter.procfs, []string{w.root + "/work", w.root + "/workshop", ""})
	w.write("work/tmp/1_storage.dat", "%*s", 1_000_000, "")
	w.run(proc.Stat{PID: first}, 100, 0)
	w.hold(110, 53)
	used := w.sample()
	Equal(t, "directories in memory", len(w.meter.memory.tracing.tmpfsDirs), 1)
	Equal(t, "shared MiB", used.SharedMemory/mib, 2)
	Equal(t, "tracing's part of the peak", used.TracingMemory, tracingPerProcess)
}

func TestCPUTimeCoversEndedProcessesAndNeverFalls(t *testing.T) {
	w := newWorld(t, true)
	w.living = []proc.Stat{{CPU: time.Second}, {CPU: 2 * time.Second}}
	w.finished.CPU = 4 * time.Second
	Equal(t, "CPU time", w.sample().CPU, 7*time.Second)
	w.living = nil
	Equal(t, "CPU time when the walk misses some", w.sample().CPU, 7*time.Second)
}

func TestWithoutACgroupTheNodesFiguresServe(t *testing.T) {
	w := newWorld(t, true)
	w.write("proc/meminfo", "MemTotal: 9 kB\nShmem: 1024 kB\n")
	w.meter = Start(Setup{Workload: w, Root: w.root, Journal: &series.Journal{}, Observer: w, Now: w.meter.setup.Now})
	Equal(t, "the disk's use, with no count to read", w.sample().Disk, nil)
	w.write("proc/meminfo", "MemTotal: 9 kB\nShmem: %d kB\n", 301<<10)
	w.finished.IO.Written = 300 * mib
	used := w.sample()
	Equal(t, "shared memory", used.SharedMemory, 300*mib)
	Equal(t, "OOM kills with no cgroup to count them", used.OOMKills, nil)
	Equal(t, "the network's use, with no interface", used.Network, nil)
}

func TestOnlyTheWorkloadsOOMKillsAreCounted(t *testing.T) {
	for name, c := range map[string]struct {
		isAlone, workerGoes bool
		counted             int
		helpersKilled       int64
		status              syscall.WaitStatus
		kills               int64
		victim              int
	}{
		"beside a helper":                       {isAlone: true, workerGoes: true, counted: 3, helpersKilled: 1, kills: 2, victim: second},
		"nsys alone":                            {isAlone: true, counted: 1, helpersKilled: 1},
		"nsys alone, and then a failure":        {isAlone: true, counted: 1, helpersKilled: 1, status: exitedOne},
		"the workload itself":                   {counted: 1, status: killed, kills: 1, victim: first},
		"a stranger":                            {counted: 1},
		"a stranger, and then a failure":        {counted: 1, status: exitedOne},
		"a stranger, as a worker ends":          {workerGoes: true, counted: 1},
		"a worker, and then its launcher fails": {workerGoes: true, counted: 1, status: exitedOne, kills: 1, victim: second},
		"SIGKILL from somebody":                 {isAlone: true, status: killed},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.isAlone)
			w.run(proc.Stat{PID: first}, 20, 0)
			w.run(proc.Stat{PID: second, Parent: first}, 300, 0)
			w.write(fmt.Sprint("proc/", second, "/environ"), "RANK=3\x00")
			w.sample()
			w.countKills(c.counted)
			w.finished.HelpersKilled = c.helpersKilled
			if c.workerGoes {
				w.living = w.living[:1]
			}
			if c.status != killed {
				w.sampleAfter(time.Second)
				w.sampleAfter(w.meter.Interval() + dyingTime)
			}
			w.living = nil
			used := w.meter.Finish(c.status)
			Equal(t, "kills", *used.OOMKills, c.kills)
			Equal(t, "lines in the output", w.kills, int(min(c.kills, 1)))
			Equal(t, "the cgroup that counts them", used.OOMCgroup, "/job_7")
			if c.kills > 0 {
				Equal(t, "the victim", used.OOMKill.Process.PID, c.victim)
				Equal(t, "its line", used.OOMKill.Process.Where.Line, 7)
				Equal(t, "it has a rank", used.OOMKill.Process.Rank != nil, c.victim == second)
			}
		})
	}
}

func TestTheRecordIsSavedBeforeTheLimitAndAfterTheDanger(t *testing.T) {
	w := newWorld(t, true)
	w.run(proc.Stat{PID: first}, 1, 0)
	w.sample()
	for shared := 50.0; shared < 960; {
		wait := w.meter.Interval()
		shared += 1000 * wait.Seconds()
		w.hold(11, int64(shared))
		w.sampleAfter(wait)
	}
	Equal(t, "a witness was started", w.hasWitness, true)
	Equal(t, "warnings", w.warnings, 1)
	Equal(t, "the saved record tells of the danger", w.saved[len(w.saved)-1].AtLimit != nil, true)

	w.hold(11, 960)
	w.sample()
	w.sample()
	Equal(t, "the danger, once memory rests", w.saved[len(w.saved)-1].AtLimit, nil)
	Equal(t, "the interval then", w.meter.Interval(), restingInterval)
	Equal(t, "warnings in all", w.warnings, 1)
}

func TestASawtoothAtTheLimitDoesNotFloodTheArchive(t *testing.T) {
	w := newWorld(t, true)
	for i := range 40 {
		w.hold(995-int64(i%2)*500, 0)
		w.sampleAfter(3 * time.Second)
	}
	Equal(t, "the saves are bounded", len(w.saved) <= freeSaves+8, true)
}

func TestQuickLooksAreMergedIntoOnePoint(t *testing.T) {
	meter := newWorld(t, true).meter
	started := meter.pace.started
	meter.usage.PeakMemory = 9 * mib
	meter.addToSeries(started.Add(100*time.Millisecond), memoryUse{total: 9 * mib})
	stats, _ := meter.setup.Journal.Digest(series.Task)
	Equal(t, "metrics after 100 ms", len(stats), 0)

	meter.usage.CPU = time.Second
	meter.addToSeries(started.Add(500*time.Millisecond), memoryUse{total: 2 * mib})
	meter.addToSeries(started.Add(time.Second), memoryUse{total: 2 * mib})
	stats, _ = meter.setup.Journal.Digest(series.Task)
	Equal(t, "peak memory", stats[job.Memory].Peak, 9*mib)
	Equal(t, "peak cores", stats[job.CPUCores].Peak, 2)
	Equal(t, "mean cores", stats[job.CPUCores].Mean, 1)
}

func TestRatesCoverEndedProcesses(t *testing.T) {
	w := newWorld(t, true)
	const table = "Inter-|\n face |\n lo: %[1]d 0 0 0 0 0 0 0 %[1]d\n eth0: %[1]d 0 0 0 0 0 0 0 7\n"
	w.run(proc.Stat{PID: first}, 1, 0)
	w.write("proc/net/dev", table, 1000)
	w.sample()
	w.write("proc/net/dev", table, 4000)
	w.write(fmt.Sprint("proc/", first, "/io"), "rchar: 900\nwchar: 0\nread_bytes: 600\nwrite_bytes: 30\n")
	w.finished.IO = proc.IO{DiskRead: 300, Read: 300}
	used := w.sample()
	Equal(t, "the disk", *used.Disk, job.DiskUse{Read: 900, Written: 30, AllRead: 1200})
	Equal(t, "the network", *used.Network, job.NetworkUse{Received: 3000, Span: longestInterval})
	stats, _ := w.meter.setup.Journal.Digest(series.Task)
	Equal(t, "the disk's rate", stats[job.DiskRead].Peak, 30)
	Equal(t, "the network's rate", stats[job.NetworkReceive].Peak, 100)
}

func TestThePaceFollowsAgeAndCost(t *testing.T) {
	for name, c := range map[string]struct{ age, cost, glance, look time.Duration }{
		"just started":     {0, 0, 10 * time.Millisecond, 7500 * time.Microsecond},
		"young":            {2 * time.Second, 0, 200 * time.Millisecond, 150 * time.Millisecond},
		"young and costly": {2 * time.Second, 3 * time.Millisecond, 200 * time.Millisecond, time.Second},
		"old":              {time.Hour, 0, time.Second, 750 * time.Millisecond},
		"old and costly":   {1000 * time.Hour, 5 * time.Millisecond, time.Second, 5 * time.Second},
		"very costly":      {time.Hour, time.Second, time.Second, 30 * time.Second},
	} {
		p := pace{started: time.Unix(0, 0)}
		now := p.started.Add(c.age)
		p.looked(now, c.cost, fewProcesses+1)
		Equal(t, name+": the next glance", p.glanceInterval(now), c.glance)
		Equal(t, name+": the next look", p.nextLook.Sub(now).Round(500*time.Microsecond), c.look)
	}
}

func TestANewHeightGetsALookOnceItIsLevel(t *testing.T) {
	now := time.Unix(0, 0)
	p := pace{started: now}
	Equal(t, "the first glance", p.isWorthALook(100*mib, 0, now), false)
	Equal(t, "while it rises", p.isWorthALook(150*mib, 0, now), false)
	Equal(t, "once it is level", p.isWorthALook(150*mib, 0, now), true)
	Equal(t, "as it stays there", p.isWorthALook(150*mib, 0, now), false)
	p.spendExtra(now, time.Second)
	Equal(t, "with the budget spent", p.isWorthALook(900*mib, 0, now.Add(time.Minute)), false)
}

func TestWhatAnEndedWorkloadLeavesIsNotItsMemoryOverTime(t *testing.T) {
	w := newWorld(t, true)
	w.run(proc.Stat{PID: first}, 100, 0)
	w.hold(110, 50)
	w.sample()
	w.living = nil
	w.hold(10, 51)
	w.now = w.now.Add(time.Minute)
	w.meter.Finish(0)
	stats, _ := w.meter.setup.Journal.Digest(series.Task)
	Equal(t, "the mean", stats[job.Memory].Mean, 100*mib)
}

func TestOneCostlyLookAtFewProcessesHidesLittleOfAShortRun(t *testing.T) {
	p := pace{started: time.Unix(0, 0)}
	now := p.started.Add(2 * time.Second)
	p.looked(now, 20*time.Millisecond, 3)
	Equal(t, "the next look", p.nextLook.Sub(now), time.Second)
}

func TestAHelperThatTheWrapperStopsExplainsNoKill(t *testing.T) {
	for _, name := range []string{"exe", "signal-canary"} {
		w := newWorld(t, true)
		w.write("cgroup/job_7/cgroup.procs", "%d\n%d\n", os.Getpid(), second)
		w.write(fmt.Sprint("proc/", second, "/stat"), "%d (%s) S %d 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 777 1000 5 0\n", second, name, os.Getpid())
		w.write(fmt.Sprint("proc/", second, "/comm"), "%s\n", name)
		w.run(proc.Stat{PID: first}, 1, 0)
		w.sample()
		w.living = nil
		w.write("cgroup/job_7/cgroup.procs", "%d\n", os.Getpid())
		w.countKills(1)
		Equal(t, "kills beside "+name, *w.meter.Finish(0).OOMKills, 1)
	}
}
