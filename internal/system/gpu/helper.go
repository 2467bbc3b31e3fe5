// Package gpu learns about GPUs from the gpuwrap-gpu helper, and maps Slurm's
// numbers for them to UUIDs. NVIDIA's libraries stay in the helper because they
// can hang or die at load, and a process can be killed.
package gpu

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
)

// InventoryTimeout is how long a job's start waits for NVML.
const InventoryTimeout = 4 * time.Second

// JobSignals are those by which Slurm or a user ends a job. They may reach each of its processes.
var JobSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT}

// Runner runs a program for a bounded time and returns its output.
type Runner func(path string, args, env []string) ([]byte, error)

// RootEnv is all the environment that root gives the helper, so that no variable chooses
// the libraries that root loads, or hides a GPU. NVML must be on the system's library path.
func RootEnv() []string { return []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"} }

// ListAsRoot is List for the hooks, with the GPUs that ctx is Wanting.
func ListAsRoot(ctx context.Context) ([]Device, error) {
	ctx, cancel := context.WithTimeout(ctx, InventoryTimeout)
	defer cancel()
	return ListWanted(Until(ctx), RootEnv(), WantedBy(ctx))
}

// List asks the helper for the GPUs that this process can see.
func List(run Runner, env []string) ([]Device, error) { return ListWanted(run, env, Wanted{}) }

// ListWanted may leave the other GPUs Unasked. If NVML is too slow, the driver's own list may come with the error.
func ListWanted(run Runner, env []string, wanted Wanted) ([]Device, error) {
	path, err := install.Find(install.GPUHelper)
	if err != nil {
		return nil, err
	}
	output, failure := run(path, InventoryArgs(wanted), HelperEnv(env))
	devices, err := parseInventory(output)
	// An answer counts even if the helper then takes long to let go of the GPUs.
	if failure != nil && errors.Is(err, io.ErrUnexpectedEOF) {
		return devices, fmt.Errorf("%s: %w", install.GPUHelper, failure)
	}
	return devices, err
}

// InventoryArgs are the helper's arguments.
func InventoryArgs(wanted Wanted) []string {
	if wanted.IsAll() {
		return []string{"inventory"}
	}
	encoded, _ := json.Marshal(wanted) // it has only strings and numbers
	return []string{"inventory", string(encoded)}
}

func parseInventory(output []byte) ([]Device, error) {
	return ReadInventory(bytes.NewReader(output), func([]Device) {})
}

// ReadInventory returns at NVML's answer. The driver's own list goes to onEarly, and is returned if no answer follows.
func ReadInventory(from io.Reader, onEarly func([]Device)) ([]Device, error) {
	var early []Device
	var complaint string
	lines := bufio.NewReaderSize(from, maxLine)
	for {
		line, err := nextAnswer(lines, `{"devices":`)
		var inventory Inventory
		switch {
		case json.Unmarshal(line, &inventory) != nil:
		case inventory.Early:
			early = inventory.Devices
			onEarly(early)
		case inventory.Devices != nil && inventory.Error == "":
			return inventory.Devices, nil
		default:
			complaint = cmp.Or(inventory.Error, complaint) // the last is the helper's own
		}
		switch {
		case err == nil:
		case complaint != "" && errors.Is(err, io.EOF):
			return nil, errors.New(complaint)
		case errors.Is(err, io.EOF):
			return early, fmt.Errorf("%s: %w", install.GPUHelper, io.ErrUnexpectedEOF)
		default:
			return early, err
		}
	}
}

// ReadSamples passes on each sample of "gpuwrap-gpu watch", and its line.
func ReadSamples(from io.Reader, visit func(sample Sample, line []byte)) {
	lines := bufio.NewReaderSize(from, maxLine)
	for {
		line, err := nextAnswer(lines, `{"uuid":`)
		if err != nil {
			return
		}
		var sample Sample
		if json.Unmarshal(line, &sample) == nil && sample.UUID != "" {
			visit(sample, bytes.Clone(line))
		}
	}
}

// maxLine is many times the inventory of a full node.
const maxLine = 256 << 10

// nextAnswer returns a line, less what a library has printed in front of an answer that starts with opening.
func nextAnswer(lines *bufio.Reader, opening string) ([]byte, error) {
	line, err := lines.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, nil
	}
	return line[max(bytes.Index(line, []byte(opening)), 0):], err
}

// HelperEnv removes LD_BIND_NOW, under which NVIDIA's bindings cannot load, and the user's tuning of Go.
func HelperEnv(env environ.List) environ.List { return env.WithoutGoTuning().Without("LD_BIND_NOW") }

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
