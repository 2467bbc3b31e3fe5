package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const (
	asks       = "SLURM_JOB_COMMENT=nightly run, gpuwrap:counters"
	doesNotAsk = "SLURM_JOB_COMMENT="
	secondGPU  = "gpu GPU-second 1 /dev/null Stub GPU"
)

func newDCGMNode(t *testing.T) node {
	n := newNode(t)
	n.withGPU(secondGPU, "hostengine")
	return n
}

func (n node) paused() bool { return len(Glob(n.path("nvml.paused"))) > 0 }

// dcgmiCalls lists them, as in "pause resume".
func (n node) dcgmiCalls() string {
	calls, _ := os.ReadFile(n.path("nvml.calls"))
	return strings.Join(strings.Fields(strings.ReplaceAll(string(calls), "profile --", "")), " ")
}

func (n node) status(flags string) (status upkeep.Status) {
	output := n.gpuwrap("status --json --config site.toml " + flags).Exits(0).Out.String()
	Must(n.t, json.Unmarshal([]byte(output), &status))
	return status
}

// holders lists the jobs in the ledger, as in "1+lease 2".
func (n node) holders() string {
	var jobs []string
	for _, holding := range n.status("").Jobs {
		name := holding.Job
		if holding.Lease != nil {
			name += "+lease"
		}
		jobs = append(jobs, name)
	}
	return strings.Join(jobs, " ")
}

// outliveLease moves the end of the first job's lease into the past.
func (n node) outliveLease() {
	l := n.ledger()
	l.Reservations[0].Lease.Until = time.Now().Add(-time.Minute)
	Must(n.t, safefile.WriteJSON(n.path("state/ledger.json"), l))
}

func TestTheLastHolderResumesDCGM(t *testing.T) {
	n := newDCGMNode(t)
	a := n.job(1, "0", asks)
	b := n.job(2, "1", asks)
	plain := n.job(3, "1", "SLURM_JOB_COMMENT=not-gpuwrap:counters")
	plain.hook("prolog")
	plain.hook("epilog")
	Equal(t, "calls for a job that did not ask", n.dcgmiCalls(), "")

	a.hook("prolog")
	b.hook("prolog")
	Contains(t, n.gpuwrap("status --config site.toml").Exits(0).Out.String(), "GPU-second", "until 20", "DCGM has been paused since")
	a.hook("epilog")
	a.hook("epilog")
	Equal(t, "paused while one lease is left", n.paused(), true)

	Must(t, os.Remove(n.path("nvml.paused"))) // the hostengine restarts
	WriteFile(t, n.path("state/ledger.json"), "\x00\x00")
	Contains(t, n.hook("timer"), "rebuilding the ledger")
	Equal(t, "paused after a restart and damage", n.paused(), true)
	Equal(t, "holders after a restart and damage", n.holders(), "2+lease")

	b.hook("epilog")
	b.hook("epilog")
	Equal(t, "paused", n.paused(), false)
	Equal(t, "resumes", strings.Count(n.dcgmiCalls(), "resume"), 1)
}

func TestThePauseIsSkippedWhereItIsUseless(t *testing.T) {
	for name, c := range map[string]struct{ scenario, setting, calls, holders string }{
		"every GPU has GPM": {"set gpm 1\n" + secondGPU + "\nset gpm 1\nhostengine", "", "", "7+lease"},
		"one GPU has none":  {"set gpm 1\n" + secondGPU + "\nhostengine", "", "pause resume", "7+lease"},
		"no hostengine":     {"", "", "pause", "7+lease"},
		"no module":         {"hostengine\ndcgmi 250", "", "pause", "7+lease"},
		"the lock is held":  {"hostengine\ndcgmi 219", "", "pause", "7"},
		"the site says no":  {"hostengine", "counter_lease = 'Never'", "", "7"},
	} {
		n := newNode(t).job(7, "0", asks)
		n.withGPU(c.scenario)
		n.configure(c.setting)
		n.hook("prolog")
		Equal(t, name+": holders", n.holders(), c.holders)
		n.hook("epilog")
		Equal(t, name+": calls", n.dcgmiCalls(), c.calls)
	}
}

func TestAFailedResumeIsRetried(t *testing.T) {
	n := newDCGMNode(t)
	n.configure("counter_lease = 'always'")
	n.hook("prolog")
	n.withGPU("hostengine", "dcgmi 219")
	Contains(t, n.hook("epilog"), "DCGM stays paused until a later try", "unrecoverable error")
	Equal(t, "a resume is due", n.status("").ResumeDue, true)
	n.withGPU("hostengine")
	Equal(t, "a resume is due", n.status("--reconcile").ResumeDue, false)
	Equal(t, "paused", n.paused(), false)
}

func TestALeaseEndsAtItsTimeLimit(t *testing.T) {
	n := newDCGMNode(t).job(7, "0", asks)
	n.hook("prolog")
	n.outliveLease()
	n.hook("timer")
	Equal(t, "holders", n.holders(), "7")
	Equal(t, "calls", n.dcgmiCalls(), "pause resume")
}

func TestHooksOutliveHungDcgmiAndNVML(t *testing.T) {
	t.Parallel()
	n := newNode(t).job(7, "0", asks)
	n.withGPU("hang", "hostengine", "dcgmi hang")
	logged := n.hook("prolog")
	Contains(t, logged, "gpuwrap-gpu: no answer", "dcgmi: no answer")
	Equal(t, "the hook ran out of time", strings.Contains(logged, "gave up"), false)
	manifest, err := spool.Announced(n.path("state"), "7")
	Must(t, err)
	Equal(t, "obstacle", manifest.Counters.Obstacle, job.PauseFailed)
	n.withGPU("hostengine")
	n.hook("epilog")
	Equal(t, "paused", n.paused(), false)
}

func TestAReassignedGPUEndsAnEntryUnlessItIsShared(t *testing.T) {
	for name, c := range map[string]struct {
		conf, holders string
		paused        bool
	}{
		"whole GPUs": {"", "2", false},
		"shards":     {"NodeName=n[1-2] Gres=gpu:2,shard:8", "1+lease 2", true},
	} {
		n := newDCGMNode(t)
		WriteFile(t, n.path("slurm.conf"), c.conf)
		n.job(1, "0", asks).hook("prolog")
		n.job(2, "0").hook("prolog")
		Equal(t, name+": holders", n.holders(), c.holders)
		Equal(t, name+": paused", n.paused(), c.paused)
	}
}

func TestRootCanReleaseAnEntry(t *testing.T) {
	n := newDCGMNode(t).job(7, "0", asks)
	n.hook("prolog")
	Contains(t, n.gpuwrap("status --config site.toml --release 8").Exits(1).Err.String(), "holds nothing")
	Equal(t, "jobs", len(n.status("--release 7").Jobs), 0)
	Equal(t, "paused", n.paused(), false)
}

func TestMappingAccountingAndForeignProcesses(t *testing.T) {
	n := newNode(t)
	n.configure(fmt.Sprintf("job_mapping_dir = %q", n.path("mapping")))
	scenario := strings.Replace(MixedNode, "set used 300", "set pid 1", 1)
	WriteFile(t, n.path("nvml"), scenario)
	slice := n.job(1, "4", "CUDA_VISIBLE_DEVICES=MIG-large", "SLURM_JOB_USER=a\nb")
	whole := n.job(2, "1")
	Contains(t, slice.hook("prolog"), "its GPUs are not empty: processes [1] hold 512 MiB")
	whole.hook("prolog")
	Equal(t, "the slice's jobs", Content(t, n.path("mapping/0.2")), "1\n")
	Equal(t, "the whole GPU's jobs", Content(t, n.path("mapping/2")), "2\n")
	Contains(t, slice.gpuwrap("-- sleep 0.2").Exits(0).Err.String(), "other processes (1) held 512 MiB")

	WriteFile(t, n.path("nvml"), strings.Replace(scenario, "joules 1000", "joules 1750", 1))
	Contains(t, slice.hook("epilog"), `"job":"1","user":"a\nb"`, `"gpus":["MIG-large"]`, `"energy_joules":750,"shared":true`)
	Contains(t, whole.hook("epilog"), `"gpus":["GPU-a6000-1"]`, `"energy_joules":null,"shared":false`)
	Equal(t, "the slice's jobs", Content(t, n.path("mapping/0.2")), "")
	Equal(t, "the whole GPU's jobs", Content(t, n.path("mapping/2")), "")
}

func TestCountersFollowTheLease(t *testing.T) {
	Need(t, anyNsys() != "", "nsys")
	jobs := 100 // each case has its own job id, as the tasks of one job elect one collector
	for name, c := range map[string]struct {
		scenario, comment, flags, refusal string
		// The counters are collected unless there is an obstacle.
		obstacle job.Obstacle
		requests int
	}{
		"a lease needs no flag": {scenario: "hostengine", comment: asks, requests: 1},
		"GPM needs no lease":    {scenario: "set gpm 1", comment: doesNotAsk, flags: "--profile=counters", requests: 1},
		"no lease":              {scenario: "hostengine", comment: doesNotAsk, flags: "--profile=counters", obstacle: job.NoLease},
		"another profiler": {
			scenario: "hostengine", comment: asks, refusal: "Already under profiling.", obstacle: job.OtherProfiler, requests: 1,
		},
	} {
		jobs++
		id := jobs
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t).job(id, "0", c.comment, "GPUWRAP_PROFILE=auto")
			n.withGPU(c.scenario)
			if c.refusal != "" {
				WriteFile(t, n.path("refusal"), c.refusal)
			}
			n.hook("prolog")
			nsys := WriteFile(t, n.path("nsys"), CountingNsys(anyNsys()))
			p := n.gpuwrap(c.flags+" --nsys", nsys, "--", "probe", "ranges", "3", "say", "ran")
			Equal(t, "output", p.Exits(0).Out.String(), "ran\n")
			r := n.report()
			use := r.Tasks[0].Counters
			Equal(t, "collected", use.Collected, c.obstacle == "")
			Equal(t, "collected by another task", use.ByOtherTask, false)
			Equal(t, "obstacle", use.Obstacle, c.obstacle)
			requests, _ := os.ReadFile(n.path("counters"))
			Equal(t, "requests", strings.Count(string(requests), "\n"), c.requests)
			if use.Collected {
				Equal(t, "their rate", Content(t, n.path("frequency")), "--gpu-metrics-frequency=1000\n")
			}
			Equal(t, "ranges", r.Totals.NVTXRanges, 3)
			if use.Obstacle != "" {
				what, cure := use.Obstacle.Explain()
				Contains(t, strings.Join(strings.Fields(n.gpuwrap("report").Exits(0).Out.String()), " "), what, cure)
			}
		})
	}
}
