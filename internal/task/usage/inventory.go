package usage

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// longestInquiry allows for many GPUs that the driver has to start, and for other tasks' turns.
const longestInquiry = 5 * time.Minute

// Inquiry is a request for the inventory, which goes on while the workload runs if NVML is slow.
type Inquiry struct {
	// Done is closed when Result will change no more.
	Done chan struct{}

	mu      sync.Mutex
	devices []gpu.Device
	err     error
}

// Result is NVML's answer. Until that has come, it is an error, with the driver's own list of the cards if that has.
func (i *Inquiry) Result() ([]gpu.Device, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.devices, i.err
}

func (i *Inquiry) set(devices []gpu.Device, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.devices = devices
	i.err = err
}

// Inquire asks for the wanted GPUs, until NVML answers or Stop is called.
func (g *GPUs) Inquire(wanted gpu.Wanted) *Inquiry {
	inquiry := &Inquiry{Done: make(chan struct{}), err: errNotYet}
	go g.Guard(func() {
		defer close(inquiry.Done)
		if err := g.inquire(wanted, inquiry); err != nil {
			early, _ := inquiry.Result()
			inquiry.set(early, err)
		}
	})
	return inquiry
}

var errNotYet = errors.New("no answer from NVML before the run ended; " + gpu.SlowStart)

func (g *GPUs) inquire(wanted gpu.Wanted, inquiry *Inquiry) error {
	path, err := g.findSampler()
	if err != nil {
		return err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ours.Close()
	helper, err := g.Family.Start(child.Helper{
		Path: path, Argv: append([]string{path}, gpu.InventoryArgs(wanted)...), Env: gpu.HelperEnv(g.Env), Files: []*os.File{nil, theirs},
	})
	_ = theirs.Close()
	if err != nil {
		return fmt.Errorf("%s: %w", install.GPUHelper, err)
	}
	defer helper.KillTree()
	g.atStop(helper.KillTree)
	_ = ours.SetReadDeadline(time.Now().Add(longestInquiry))
	devices, err := gpu.ReadInventory(ours, func(early []gpu.Device) { inquiry.set(early, errNotYet) })
	switch {
	case g.isStopped() && err != nil:
		return errNotYet
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no answer from NVML in %v", longestInquiry)
	case errors.Is(err, io.ErrUnexpectedEOF) && helper.Wait(time.Second) && helper.Status != 0:
		return fmt.Errorf("%s: %s", install.GPUHelper, child.Describe(helper.Status))
	}
	inquiry.set(devices, err)
	return nil
}
