// Package prolog is what gpuwrap does on a node, as root, before a job starts.
package prolog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/hook"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/ledger"
	"github.com/gpuwrap/gpuwrap/internal/spool"
)

// Run takes each step whatever became of the ones before it.
func Run(call hook.Call) {
	manifest := describe(call)
	if err := reserve(call, manifest); err != nil {
		call.Warn(fmt.Errorf("reserving the GPUs: %w", err))
	}
	made, err := spool.Create(call.Config.SpoolDir, manifest)
	if err != nil {
		call.Warn(fmt.Errorf("making the spool: %w", err))
	}
	manifest.Spool = string(made)
	if err := spool.Announce(call.Config.StateDir, manifest); err != nil {
		call.Warn(fmt.Errorf("writing the manifest: %w", err))
	}
}

func describe(call hook.Call) job.Manifest {
	manifest := job.NewManifest(job.ByProlog, call.Job)
	manifest.User, manifest.UID, manifest.GID = call.User, call.UID, call.GID
	// Only under PrologFlags=RunInJob does the job have a cgroup yet.
	if groups, err := cgroup.Self("/"); err == nil {
		if id, path := groups.Memory.SlurmJob(); id == call.ID {
			manifest.Cgroup = path
		}
	}
	given, err := call.Env.JobGPUs()
	if err != nil {
		call.Warn(err)
	}
	if given.Count == 0 {
		return manifest
	}
	manifest.GPUs = gpu.Allocated(given)
	if devices, err := gpu.List(gpu.Run, siteEnvironment()); err != nil {
		manifest.GPUNote = err.Error()
	} else {
		manifest.GPUNote = gpu.Identify(manifest.GPUs, devices, call.Env.FindConf().GRES(call.Node))
	}
	if manifest.GPUNote != "" {
		call.Warn(errors.New("GPUs are recorded without UUIDs: " + manifest.GPUNote))
	}
	return manifest
}

// siteEnvironment is what a site's own script has set. Slurm's variables are
// left out, since the job's user chooses some of their values.
func siteEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "SLURM") || strings.HasPrefix(entry, "SPANK") || strings.HasPrefix(entry, "CUDA_")
	})
}

func reserve(call hook.Call, manifest job.Manifest) error {
	if len(manifest.GPUs) == 0 {
		return nil
	}
	if err := spool.EnsureOwnDir(call.Config.StateDir); err != nil {
		return err
	}
	return call.UpdateLedger(func(l *ledger.Ledger) {
		l.Reserve(ledger.Reservation{Job: call.ID, UID: call.UID, GPUs: manifest.GPUs, Since: manifest.StartedAt})
	})
}
