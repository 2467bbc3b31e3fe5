package main

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWrongCommandLinesAreRefused(t *testing.T) {
	for _, c := range []struct{ line, want string }{
		{"--profle=off -- true", "unknown flag --profle; did you mean --profile?"},
		{"--output -- true", "--output needs a value"},
		{"--quiet stray -- true", `"stray" before --`},
		{"python train.py", "gpuwrap -- python train.py"},
		{"reprot 12", "did you mean report?"},
		{"", "no command to run"},
		{"report 12 --jsno", "did you mean --json?"},
		{"report --zzzzzz", `"gpuwrap report --help" lists the flags`},
		{"report 12 --html", "--html needs a value"},
		{"diff 12", "gpuwrap diff A B"},
		{"capture 12.x", "one job id"},
		{"capture 12 --duration soon", "--duration"},
		{"ls /tmp", "gpuwrap -- ls /tmp"},
		{"env python", "gpuwrap -- env python"},
		{"env --json --eval", "choose one"},
		{"prune --to lots", "--to:"},
		{"prune --older-than never", "--older-than:"},
		{"timeline -o out --max-size 200", "--max-size must be at least"},
		{"timeline -o out --from 2s --to 1s", "--from is later than --to"},
		{"timeline -o out --ranks 3-1", "--ranks:"},
		{"timeline -o out --kinds sheep", "--kinds:"},
	} {
		t.Run(c.line, func(t *testing.T) {
			result := newHome(t).run(strings.Fields(c.line)...).exits(exitRefused)
			Contains(t, result.stderr, c.want)
			Equal(t, "stdout", result.stdout, "")
		})
	}
}

func TestAWrongSettingStopsEveryCommand(t *testing.T) {
	h := newHome(t)
	t.Setenv("GPUWRAP_TRACE_QUOTA", "lots")
	for _, line := range []string{"ls", "env", "report", "summarize", "prune", "keep", "timeline -o out"} {
		Contains(t, h.run(strings.Fields(line)...).exits(exitRefused).stderr, "GPUWRAP_TRACE_QUOTA")
	}
}

func TestOnlyTheFirstTaskSaysThatTheSiteLoweredASetting(t *testing.T) {
	h := newHome(t)
	WriteFile(t, siteFile, `max_trace_quota = "1G"`)
	t.Setenv("GPUWRAP_TRACE_QUOTA", "5G")
	Contains(t, h.run("ls", "--json").exits(0).stderr, "trace_quota")
	t.Setenv("SLURM_PROCID", "1")
	Equal(t, "another task's warnings", h.run("ls", "--json").exits(0).stderr, "")
}

func TestFlagsMayFollowArguments(t *testing.T) {
	for _, c := range []struct{ name, line, want string }{
		{"a switch", "report 12 --json", "report --json -- 12"},
		{"a flag and its value", "report 12 --html page 13", "report --html page -- 12 13"},
		{"a value after =", "report 12 --html=page 13", "report --html=page -- 12 13"},
		{"a short flag", "timeline 12 -o out", "timeline -o out -- 12"},
		{"nothing after --", "report 12 -- --json", "report -- 12 --json"},
		{"a lone dash", "report -", "report -- -"},
		{"a command with subcommands", "hook prolog --config x", "hook prolog --config x"},
	} {
		args := strings.Fields("gpuwrap " + c.line)
		Equal(t, c.name, strings.Join(flagsFirst(args, newApp().Command(args[1]))[1:], " "), c.want)
	}
}

func TestEnvShowsOnePlanInEachForm(t *testing.T) {
	h := newHome(t)
	for name, value := range map[string]string{
		"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0", "SLURM_CPUS_PER_TASK": "1",
		"SLURM_GPUS_ON_NODE": "2", "SLURM_STEP_GPUS": "0,1", "CUDA_VISIBLE_DEVICES": "0,1",
	} {
		t.Setenv(name, value)
	}
	var listing struct {
		Schema     int
		CPUs, GPUs struct{ Value int }
	}
	Must(t, json.Unmarshal([]byte(h.run("env", "--json").exits(0).stdout), &listing))
	Equal(t, "the schema", listing.Schema, 1)
	Equal(t, "CPUs", listing.CPUs.Value, 1)
	Equal(t, "GPUs", listing.GPUs.Value, 2)
	Contains(t, h.run("env").exits(0).stdout, "LIMIT", "CPUs", "memory", "GPUs")
	Equal(t, "the script under --no-adjust", h.run("env", "--eval", "--no-adjust=all").exits(0).stdout, "")
}

func TestExportsAreQuotedForTheShell(t *testing.T) {
	var script strings.Builder
	Must(t, writeExports(&script, []string{"SAME=1", "GONE=1"}, []string{"SAME=1", "NEW=a b"}))
	Equal(t, "the script", script.String(), "unset GONE\nexport NEW='a b'\n")
}

func TestAFailureIsNotBlamedOnTheOutput(t *testing.T) {
	h := newHome(t)
	Equal(t, "what doctor adds to its problems", h.run("doctor", InCheckout("test/formats/1/archive")).exits(1).stderr, "")
	site := WriteFile(t, h.path("site.toml"), "state_dir = '"+h.path("state")+"'\nspool_dir = '"+h.path("spool")+"'")
	refusal := h.run("status", "--config", site, "--release", "99").exits(1).stderr
	Equal(t, "status blames the output", strings.Contains(refusal, "writing the output"), false)
}
