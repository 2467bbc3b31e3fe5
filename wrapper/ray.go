package wrapper

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

const (
	clusterFailed = syscall.WaitStatus(1 << 8)
	// driverGrace is how long a driver that has lost its cluster gets between SIGTERM and SIGKILL.
	driverGrace = 10 * time.Second
)

// launchRay returns a stand-in for the workload, which ends once Ray has stopped
// on this node. On the head its status is the driver's.
func (w *wrapping) launchRay(env environ.List) *child.Process {
	node := ray.NewNode(w.rayOptions(env))
	standIn := &child.Process{Done: make(chan struct{}), Status: clusterFailed}
	runNode := w.runRayHead
	if w.task.Task > 0 {
		runNode = w.runRayWorker
	}
	go guarded(func() {
		defer close(standIn.Done)
		keepLogs := true // stays if runNode panics
		defer func() { w.stopRay(node, keepLogs) }()
		standIn.Status, keepLogs = runNode(node)
	})
	return standIn
}

func (w *wrapping) rayOptions(env environ.List) ray.Options {
	variables := slurm.Env(w.env.Get)
	conf := variables.FindConf()
	invitation := fmt.Sprintf(".ray-%s-%d-%s", w.task.ID, w.task.Attempt, w.task.Step)
	launcher := ray.FindLauncher(w.command.argv)
	options := ray.Options{
		Launcher:    launcher,
		Args:        append(w.rayResources(launcher), w.settings.RayArgs...),
		Interfaces:  w.settings.RayInterfaces,
		Warn:        Warn,
		Env:         env,
		Task:        w.task.Task,
		Nodes:       variables.TaskNodes(w.task),
		Host:        conf.Address(w.task.Node),
		Timeout:     w.settings.RayTimeout,
		Invitation:  filepath.Join(w.record.snapshot().Archive, invitation),
		Family:      w.family,
		Interrupted: w.relay.Interrupted,
		Record: func(facts job.Ray) {
			w.record.change(func(run *job.Run) { run.Ray = &facts })
			w.workspace.save()
		},
	}
	if nodes := variables.StepNodes(w.task); len(nodes) > 1 {
		options.OtherHosts = []string{conf.Address(nodes[1])}
	}
	// The ray beside the driver's program comes first, as its virtual environment need not be activated.
	searchPath := filepath.Dir(w.command.path) + ":" + w.env.Get("PATH")
	if launcher != nil {
		options.Program = w.command.path
	} else if found, err := findCommand([]string{"ray"}, searchPath, false); err == nil {
		options.Program = found.path
	}
	w.leaveTrailForRescue()
	return options
}

// leaveTrailForRescue gives the run a work directory. Its record there lets the next
// run on the node clear up after Ray if this one is killed, as this one does for others.
func (w *wrapping) leaveTrailForRescue() {
	if _, err := w.workspace.open(0); err == nil {
		w.rescueOrphans()
	}
}

// rayResources tells "ray start" the task's share, where sitecustomize is not installed
// to do so, or may not get into a container.
func (w *wrapping) rayResources(launcher ray.Launcher) []string {
	_, err := install.Find(install.Sitecustomize)
	if err == nil && !launcher.IsContainer() || slices.Contains(w.settings.NoAdjust, config.RuntimeRay) {
		return nil
	}
	args := []string{fmt.Sprint("--num-cpus=", w.share.Share.CPUs.Value)}
	if memory := w.share.RayMemory(); memory.Total > memory.Store {
		args = append(args, fmt.Sprint("--memory=", memory.Total-memory.Store))
	}
	return args
}

func (w *wrapping) announceRay(node *ray.Node) {
	facts := node.Facts()
	var ports []string
	for _, use := range slices.Sorted(maps.Keys(facts.Ports)) {
		ports = append(ports, fmt.Sprint(use, "=", facts.Ports[use]))
	}
	if !w.settings.Quiet {
		Warn("Ray task %d on %s (%s), ports: %s", w.task.Task, w.task.Node, facts.IP, strings.Join(ports, " "))
	}
}

func (w *wrapping) runRayHead(node *ray.Node) (status syscall.WaitStatus, keepLogs bool) {
	head := ray.NewHead(node)
	status = clusterFailed
	failure := head.Start()
	if failure == nil {
		w.announceRay(node)
		w.inform("Ray is up with %s; RAY_ADDRESS=%s", units.Plural(w.task.Tasks, "node"), node.Facts().Address)
		status, failure = w.runDriver(head)
	}
	if failure != nil {
		w.noteRayFailure(node, failure)
	}
	head.Dismiss(failure, status != 0)
	return status, status != 0
}

func (w *wrapping) runDriver(head *ray.Head) (syscall.WaitStatus, error) {
	driver, err := w.launch(w.command, head.DriverEnv())
	if err != nil {
		return cannotRun(w.command.argv[0], err), nil
	}
	select {
	case <-driver.Done:
		return driver.Status, nil
	case err = <-head.Failed:
	}
	if w.isBeingEnded() {
		// The driver keeps the grace period that Slurm gives it.
		<-driver.Done
		return driver.Status, nil
	}
	driver.Signal(syscall.SIGTERM)
	driver.Wait(driverGrace)
	return clusterFailed, err
}

// isBeingEnded reports whether Ray died because the job is being ended. Slurm's signal
// may reach Ray's processes before it reaches the wrapper, so this waits a moment for it.
func (w *wrapping) isBeingEnded() bool {
	select {
	case <-w.relay.Interrupted:
		return true
	case <-time.After(time.Second):
		return false
	}
}

// runRayWorker ends with 0 unless the cluster failed, so that srun's status is the driver's.
func (w *wrapping) runRayWorker(node *ray.Node) (status syscall.WaitStatus, keepLogs bool) {
	go w.relay.Discard()
	w.launched.Store(true)
	err := node.Work(func() { w.announceRay(node) })
	dismissal, dismissed := errors.AsType[ray.Dismissal](err)
	switch {
	case dismissed && dismissal.Failure == "":
		return 0, dismissal.KeepLogs
	case dismissed:
		// The head has reported the failure.
	case w.isBeingEnded():
		return 0, true
	default:
		w.noteRayFailure(node, fmt.Errorf("%s (task %d): %w", w.task.Node, w.task.Task, err))
	}
	return clusterFailed, true
}

func (w *wrapping) noteRayFailure(node *ray.Node, failure error) {
	Warn("Ray failed: %v", failure)
	facts := node.Facts()
	facts.Failure = failure.Error()
	node.Record(facts)
}

// explainRayInit names the cure, if the driver has died of an argument that ray.init takes only for a cluster of its own.
func (w *wrapping) explainRayInit() {
	for _, failure := range w.record.snapshot().Failures {
		if hint := ray.InitHint(failure.Message); hint != "" {
			Warn("%s", hint)
			return
		}
	}
}

func (w *wrapping) stopRay(node *ray.Node, keepLogs bool) {
	node.Halt()
	w.stopKeepingRayFiles()
	dir, openErr := w.workspace.open(0)
	w.dropCopyOfRayLogs()
	stopErr := node.Stop(dir, keepLogs && openErr == nil)
	w.archiveRayFiles(dir, errors.Join(openErr, stopErr))
}
