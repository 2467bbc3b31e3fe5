package usage

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

const (
	// maxStarts bounds the tries of a sampler that keeps crashing.
	maxStarts = 3
	// takeoverDelay spares a task the takeover when all tasks end together, as they tend to.
	takeoverDelay = 200 * time.Millisecond
	// noHostengine tells the sampler not to ask DCGM.
	noHostengine = "off"
)

// errJobsSignal ends a sampler that was too young to ignore it. That is no fault.
var errJobsSignal = errors.New("the job was signalled")

// GPUs samples a task's GPUs. Of the job's tasks that share a GPU, one is elected
// to run the sampler for it. The others follow its samples, and take over when it ends.
type GPUs struct {
	Family  *child.Family
	Journal *series.Journal
	Env     environ.List
	Job     string
	// Hostengine is empty if DCGM is not to be asked.
	Hostengine string
	// Precedence says which of the tasks that share a GPU gives way to which.
	Precedence peers.Precedence
	// OnSample gets every sample, whichever task took it.
	OnSample func(gpu.Sample)
	// Guard runs each goroutine, and keeps a fault in it from the workload.
	Guard func(func())

	// sampler, if set, stands in for the installed program.
	sampler string

	mu      sync.Mutex
	stopped bool
	owned   []*ownedGPU
	// described holds the latest word on each GPU, by UUID.
	described map[string]job.GPU
	// cleanups run at Stop.
	cleanups []func()
}

// Watch starts sampling, and never fails: what cannot be sampled is noted in Usage.
// A later call adds the GPUs that have been named since, and what has been learnt of the others.
func (g *GPUs) Watch(gpus []job.GPU) { g.claim(g.learn(gpus)) }

// learn returns the GPUs that are new.
func (g *GPUs) learn(gpus []job.GPU) (added []job.GPU) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.described == nil {
		g.described = map[string]job.GPU{}
	}
	for _, one := range gpus {
		if _, isKnown := g.described[one.UUID]; !isKnown && one.UUID != "" {
			added = append(added, one)
		}
		g.described[one.UUID] = one
	}
	return added
}

func (g *GPUs) claim(gpus []job.GPU) {
	var won []*ownedGPU
	for _, one := range gpus {
		// If nobody can be elected, each task samples for itself.
		feed, holder, _ := peers.Claim(g.Job, one.UUID)
		if holder != nil {
			go g.Guard(func() { g.follow(one, holder) })
			continue
		}
		if feed != nil {
			g.atStop(feed.Close)
		}
		won = append(won, newOwnedGPU(one, feed))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(won) == 0 || g.stopped {
		return
	}
	for _, one := range won {
		if at := slices.IndexFunc(g.owned, func(earlier *ownedGPU) bool { return earlier.UUID == one.UUID }); at >= 0 {
			one.goOnFrom(g.owned[at], g.Journal)
			g.owned[at] = one
		} else {
			g.owned = append(g.owned, one)
		}
	}
	go g.Guard(func() { g.hold(won) })
}

// Stop kills the sampler, and does not wait for one that is stuck in the driver.
func (g *GPUs) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	for _, cleanup := range g.cleanups {
		cleanup()
	}
	g.cleanups = nil
}

// Usage sums up the GPUs that this task has sampled.
func (g *GPUs) Usage() []job.GPUUsage {
	g.mu.Lock()
	defer g.mu.Unlock()
	var all []job.GPUUsage
	for _, one := range g.owned {
		summary := one.summary(g.Journal, time.Now())
		summary.GPU = g.described[one.UUID]
		summary.Lost = summary.Lost || one.Lost
		all = append(all, summary)
	}
	return all
}

// atStop has Stop call cleanup, or calls it now if Stop has run already.
func (g *GPUs) atStop(cleanup func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		cleanup()
		return
	}
	g.cleanups = append(g.cleanups, cleanup)
}

func (g *GPUs) isStopped() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stopped
}

// follow passes on another task's samples, and stands for election again when they end.
func (g *GPUs) follow(one job.GPU, holder net.Conn) {
	g.atStop(func() { _ = holder.Close() })
	defer holder.Close()
	peers.Announce(holder, g.Precedence)
	gpu.ReadSamples(holder, func(sample gpu.Sample, _ []byte) { g.OnSample(sample) })
	time.Sleep(takeoverDelay)
	if !g.isStopped() {
		g.claim([]job.GPU{one})
	}
}

// keepSampling restarts a sampler that ends before Stop, or before rivalled is closed.
func (g *GPUs) keepSampling(gpus []*ownedGPU, rivalled <-chan struct{}) {
	hostengine := cmp.Or(g.Hostengine, noHostengine)
	for start := 1; start <= maxStarts && !g.isStopped(); start++ {
		ending := g.runSampler(hostengine, gpus, rivalled)
		if isClosed(rivalled) {
			return
		}
		if !errors.Is(ending, errJobsSignal) {
			g.noteFailure(gpus, ending)
			hostengine = noHostengine // the fault may lie in DCGM's library
		}
		time.Sleep(time.Duration(start) * time.Second)
	}
}

func (g *GPUs) noteFailure(gpus []*ownedGPU, failure error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return // Stop has killed it, which is no failure
	}
	for _, one := range gpus {
		one.Note = failure.Error()
	}
}

// runSampler returns why the sampler ended, or could not start.
func (g *GPUs) runSampler(hostengine string, gpus []*ownedGPU, rivalled <-chan struct{}) error {
	path, err := g.findSampler()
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
	sampler, err := g.Family.Start(child.Helper{
		Path: path, Argv: argv, Env: gpu.HelperEnv(g.Env), Files: []*os.File{theirs, theirs}, Expendable: true,
	})
	_ = theirs.Close()
	if err != nil {
		return err
	}
	g.atStop(func() { sampler.Signal(syscall.SIGKILL) })
	go func() {
		select {
		case <-rivalled:
			sampler.Signal(syscall.SIGKILL)
		case <-sampler.Done:
		}
	}()
	gpu.ReadSamples(ours, func(sample gpu.Sample, line []byte) {
		at := slices.IndexFunc(gpus, func(one *ownedGPU) bool { return one.UUID == sample.UUID })
		if at >= 0 {
			g.take(gpus[at], sample, line)
		}
	})
	<-sampler.Done
	if sampler.Status.Signaled() && slices.Contains(gpu.JobSignals, os.Signal(sampler.Status.Signal())) {
		return errJobsSignal
	}
	return fmt.Errorf("the sampler ended: %s", child.Describe(sampler.Status))
}

func (g *GPUs) findSampler() (string, error) {
	if g.sampler != "" {
		return g.sampler, nil
	}
	return install.Find(install.GPUHelper)
}

// take records a sample of this task's own, and shares its line with the followers.
func (g *GPUs) take(one *ownedGPU, sample gpu.Sample, line []byte) {
	g.record(one, sample)
	if one.feed != nil {
		one.feed.Send(line)
	}
	g.OnSample(sample)
}

func (g *GPUs) record(one *ownedGPU, sample gpu.Sample) {
	g.mu.Lock()
	defer g.mu.Unlock()
	one.Lost = one.Lost || sample.Lost
	one.record(g.Journal, sample, time.Now())
}
