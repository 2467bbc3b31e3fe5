package wrapper

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWhoIsTraced(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*situation)
		want   string
	}{
		"a GPU task":        {func(*situation) {}, ""},
		"no GPU":            {func(s *situation) { s.gpus = 0 }, "no GPU"},
		"no GPU, but asked": {func(s *situation) { s.gpus, s.settings.Profile = 0, config.ProfileTrace }, ""},
		"requeued":          {func(s *situation) { s.task.Attempt = 1 }, "first attempt"},
		"fourth node":       {func(s *situation) { s.task.NodeIndex = 3 }, ""},
		"fifth node":        {func(s *situation) { s.task.NodeIndex = 4 }, "first four nodes"},
		"fifth node, named": {func(s *situation) { s.task.NodeIndex, s.settings.Tasks = 4, []int{0} }, ""},
		"fifth in an array": {func(s *situation) { s.task.ArrayPosition = 4 }, "first four tasks"},
		"not named":         {func(s *situation) { s.settings.Tasks = []int{1} }, "--tasks"},
		"srun":              {func(s *situation) { s.command.argv[0] = "/usr/bin/srun" }, "runs srun"},
	} {
		s := situation{settings: config.Default(), task: slurm.Task{}, gpus: 1, command: command{argv: []string{"python"}}}
		c.change(&s)
		if reason, _ := s.untraced(); (reason == "") != (c.want == "") || !strings.Contains(reason, c.want) {
			t.Errorf("%s: the reason is %q, want %q", name, reason, c.want)
		}
	}
}

func TestInteractiveShells(t *testing.T) {
	for line, want := range map[string]bool{
		"bash": true, "/bin/zsh -l": true, "bash --rcfile rc -o vi": true, "bash job.sh": false, "bash -lc ls": false, "python": false,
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
	for _, c := range []struct {
		said  string
		site  *job.Counters
		procs map[string]string
		want  job.Obstacle
	}{
		{busy, nil, exporter("dcgm-exporter\x00-f\x00x.csv", ""), job.EmbeddedExporter},
		{busy, nil, exporter("dcgm-exporter\x00-r\x00localhost:5555", ""), job.NoLease},
		{busy, nil, exporter("dcgm-exporter", "DCGM_REMOTE_HOSTENGINE_INFO=localhost"), job.NoLease},
		{busy, nil, nil, job.OtherProfiler},
		{busy, &job.Counters{}, exporter("dcgm-exporter", ""), job.OtherProfiler},
		{busy, &job.Counters{Obstacle: job.EmbeddedExporter}, nil, job.EmbeddedExporter},
		{"GPU 0: Insufficient privilege, see ERR_NVGPUCTRPERM", nil, nil, job.NoPermission},
		{"Unsupported architecture", nil, nil, job.Unsupported},
	} {
		Equal(t, fmt.Sprint(c), whyRefused(c.said, c.site, proc.FS(Tree(t, c.procs))), c.want)
	}
}
