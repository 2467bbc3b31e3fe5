package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const (
	pingTimeout = 8 * time.Second
	// patientTimeout is what checkTimeout leaves for a second try of NVML.
	patientTimeout = 10 * time.Second

	findFailed = "Look for a failed GPU in dmesg and nvidia-smi."
)

func (d Doctor) nvml(ctx context.Context, out *outcomes) {
	const consequence = ", so GPUs are neither named nor sampled"
	if _, err := d.findPart(install.GPUHelper); err != nil {
		out.problem(err.Error()+consequence, reinstall)
		return
	}
	devices, err := d.listPatiently(ctx)
	if errors.Is(err, subprocess.ErrNoAnswer) {
		d.explainSilence(out, err, len(devices))
		return
	}
	if err != nil {
		out.warning(err.Error()+consequence, "On a GPU node, install and load NVIDIA's driver.")
		return
	}
	if at := slices.IndexFunc(devices, gpu.Device.WasCold); at >= 0 {
		out.warning(fmt.Sprintf("persistence mode is off, so the driver takes %s to start each GPU; jobs start late, and miss their first GPU figures",
			units.Duration(devices[at].StartTime)), gpu.PersistenceCure)
	}
	for _, device := range devices {
		if device.UUID == "" && !device.Unasked {
			out.warning(fmt.Sprintf("GPU %d does not answer", device.Index), findFailed)
		}
	}
	out.otherwiseOK("NVML shows %s", units.Plural(len(gpu.Units(devices)), "GPU"))
}

// listPatiently tells a slow NVML from a hung one, by asking again for just one GPU, and for longer.
func (d Doctor) listPatiently(ctx context.Context) ([]gpu.Device, error) {
	devices, err := d.node.ListGPUs(ctx)
	if !errors.Is(err, subprocess.ErrNoAnswer) {
		return devices, err
	}
	ctx, cancel := context.WithTimeout(ctx, patientTimeout)
	defer cancel()
	if first, err := gpu.ListWanted(gpu.Until(ctx), d.env, gpu.Wanted{Names: []string{"0"}}); err == nil {
		return first, nil
	}
	return devices, err
}

// explainSilence takes the number of cards in the driver's own list, which is 0 if that is missing too.
func (d Doctor) explainSilence(out *outcomes, err error, cards int) {
	const slowestStart = 3 * time.Second
	const cure = gpu.PersistenceCure + " If that does not help: " + findFailed
	switch {
	case gpu.HasPersistenceDaemon(d.root):
		out.problem("NVML hangs: "+err.Error(), findFailed)
	case time.Duration(cards)*slowestStart > patientTimeout:
		out.problem(fmt.Sprintf("NVML is too slow: nvidia-persistenced is not running, and %s, of which there are %d", gpu.SlowStart, cards), cure)
	default:
		out.problem(fmt.Sprintf("NVML hangs, or is very slow: %v; nvidia-persistenced is not running, and %s", err, gpu.SlowStart), cure)
	}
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
