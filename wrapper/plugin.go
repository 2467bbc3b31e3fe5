package wrapper

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// plainMode is --gpuwrap without a value. The plugin's other modes are child.SilentMode and the names of profiles.
const plainMode = "on"

// onlyUsage is why a task in child.SilentMode is not traced.
const onlyUsage = "only usage was recorded; submit with --gpuwrap for a trace"

// leastMemory is the limit for each task below which gpuwrap itself might be what runs it out of memory.
const leastMemory = 32 * units.MiB

// pluginCall is a task that Slurm's plugin has put gpuwrap in front of.
type pluginCall struct {
	child.PluginCall
	siteFile string
}

// RunForPlugin is Run for a task that Slurm's plugin has started. Where gpuwrap has nothing
// to do, the command takes the process's place, and this does not return.
func RunForPlugin(call child.PluginCall, siteFile string) (syscall.WaitStatus, error) {
	plugin := &pluginCall{PluginCall: call, siteFile: siteFile}
	switch {
	case filepath.Base(call.Argv[0]) == "gpuwrap":
		call.Become(plugin.envOfWrapperWord())
	case executable(call.Argv[0]) != nil, !plugin.isWanted() && !plugin.isWelcome():
		call.Become(os.Environ())
	}
	return run(call.Argv, plugin.loadSettings, plugin)
}

// WithoutWrapper returns env without all that a wrapper above the process has put in it.
func WithoutWrapper(env environ.List) environ.List {
	return limits.Unadjusted(nsys.RemoveInjection(env))
}

// isSilent means that the task must be unable to tell that gpuwrap is there. p is nil under the wrapper word.
func (p *pluginCall) isSilent() bool { return p != nil && p.Mode == child.SilentMode }

// isWanted means that the user has asked for what the wrapper word does. Only then may anything stop the job.
func (p *pluginCall) isWanted() bool { return p.IsAsked && !p.isSilent() }

// mustLeadItsGroup looks for the two usual signs that a command counts on leading its process group, as Slurm's
// tasks do. Wrapped, it cannot: Slurm signals that group by the id of the process that it has started.
func (p *pluginCall) mustLeadItsGroup() bool {
	task := command{path: p.Argv[0], argv: p.Argv}
	return task.isOneOf("setsid") || killsOwnGroup(task.shellText())
}

// isWelcome reports whether the site serves the task's partition, and the task has memory to spare and would run the same.
func (p *pluginCall) isWelcome() bool {
	task, _ := slurm.Env(os.Getenv).ReadTask()
	kernel, _ := limits.ReadKernel("/") // a limit that cannot be read is taken to be wide
	isCramped := kernel.MemoryBytes != nil && *kernel.MemoryBytes < int64(task.NodeTasks)*leastMemory
	return !isCramped && !p.mustLeadItsGroup() && config.ForSite(p.siteFile).Serves(task.Partition)
}

// envOfWrapperWord hands the option's value to a command that is gpuwrap itself, whose own flags override it.
func (p *pluginCall) envOfWrapperWord() environ.List {
	env := environ.List(os.Environ())
	if p.isWanted() && p.Mode != plainMode {
		return env.With("GPUWRAP_PROFILE=" + p.Mode)
	}
	return env
}

func (p *pluginCall) loadSettings() (config.Config, error) {
	warn := func(err error) { Warn("ignoring a site setting: %v", err) }
	if !p.isWanted() {
		return p.harmless(config.ForUserLeniently(p.siteFile, os.Getenv)), nil
	}
	settings, err := config.ForUser(p.siteFile, os.Getenv, warn)
	if p.Mode != plainMode {
		settings.Profile = config.Profile(p.Mode)
	}
	for _, line := range settings.ApplyCeilings() {
		// Every task would say the same.
		if task, _ := slurm.Env(os.Getenv).Number("SLURM_PROCID"); task == 0 {
			Warn("%s", line)
		}
	}
	return settings, err
}

// harmless takes out the settings that would refuse, change or end the command. The user meant those for the wrapper word.
func (p *pluginCall) harmless(settings config.Config) config.Config {
	settings.OnHang = config.OnHangReport
	settings.Ray = false
	settings.RayEvents = false
	settings.TorchDistributed = false
	if checkSettings(settings) != nil {
		settings.Range = ""
		settings.NsysArgs = nil
	}
	switch {
	case p.isSilent():
		settings.Profile = config.ProfileOff
		settings.Quiet = true
	case settings.Profile == config.ProfileAuto:
		// Any other profile is the user's or the site's own choice.
		settings.Profile = config.Profile(p.Mode)
	}
	settings.ApplyCeilings()
	return settings
}

// describe returns what a run's record says of the plugin.
func (p *pluginCall) describe() *job.Plugin {
	if p == nil {
		return nil
	}
	return &job.Plugin{Mode: p.Mode, Asked: p.IsAsked}
}

// cannotRun explains a command that cannot run. Under the plugin it ends the process, as Slurm would have.
func (w *wrapping) cannotRun(err error) syscall.WaitStatus {
	if cause, isErrno := errors.AsType[syscall.Errno](err); isErrno && w.plugin != nil {
		w.plugin.Fail(cause)
	}
	return cannotRun(w.argv[0], err)
}

// programName is what the run is called in reports. Slurm gives every batch script the same name.
func (w *wrapping) programName() string {
	if w.isBatchScript() {
		return "batch script"
	}
	return w.command.program()
}

func (w *wrapping) isBatchScript() bool { return w.plugin != nil && w.task.Step == slurm.StepBatch }
