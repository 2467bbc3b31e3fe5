package wrapper

import (
	"cmp"
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWhoIsTraced(t *testing.T) {
	for name, c := range map[string]struct {
		profile config.Profile
		tasks   []int
		task    slurm.Task
		program string
		noGPU   bool
		// want is part of the reason not to trace.
		want string
	}{
		"a GPU task":        {},
		"switched off":      {profile: config.ProfileOff, want: "--profile=off"},
		"no GPU":            {noGPU: true, want: "no GPU"},
		"no GPU, but asked": {noGPU: true, profile: config.ProfileTrace},
		"requeued":          {task: slurm.Task{Job: slurm.Job{Attempt: 1}}, want: "first attempt"},
		"fourth node":       {task: slurm.Task{Job: slurm.Job{NodeIndex: 3}}},
		"fifth node":        {task: slurm.Task{Job: slurm.Job{NodeIndex: 4}}, want: "first four nodes"},
		"fifth node, named": {task: slurm.Task{Job: slurm.Job{NodeIndex: 4}}, tasks: []int{0}},
		"fifth in an array": {task: slurm.Task{ArrayPosition: 4}, want: "first four tasks"},
		"not named":         {tasks: []int{1}, want: "--tasks"},
		"srun":              {program: "/usr/bin/srun", want: "runs srun"},
		"another profiler":  {program: "ncu", want: "another profiler"},
	} {
		s := situation{settings: config.Default(), task: c.task, gpus: 1, command: command{argv: []string{cmp.Or(c.program, "python")}}}
		s.settings.Profile = cmp.Or(c.profile, config.ProfileAuto)
		s.settings.Tasks = c.tasks
		if c.noGPU {
			s.gpus = 0
		}
		reason, _ := s.untraced()
		Equal(t, name+": traced", reason == "", c.want == "")
		Contains(t, reason, c.want)
	}
}

func TestCommandsAreSearchedForAsByExecvp(t *testing.T) {
	const script = "#!/bin/sh\n"
	t.Chdir(Tree(t, map[string]string{"a/tool": "text", "b/tool": script, "a/notes": "text", "a/dir/file": "", "local": script}))
	for name, c := range map[string]struct {
		command       string
		likeSrun      bool
		path, failure string
	}{
		"past a file that is not executable": {command: "tool", path: "b/tool"},
		"only such a file":                   {command: "notes", failure: "permission denied"},
		"a directory on the path":            {command: "dir", failure: "command not found"},
		"a directory by its path":            {command: "a/dir", failure: "is a directory"},
		"in the working directory":           {command: "local", failure: "command not found"},
		"there, under srun":                  {command: "local", likeSrun: true, path: "./local"},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := findCommand([]string{c.command}, "a:b", c.likeSrun)
			if c.failure != "" {
				Fails(t, err, c.failure)
				return
			}
			Must(t, err)
			Equal(t, "path", found.path, c.path)
		})
	}
}

func TestAProgramIsNamedWithItsScriptAlone(t *testing.T) {
	script := WriteFile(t, filepath.Join(t.TempDir(), "train.py"), "")
	Equal(t, "with a script", command{argv: []string{"/bin/python", "-u", script, "secret"}}.program(), "python train.py")
	Equal(t, "with a word like one", command{argv: []string{"python", "secret.py"}}.program(), "python")
}

func TestInteractiveShells(t *testing.T) {
	for line, want := range map[string]bool{
		"bash":                   true,
		"/bin/zsh -l":            true,
		"bash --rcfile rc -o vi": true,
		"bash job.sh":            false,
		"bash -lc ls":            false,
		"python":                 false,
	} {
		Equal(t, line, command{argv: strings.Fields(line)}.isInteractiveShell(true), want)
	}
	Equal(t, "bash on a pipe", command{argv: []string{"bash"}}.isInteractiveShell(false), false)
}

func TestRefusedCountersAreTracedToTheirCause(t *testing.T) {
	const busy = "Illegal --gpu-metrics-devices argument: 0.\nAlready under profiling."
	exporter := func(arguments, environment string) map[string]string {
		return map[string]string{"5/comm": "dcgm-exporter\n", "5/cmdline": arguments, "5/environ": environment, "6/comm": "nv-hostengine\n"}
	}
	for name, c := range map[string]struct {
		said  string
		site  *job.Counters
		procs map[string]string
		want  job.Obstacle
	}{
		"an exporter with its own engine": {busy, nil, exporter("dcgm-exporter\x00-f\x00x.csv", ""), job.EmbeddedExporter},
		"a remote engine, by flag":        {busy, nil, exporter("dcgm-exporter\x00-r\x00localhost:5555", ""), job.NoLease},
		"a remote engine, by variable":    {busy, nil, exporter("dcgm-exporter", "DCGM_REMOTE_HOSTENGINE_INFO=localhost"), job.NoLease},
		"no DCGM":                         {busy, nil, nil, job.OtherProfiler},
		"the Prolog saw no obstacle":      {busy, &job.Counters{}, exporter("dcgm-exporter", ""), job.OtherProfiler},
		"the Prolog saw one":              {busy, &job.Counters{Obstacle: job.EmbeddedExporter}, nil, job.EmbeddedExporter},
		"no privilege":                    {"GPU 0: Insufficient privilege, see ERR_NVGPUCTRPERM", nil, nil, job.NoPermission},
		"anything else":                   {"Unsupported architecture", nil, nil, job.Unsupported},
	} {
		Equal(t, name, whyRefused(c.said, c.site, proc.FS(Tree(t, c.procs))), c.want)
	}
}

// taskWithGPUs is a task of this job under --profile=counters.
func taskWithGPUs(jobID string, site *job.Counters, uuids ...string) *wrapping {
	w := &wrapping{settings: config.Default(), site: site, record: &record{}}
	w.settings.Profile = config.ProfileCounters
	w.task.ID = jobID
	for _, uuid := range uuids {
		w.record.run.Limits.GPUs = append(w.record.run.Limits.GPUs, job.GPU{UUID: uuid})
	}
	return w
}

func TestTheCountersAreAskedForOnlyUnderAValidLease(t *testing.T) {
	for name, c := range map[string]struct {
		site *job.Counters
		want job.CounterUse
	}{
		"no hooks":       {nil, job.CounterUse{Collected: true}},
		"a lease":        {&job.Counters{NeedsPause: true, LeaseUntil: time.Now().Add(time.Hour)}, job.CounterUse{Collected: true}},
		"an old lease":   {&job.Counters{NeedsPause: true, LeaseUntil: time.Now().Add(-time.Hour)}, job.CounterUse{Obstacle: job.LeaseExpired}},
		"no lease given": {&job.Counters{Obstacle: job.NoLease}, job.CounterUse{Obstacle: job.NoLease}},
	} {
		Equal(t, name, *taskWithGPUs(rand.Text(), c.site, "GPU-a").planCounters(), c.want)
	}
}

func TestATaskCollectsForAllOfItsGPUsOrNone(t *testing.T) {
	id := rand.Text()
	Equal(t, "the first task collects", taskWithGPUs(id, nil, "GPU-b").planCounters().Collected, true)
	Equal(t, "one that shares a GPU leaves it to that", taskWithGPUs(id, nil, "GPU-a", "GPU-b").planCounters().ByOtherTask, true)
	Eventually(t, "its other GPU to be free", func() bool { return taskWithGPUs(id, nil, "GPU-a").planCounters().Collected })
}
