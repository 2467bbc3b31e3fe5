// Package gpu learns about GPUs from the gpuwrap-gpu helper, and maps Slurm's
// numbers for them to UUIDs. NVIDIA's libraries stay in the helper because they
// can hang or die at load, and a process can be killed.
package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
)

// InventoryTimeout is how long NVML may take before it counts as hung.
const InventoryTimeout = 4 * time.Second

// Runner runs a program for a bounded time and returns its output.
type Runner func(path string, args, env []string) ([]byte, error)

// ListAsRoot is List for the hooks. The helper gets a fixed environment, so that no variable
// chooses the libraries that root loads, or hides a GPU. NVML must be on the system's library path.
func ListAsRoot(ctx context.Context) ([]Device, error) {
	ctx, cancel := context.WithTimeout(ctx, InventoryTimeout)
	defer cancel()
	return List(Until(ctx), []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"})
}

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
	return parseInventory(output)
}

func parseInventory(output []byte) ([]Device, error) {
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

// Until is a Runner that gives up when ctx ends. The wrapper has a Runner of its own.
func Until(ctx context.Context) Runner {
	return func(path string, args, env []string) ([]byte, error) {
		return subprocess.Command{Path: path, Args: args, Env: env, Dir: "/"}.Output(ctx)
	}
}

// Within is Until with a time limit for each run.
func Within(timeout time.Duration) Runner {
	return func(path string, args, env []string) ([]byte, error) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return Until(ctx)(path, args, env)
	}
}
