package usage

import (
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// handoverPause gives a rival, which waits for takeoverDelay, the time to claim its GPU.
const handoverPause = time.Second

// hold samples the GPUs that the task has won. If a task with a better claim wants one, as an srun's does
// of its batch script's, it lets go of them all, since one sampler serves them. Then it stands for election again.
func (g *GPUs) hold(won []*ownedGPU) {
	rivalled := make(chan struct{})
	if g.Precedence == peers.First {
		g.keepSampling(won, rivalled)
		return
	}
	noteRival := sync.OnceFunc(func() { close(rivalled) })
	var listening sync.WaitGroup
	for _, one := range won {
		if feed := one.feed; feed != nil {
			listening.Go(func() {
				if feed.AwaitRival(g.Precedence) {
					noteRival()
					closeFeeds(won)
				}
			})
		}
	}
	g.keepSampling(won, rivalled)
	listening.Wait()
	if !isClosed(rivalled) {
		return
	}
	released := g.release(won)
	time.Sleep(handoverPause)
	if !g.isStopped() {
		g.claim(released)
	}
}

func closeFeeds(gpus []*ownedGPU) {
	for _, one := range gpus {
		if one.feed != nil {
			one.feed.Close()
		}
	}
}

func (g *GPUs) release(gpus []*ownedGPU) (released []job.GPU) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, one := range gpus {
		one.isHandedOver = true
		released = append(released, one.GPU)
	}
	return released
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
