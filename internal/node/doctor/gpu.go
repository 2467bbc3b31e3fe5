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

const pingTimeout = 8 * time.Second

func (d Doctor) nvml(ctx context.Context, out *outcomes) {
	const (
		consequence = ", so GPUs are neither named nor sampled"
		findFailed  = "Look for a failed GPU in dmesg and nvidia-smi."
	)
	if _, err := d.findPart(install.GPUHelper); err != nil {
		out.problem(err.Error()+consequence, reinstall)
		return
	}
	devices, err := d.node.ListGPUs(ctx)
	if errors.Is(err, subprocess.ErrNoAnswer) {
		out.problem("NVML hangs: "+err.Error(), findFailed)
	} else if err != nil {
		out.warning(err.Error()+consequence, "On a GPU node, install and load NVIDIA's driver.")
	}
	for _, device := range devices {
		if device.UUID == "" {
			out.warning(fmt.Sprintf("GPU %d does not answer", device.Index), findFailed)
		}
	}
	out.otherwiseOK("NVML shows %s", units.Plural(len(gpu.Units(devices)), "GPU"))
}

func (d Doctor) hostengine(ctx context.Context, out *outcomes) {
	engine := dcgm.Of(d.node.Config)
	if !engine.Installed() {
		if engine.Host != "" && dcgm.FindEngines(d.node.Proc).Hostengine {
			out.problem("nv-hostengine runs, but there is no "+engine.Dcgmi+" to pause it with", "Set dcgmi to the program's path.")
		} else {
			out.skipped("DCGM is not installed, or dcgm_host is off")
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := engine.Ping(ctx); err != nil {
		out.warning(fmt.Sprintf("at %s: %v; GPUs without GPM have no activity figures", engine.Host, err),
			"Run: systemctl enable --now nvidia-dcgm. Or set dcgm_host.")
	}
	out.otherwiseOK("the hostengine answers at %s", engine.Host)
}

func (d Doctor) exporter(ctx context.Context, out *outcomes) {
	if dcgm.FindEngines(d.node.Proc).EmbeddedExporter {
		status := Problem
		// With GPM, the exporter leaves the counters free.
		if devices, _ := d.node.ListGPUs(ctx); gpu.AllHaveGPM(devices) {
			status = Warning
		}
		what, cure := job.EmbeddedExporter.Explain()
		out.add(status, what, cure)
	}
	out.otherwiseOK("no dcgm-exporter has an engine of its own")
}

func (d Doctor) permission(_ context.Context, out *outcomes) {
	if _, err := os.Stat(filepath.Join(string(d.node.Proc), "driver/nvidia")); err != nil {
		out.skipped("NVIDIA's driver is not loaded")
	} else if dcgm.AdminOnly(d.node.Proc) {
		what, cure := job.NoPermission.Explain()
		out.warning(what+"; plain traces work all the same", cure)
	}
	out.otherwiseOK("users may read the GPU's counters")
}
