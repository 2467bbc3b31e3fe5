package limits

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/config"
)

const (
	// shareVar describes the share to the files of wrapper/python.
	shareVar = "GPUWRAP_SHARE"
	// FailuresVar names the socket to which those files tell how a Python has failed.
	FailuresVar = "GPUWRAP_FAILURES"
	pathVar     = "PYTHONPATH"
	// sitecustomizeRuntime is what "gpuwrap env" lists these variables for.
	sitecustomizeRuntime = "sitecustomize"
)

// addSitecustomize puts gpuwrap's sitecustomize on PYTHONPATH, to adjust those of the runtimes that are not turned off.
func (p *EnvPlan) addSitecustomize(t Task, runtimes ...string) error {
	adjusted := slices.DeleteFunc(runtimes, func(runtime string) bool { return slices.Contains(p.off, runtime) })
	if len(adjusted) == 0 {
		return nil
	}
	file, err := install.Find(install.Sitecustomize)
	if err != nil {
		return err
	}
	// For this runtime, sitecustomize hides OMP_NUM_THREADS from launchers. A value of the user's must stay in view.
	isOurThreadCount := func(v Variable) bool { return v.Runtime == config.RuntimeThreads && !v.Kept }
	if !slices.ContainsFunc(p.Variables, isOurThreadCount) {
		adjusted = slices.DeleteFunc(adjusted, func(runtime string) bool { return runtime == config.RuntimeThreads })
	}
	p.Env = p.Env.Without(shareVar)
	p.set(sitecustomizeRuntime, shareVar, t.describeShare(adjusted))
	p.putOnPath(filepath.Dir(file))
	return nil
}

// addFailures has sitecustomize send its notes to a socket. Where it is not installed, only exit statuses are known.
func (p *EnvPlan) addFailures(socket string) {
	if p.SitecustomizeDir() == "" {
		file, err := install.Find(install.Sitecustomize)
		if err != nil {
			return
		}
		p.putOnPath(filepath.Dir(file))
	}
	p.Env = p.Env.Without(FailuresVar)
	p.set(sitecustomizeRuntime, FailuresVar, socket)
}

// putOnPath puts a directory first on PYTHONPATH.
func (p *EnvPlan) putOnPath(path string) {
	// A script that extends an empty PYTHONPATH gets an empty entry, which Python takes for the working directory. It may count on that.
	if own := p.Env.Get(pathVar); own != "" || p.extendsPath {
		path += ":" + own
	}
	p.Env = p.Env.Without(pathVar)
	p.set(sitecustomizeRuntime, pathVar, path)
}

// describeShare gives the value of shareVar. The affinity and the task's number
// on its node let a process find the task's CPUs after its parent has pinned it.
func (t Task) describeShare(adjusted []string) string {
	return fmt.Sprintf("affinity=%s node_tasks=%d local_task=%d cpus=%d memory=%d ray_memory=%d gpus=%d adjust=%s",
		t.Kernel.Affinity, t.Who.NodeTasks, t.Who.LocalTask, t.Share.CPUs.Value, t.Share.Memory.Value,
		t.RayMemory().Total, max(t.GPUs, 0), strings.Join(adjusted, ","))
}

// SitecustomizeDir is the directory that the plan puts on PYTHONPATH, or "".
func (p EnvPlan) SitecustomizeDir() string {
	if at := slices.IndexFunc(p.Variables, func(v Variable) bool { return v.Name == pathVar }); at >= 0 {
		return firstEntry(p.Variables[at].Value)
	}
	return ""
}

func firstEntry(path string) string {
	first, _, _ := strings.Cut(path, ":")
	return first
}
