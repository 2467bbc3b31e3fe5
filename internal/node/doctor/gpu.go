package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

func (d Doctor) listGPUs() ([]gpu.Device, error) {
	return gpu.List(gpu.Within(gpu.InventoryTimeout), d.Env)
}

func (d Doctor) nvml(_ context.Context, e *exam) {
	devices, err := d.listGPUs()
	switch _, missing := install.Find(install.GPUHelper); {
	case missing != nil:
		e.add(Problem, missing.Error()+", so GPUs are neither named nor sampled", reinstall)
	case errors.Is(err, subprocess.ErrNoAnswer):
		e.add(Problem, "NVML hangs: "+err.Error(), "Look for a failed GPU in dmesg and nvidia-smi.")
	case err != nil:
		e.add(Warning, err.Error()+", so GPUs are neither named nor sampled", "On a GPU node, install and load NVIDIA's driver.")
	}
	for _, device := range devices {
		if device.UUID == "" {
			e.add(Warning, fmt.Sprintf("GPU %d does not answer", device.Index), "Look for a failed GPU in dmesg and nvidia-smi.")
		}
	}
	e.otherwise("NVML shows %s", units.Plural(len(gpu.Units(devices)), "GPU"))
}

func (d Doctor) hostengine(ctx context.Context, e *exam) {
	ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
	defer cancel()
	engine := dcgm.Of(d.Node.Config)
	switch {
	case !engine.Installed() && engine.Host != "" && dcgm.FindEngines(d.Proc).Hostengine:
		e.add(Problem, "nv-hostengine runs, but there is no "+engine.Dcgmi+" to pause it with", "Set dcgmi to the program's path.")
	case !engine.Installed():
		e.add(Skipped, "DCGM is not installed, or dcgm_host is off", "")
	default:
		if err := engine.Ping(ctx); err != nil {
			e.add(Warning, fmt.Sprintf("at %s: %v; GPUs without GPM have no activity figures", engine.Host, err), "Run: systemctl enable --now nvidia-dcgm. Or set dcgm_host.")
		}
		e.otherwise("the hostengine answers at %s", engine.Host)
	}
}

func (d Doctor) exporter(_ context.Context, e *exam) {
	if dcgm.FindEngines(d.Proc).EmbeddedExporter {
		status := Problem
		if devices, _ := d.listGPUs(); gpu.AllHaveGPM(devices) {
			status = Warning
		}
		what, cure := job.EmbeddedExporter.Explain()
		e.add(status, what, cure)
	}
	e.otherwise("no dcgm-exporter has an engine of its own")
}

func (d Doctor) permission(_ context.Context, e *exam) {
	if _, err := os.Stat(filepath.Join(string(d.Proc), "driver/nvidia")); err != nil {
		e.add(Skipped, "NVIDIA's driver is not loaded", "")
	} else if dcgm.AdminOnly(d.Proc) {
		what, cure := job.NoPermission.Explain()
		e.add(Warning, what+"; plain traces work all the same", cure)
	}
	e.otherwise("users may read the GPU's counters")
}
