package wrapper

import (
	"errors"
	"os"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/container"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// errArchiveInContainer leaves a run's files in the spool, where the Epilog finds them.
var errArchiveInContainer = errors.New("its archive would end with the container")

// fitContainer keeps the run's files from going with a container that the wrapper itself is in, as under pyxis.
func (w *wrapping) fitContainer() {
	if w.share.Slurm == nil {
		return
	}
	view, isInside := container.Find(proc.Host, slurm.Env(w.env.Get).StepDaemon(proc.Host))
	if !isInside {
		return
	}
	run := w.record.snapshot()
	onNode, fate := view.Locate(run.Archive)
	// The user who names a place in full means the node's, even if the container lacks it.
	if fate != container.OnNode && w.settings.Output == "" && !strings.Contains(w.settings.Archive, "{home}") {
		onNode = run.Archive
	}
	// A reader outside finds raw traces only by the name that they have there.
	rawOnNode, _ := view.Locate(run.RawDir)
	w.record.change(func(run *job.Run) {
		run.Container = &job.Container{Archive: onNode}
		if rawOnNode != run.RawDir {
			run.RawDir = ""
		}
	})
	if fate != container.Lost {
		return
	}
	if _, err := w.workspace.open(0); err == nil && w.workspace.inSpool() {
		w.workspace.publisher.noArchive = errArchiveInContainer
	} else if w.isSpeaker() {
		Warn("this run's files will be lost with the container, which holds %s; "+
			"add --container-mount-home, or give --output a directory from --container-mounts", run.Archive)
	}
}

// loginName is the user's own, also where a container shows the user as root.
func loginName(getenv func(string) string) string {
	if name := getenv("SLURM_JOB_USER"); name != "" && proc.User() != os.Geteuid() {
		return name
	}
	return getenv("USER")
}

// warnOfLocalRank is said by the first task that it holds for. --torch-distributed corrects the variable.
func (w *wrapping) warnOfLocalRank() {
	if !w.settings.TorchDistributed && w.share.PyxisMisnamesGPU() && w.task.LocalTask == w.share.GPUs && w.task.NodeIndex <= 0 {
		Warn("pyxis has set LOCAL_RANK to %d, but this task sees %s; if your program takes it for a device, add --torch-distributed",
			w.task.LocalTask, units.Plural(w.share.GPUs, "GPU"))
	}
}
