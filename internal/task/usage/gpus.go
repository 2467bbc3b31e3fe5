package usage

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

const (
	// maxStarts bounds the tries of a sampler that keeps crashing.
	maxStarts = 3
	// silence is how long a sampler may be quiet before the gap is explained.
	silence = 10 * time.Second
	// sampleSpan is the most time that one sample stands for.
	sampleSpan = 2 * time.Second
	maxXids    = 16
)

// GPUs samples a task's GPUs. Of the job's tasks that share a GPU, one is elected
// to run the helper for it. The others follow its samples, and take over when it ends.
type GPUs struct {
	Family  *child.Family
	Journal *series.Journal
	Env     environ.List
	Job     string
	// Hostengine is empty if DCGM is not to be asked.
	Hostengine string
	// Heard gets every sample, whichever task took it.
	Heard func(gpu.Sample)
	// Guard runs each goroutine, and keeps a fault in it from the workload.
	Guard func(func())

	mu      sync.Mutex
	stopped bool
	owned   []*ownedGPU
	stops   []func()
}

type ownedGPU struct {
	job.GPUUsage
	feed *peers.Feed
	last time.Time
}

// Watch returns at once, and never fails: what cannot be sampled is noted in Usage.
func (g *GPUs) Watch(gpus []job.GPU) {
	var won []*ownedGPU
	for _, one := range gpus {
		if one.UUID == "" {
			continue
		}
		feed, err := peers.Hold(g.Job, one.UUID)
		if errors.Is(err, peers.ErrHeld) {
			if holder, err := peers.Follow(g.Job, one.UUID); err == nil {
				go g.Guard(func() { g.follow(one, holder) })
				continue
			}
			feed, _ = peers.Hold(g.Job, one.UUID)
		}
		if feed != nil {
			g.atStop(feed.Close)
		}
		won = append(won, &ownedGPU{job.GPUUsage{GPU: one, Unknown: map[job.Metric]string{}}, feed, time.Now()})
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(won) > 0 && !g.stopped {
		g.owned = append(g.owned, won...)
		go g.Guard(func() { g.sample(won) })
	}
}

// atStop reports false, having called stop already, if it is too late.
func (g *GPUs) atStop(stop func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		stop()
	}
	g.stops = append(g.stops, stop)
	return !g.stopped
}

// Stop kills the helper, and does not wait for one that is stuck in the driver.
func (g *GPUs) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	for _, stop := range g.stops {
		stop()
	}
}

func (g *GPUs) follow(one job.GPU, holder net.Conn) {
	g.atStop(func() { _ = holder.Close() })
	readSamples(holder, func(sample gpu.Sample, _ []byte) { g.Heard(sample) })
	// Tasks tend to end together, and then nobody need take over.
	time.Sleep(200 * time.Millisecond)
	if g.atStop(func() {}) {
		g.Watch([]job.GPU{one})
	}
}

func readSamples(from io.Reader, visit func(sample gpu.Sample, line []byte)) {
	for lines := bufio.NewReader(from); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		// NVIDIA's libraries may print lines of their own.
		var sample gpu.Sample
		if json.Unmarshal(line, &sample) == nil {
			visit(sample, line)
		}
	}
}

func (g *GPUs) sample(gpus []*ownedGPU) {
	hostengine := cmp.Or(g.Hostengine, "off")
	for start := 1; start <= maxStarts; start++ {
		err := g.runHelper(hostengine, gpus)
		g.mu.Lock()
		stopped := g.stopped
		for _, one := range gpus {
			if !stopped {
				one.Note = err.Error()
			}
		}
		g.mu.Unlock()
		if stopped {
			return
		}
		hostengine = "off" // the fault may lie in DCGM's library
		time.Sleep(time.Duration(start) * time.Second)
	}
}

func (g *GPUs) runHelper(hostengine string, gpus []*ownedGPU) error {
	path, err := install.Find(install.GPUHelper)
	if err != nil {
		return err
	}
	ours, theirs, err := child.SocketPair()
	if err != nil {
		return err
	}
	defer ours.Close()
	argv := []string{path, "watch", hostengine}
	for _, one := range gpus {
		argv = append(argv, one.UUID)
	}
	helper, err := g.Family.Start(child.Helper{Path: path, Argv: argv, Env: gpu.HelperEnv(g.Env), Files: []*os.File{theirs, theirs}, Expendable: true})
	_ = theirs.Close()
	if err != nil {
		return err
	}
	g.atStop(func() { helper.Signal(syscall.SIGKILL) })
	readSamples(ours, func(sample gpu.Sample, line []byte) {
		if at := slices.IndexFunc(gpus, func(o *ownedGPU) bool { return o.UUID == sample.UUID }); at >= 0 {
			g.record(gpus[at], sample)
			if gpus[at].feed != nil {
				gpus[at].feed.Send(line)
			}
			g.Heard(sample)
		}
	})
	<-helper.Done
	return fmt.Errorf("the sampler ended: %s", child.Describe(helper.Status))
}

func (g *GPUs) record(one *ownedGPU, sample gpu.Sample) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.Copy(one.Unknown, sample.Unknown)
	one.Note, one.ActivityFrom = cmp.Or(sample.Error, one.Note), cmp.Or(sample.ActivityFrom, one.ActivityFrom)
	for _, xid := range sample.Xids {
		if len(one.Xids) < maxXids && !slices.Contains(one.Xids, xid) {
			one.Xids = append(one.Xids, xid)
		}
	}
	if len(sample.Values) == 0 {
		return
	}
	var foreign job.Foreign
	for _, process := range sample.Processes {
		// Only another user's process refuses the signal that does nothing.
		if errors.Is(syscall.Kill(process.PID, 0), syscall.EPERM) && !process.IsMPSServer() {
			foreign.Processes++
			foreign.MemoryBytes += process.MemoryBytes
		}
	}
	if foreign.Processes > 0 {
		sample.Values[job.ForeignProcesses], sample.Values[job.ForeignMemory] = float64(foreign.Processes), float64(foreign.MemoryBytes)
	}
	now := time.Now()
	if gap := now.Sub(one.last); gap > silence {
		one.Note = cmp.Or(one.Note, "the sampler was silent for "+units.Duration(gap))
	}
	g.Journal.Add(one.UUID, now.Add(-min(now.Sub(one.last), sampleSpan)), now, sample.Values)
	one.last = now
}

// Usage sums up the GPUs that this task has sampled.
func (g *GPUs) Usage() (all []job.GPUUsage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, one := range g.owned {
		usage := one.GPUUsage
		usage.Stats, usage.LoadProfile = g.Journal.Digest(one.UUID)
		usage.Unknown, usage.Xids = maps.Clone(one.Unknown), slices.Clone(one.Xids)
		if quiet := time.Since(one.last); quiet > silence {
			usage.Note = cmp.Or(usage.Note, "NVML gave no answer for the last "+units.Duration(quiet))
		} else if len(usage.Stats) == 0 {
			usage.Note = cmp.Or(usage.Note, "the run ended before NVML answered")
		}
		all = append(all, usage)
	}
	return all
}
