package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

type soakJob struct {
	batch
	fate   string
	traced bool
	code   int
	// isInterrupted means that a cancel or requeue finds it at work, and not a second after.
	isInterrupted bool
	// way is how it comes to run under gpuwrap: by the word, by the option on srun or sbatch, or by the site's default.
	way string
}

// launch gives further flags for sbatch, and the script's command up to the probe.
func (j soakJob) launch() (flags, command string) {
	mode := "usage"
	if j.traced {
		mode = "trace"
	}
	switch {
	case j.way == "srun":
		return "", "srun --gpuwrap=" + mode
	case j.way == "sbatch":
		return "--gpuwrap=" + mode, "srun"
	case j.traced:
		return "", "srun gpuwrap --profile=trace --"
	case j.way == "default":
		return "", "srun"
	}
	return "--gpuwrap=off", "srun gpuwrap --profile=off --"
}

// workload gives the probe's arguments.
func (j soakJob) workload() string {
	release, waits := map[string]string{"cancel": "never", "requeue": "restart$SLURM_RESTART_COUNT"}[j.fate]
	switch {
	case j.fate == "oom":
		return "ranges 5 hold 900"
	case !waits:
		return "ranges 5"
	case j.isInterrupted:
		return "ranges 5 say up await " + release
	}
	return "ranges 5 sleep 1000 say up idle " + release
}

// mayLose reports whether a trace of the job may be incomplete for this cause.
func (j soakJob) mayLose(trace report.Trace) bool {
	switch {
	case trace.Cause == nil:
		return false
	case j.fate == "oom":
		// Tracing gives way to a workload that is short of memory.
		return *trace.Cause == job.CauseMemoryLimit || *trace.Cause == job.CauseNsysDied
	}
	wasKilled := j.fate == "cancel" || j.fate == "requeue" && trace.Attempt == 0
	return wasKilled && j.isInterrupted && (*trace.Cause == job.CauseRecordsMissing || *trace.Cause == job.CauseUnflushed)
}

// shieldHooks calls the hooks as contrib/site does. Slurm drains a node whose own hook is killed, whatever that is.
func shieldHooks(root *user) {
	for _, hook := range []string{"prolog", "epilog"} {
		path := "/usr/libexec/gpuwrap/" + hook
		root.run(fmt.Sprintf(`printf '#!/bin/sh\n/usr/bin/gpuwrap hook %s 2>>/run/hooks.log || true\n' >%s.new; chmod 755 %[2]s.new; mv %[2]s.new %[2]s`, hook, path))
		root.t.Cleanup(func() { root.run("ln -sf ../../bin/gpuwrap " + path) })
	}
}

// killHooks kills some of this cluster's hooks and archivers, and counts them.
func killHooks(stop <-chan struct{}) map[string]int {
	random := rand.New(rand.NewPCG(2, 2))
	seen := map[int]bool{}
	killed := map[string]int{}
	cluster := proc.Host.Namespace(hosts["login"], "pid")
	for {
		select {
		case <-stop:
			return killed
		case <-time.After(4 * time.Millisecond):
		}
		for _, pid := range proc.Host.All() {
			if seen[pid] || proc.Host.Name(pid) != "gpuwrap" {
				continue
			}
			seen[pid] = true
			args := proc.Host.Arguments(pid)
			isOurHook := len(args) > 2 && args[1] == "hook" && proc.Host.Namespace(pid, "pid") == cluster
			if !isOurHook || random.IntN(8) != 0 {
				continue
			}
			// The pause spreads the kills over a hook's steps.
			time.Sleep(time.Duration(random.IntN(15)) * time.Millisecond)
			if proc.Host.Name(pid) == "gpuwrap" && syscall.Kill(pid, syscall.SIGKILL) == nil {
				killed[args[2]]++
			}
		}
	}
}

func (j soakJob) meetFate() {
	if j.fate == "cancel" || j.fate == "requeue" {
		Eventually(j.t, "job "+j.id+" to start", func() bool { return strings.Contains(j.output(), "up\n") })
	}
	switch j.fate {
	case "cancel":
		j.run("scancel " + j.id)
	case "requeue":
		j.run("scontrol requeue " + j.id)
	}
}

// checkRecords wants one sound line for each attempt. Only a killed hook excuses a missing one.
func checkRecords(root *user, attempts int, killed map[string]int) {
	t := root.t
	missing := attempts
	for _, node := range nodes {
		var r fleet.Report
		Must(t, json.Unmarshal([]byte(root.on(node).run("gpuwrap fleet --json /var/lib/gpuwrap/records/"+node)), &r))
		Equal(t, "damaged lines on "+node, r.Lines.Damaged, 0)
		Equal(t, "repeated lines on "+node, r.Lines.Repeated, 0)
		missing -= int(r.Lines.Counted)
	}
	t.Log(missing, "of", attempts, "attempts have no line")
	if excuses := killed["prolog"] + killed["epilog"] + killed["timer"]; missing < 0 || missing > excuses {
		t.Errorf("%d lines are missing, and %d hooks were killed", missing, excuses)
	}
}

func TestSoak(t *testing.T) {
	count, _ := strconv.Atoi(os.Getenv("GPUWRAP_TEST_SOAK"))
	if count == 0 {
		t.Skip("make soak runs this")
	}
	u := logIn(t).withPlugstack(pluginLine + " default=usage").withSimGPU()
	needCgroups(t)
	shieldHooks(u.as("root"))
	for _, node := range nodes {
		u.as("root").on(node).run("echo hostengine >>/run/nvml-stub")
	}
	timer := func() {
		for _, node := range nodes {
			u.as("root").on(node).start("gpuwrap hook timer").Finish()
		}
	}
	stop := make(chan struct{})
	kills := make(chan map[string]int)
	go func() { kills <- killHooks(stop) }()

	random := rand.New(rand.NewPCG(1, 1))
	fates := map[string]int{}
	var jobs []soakJob
	for len(jobs) < count {
		first := len(jobs)
		for range min(4, count-first) {
			j := soakJob{fate: []string{"exit", "exit", "exit", "cancel", "requeue", "oom"}[random.IntN(6)], traced: random.IntN(2) == 0, code: random.IntN(4)}
			j.isInterrupted = random.IntN(2) == 0
			j.code = cmp.Or(map[string]int{"cancel": 143, "oom": 137}[j.fate], j.code)
			j.way = []string{"word", "srun", "sbatch", "default"}[random.IntN(4)]
			flags, command := j.launch()
			flags += " --requeue --gres=gpu:1 --mem=600M " + []string{"", "--comment=gpuwrap:counters"}[random.IntN(2)]
			j.batch = u.sbatch(flags, fmt.Sprintf("touch restart1; trap : TERM; %s probe %s exit %d; echo status $?", command, j.workload(), j.code))
			jobs = append(jobs, j)
			fates[j.fate]++
		}
		for _, j := range jobs[first:] {
			j.meetFate()
		}
		Eventually(t, "the round to end", func() bool { return u.run("squeue --noheader --states=running,completing") == "" })
		timer()
	}
	Eventually(t, "the queue to empty", func() bool { return u.run("squeue --noheader") == "" })
	close(stop)
	killed := <-kills
	t.Log("fates:", fates, "killed:", killed)

	// A job that was killed with its Epilog, before any hook had seen it run, is given the benefit of the doubt for half an hour.
	Eventually(t, "the timer to clear the nodes", func() bool {
		timer()
		spools := len(Glob(dir, "n?/spool/gpuwrap/*"))
		pauses := len(Glob(dir, "n?/run/nvml-stub.paused"))
		reservations := len(ledgerOf(t, "n1").Reservations) + len(ledgerOf(t, "n2").Reservations)
		return spools+pauses+reservations == 0
	})
	checkRecords(u.as("root"), len(jobs)+fates["requeue"], killed)
	whole := 0
	explained := 0
	for _, j := range jobs {
		r := u.report(j.id)
		probes := slices.DeleteFunc(slices.Clone(r.Tasks), func(task report.Task) bool { return task.Step == "batch" })
		Equal(t, fmt.Sprintf("the end of job %s (%s, %s)", j.id, j.fate, j.way), *cmp.Or(probes[len(probes)-1].ExitCode, new(-1)), j.code)
		Equal(t, "job "+j.id+" has more GPUs than tries", len(r.GPUs) > len(probes), false)
		if j.fate == "exit" || j.fate == "requeue" {
			Contains(t, j.output(), fmt.Sprintf("status %d\n", j.code))
		}
		for _, trace := range r.Traces {
			if j.mayLose(trace) {
				explained++
				continue
			}
			whole++
			if trace.Cause != nil || trace.NVTXRanges < 5 || trace.Kernels < 5 {
				t.Errorf("job %s (%s): the traces are %s, one with %d ranges and %d kernels", j.id, j.fate, Verdicts(r), trace.NVTXRanges, trace.Kernels)
			}
		}
		Equal(t, "job "+j.id+" is traced", len(r.Traces) > 0, j.traced)
	}
	t.Log(len(jobs), "jobs,", whole, "whole traces,", explained, "that say what they lost")
}
