// Package gpu learns about GPUs from the gpuwrap-gpu helper, and maps Slurm's
// numbers for them to UUIDs. NVIDIA's libraries stay in the helper because they
// can hang or die at load, and a process can be killed.
package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/environ"
	"github.com/gpuwrap/gpuwrap/internal/install"
)

// InventoryTimeout is how long NVML may take before it counts as hung.
const InventoryTimeout = 4 * time.Second

// Device is a GPU as NVML shows it to the asking process.
type Device struct {
	Index       int    `json:"index"`
	Minor       int    `json:"minor"` // -1 where unknown
	UUID        string `json:"uuid"`
	Name        string `json:"name"`
	MemoryBytes int64  `json:"memory_bytes"`
	// MIG means that Slurm hands out the GPU's slices and not the GPU.
	MIG bool `json:"mig"`
}

// Inventory is the output of "gpuwrap-gpu inventory". A GPU that does not
// answer keeps its place, with no UUID.
type Inventory struct {
	Devices []Device `json:"devices"`
	Error   string   `json:"error,omitempty"`
}

// Sample is one line of "gpuwrap-gpu watch".
type Sample struct {
	// Utilization is the mean of the watched GPUs, in percent; nil if none says.
	Utilization *float64 `json:"utilization"`
	// PIDs hold a compute context on one of them.
	PIDs []int `json:"pids"`
}

// Runner runs a program for at most InventoryTimeout and returns its output.
type Runner func(path string, args, env []string) ([]byte, error)

// List asks the helper for the GPUs that this process can see.
func List(run Runner, env []string) ([]Device, error) {
	path, err := install.Find(install.GPUHelper)
	if err != nil {
		return nil, err
	}
	output, err := run(path, []string{"inventory"}, HelperEnv(env))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", install.GPUHelper, err)
	}
	var inventory Inventory
	if err := json.Unmarshal(output, &inventory); err != nil {
		return nil, fmt.Errorf("%s: %w", install.GPUHelper, err)
	}
	if inventory.Error != "" {
		return nil, errors.New(inventory.Error)
	}
	return inventory.Devices, nil
}

// HelperEnv removes LD_BIND_NOW, under which NVIDIA's bindings cannot load.
func HelperEnv(env environ.List) environ.List { return env.Without("LD_BIND_NOW") }

// Run is the Runner for a program that may use os/exec. It does not wait for a
// helper that is stuck in the driver, where not even SIGKILL ends it.
func Run(path string, args, env []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), InventoryTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, path, args...)
	command.Env = env
	var output []byte
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = command.Output()
		done <- err
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return output, err
		}
	case <-time.After(InventoryTimeout + 100*time.Millisecond):
	}
	return nil, fmt.Errorf("no answer in %v", InventoryTimeout)
}
