package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const (
	asks      = "SLURM_JOB_COMMENT=nightly run, gpuwrap:counters"
	secondGPU = "gpu GPU-second 1 /dev/null Stub GPU"
)

func newDCGMNode(t *testing.T) node {
	n := newNode(t)
	n.withGPU(secondGPU, "hostengine")
	return n
}

func (n node) paused() bool { return len(Glob(n.path("nvml.paused"))) > 0 }

func (n node) dcgmiCalls() string {
	calls, _ := os.ReadFile(n.path("nvml.calls"))
	return strings.Join(strings.Fields(strings.ReplaceAll(string(calls), "profile --", "")), " ")
}

func (n node) status(flags string) (status upkeep.Status) {
	Must(n.t, json.Unmarshal([]byte(n.gpuwrap("status --json --config site.toml "+flags).Exits(0).Out.String()), &status))
	return status
}

func (n node) holders() string {
	var jobs []string
	for _, holding := range n.status("").Jobs {
		if jobs = append(jobs, holding.Job); holding.Lease != nil {
			jobs[len(jobs)-1] += "+lease"
		}
	}
	return strings.Join(jobs, " ")
}

func TestTheLastHolderResumesDCGM(t *testing.T) {
	n := newDCGMNode(t)
	a, b, plain := n.job(1, "0", asks), n.job(2, "1", asks), n.job(3, "1", "SLURM_JOB_COMMENT=not-gpuwrap:counters")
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
	Equal(t, "after a restart and damage", fmt.Sprint(n.paused(), " ", n.holders()), "true 2+lease")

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
	n.configure("lease_limit = '1s'")
	n.hook("prolog")
	Eventually(t, "the timer to resume DCGM", func() bool { n.hook("timer"); return !n.paused() })
	Equal(t, "holders", n.holders(), "7")
	Contains(t, n.dcgmiCalls(), "pause resume")
}

func TestHooksOutliveHungDcgmiAndNVML(t *testing.T) {
	t.Parallel()
	n := newNode(t).job(7, "0", asks)
	n.withGPU("hang", "hostengine", "dcgmi hang")
	said := n.hook("prolog")
	Contains(t, said, "gpuwrap-gpu: no answer", "dcgmi: no answer")
	Equal(t, "the hook ran out of time", strings.Contains(said, "gave up"), false)
	manifest, err := spool.Announced(n.path("state"), "7")
	Must(t, err)
	Equal(t, "obstacle", manifest.Counters.Obstacle, job.PauseFailed)
	n.withGPU("hostengine")
	n.hook("epilog")
	Equal(t, "paused", n.paused(), false)
}

func TestAReassignedGPUEndsAnEntryUnlessItIsShared(t *testing.T) {
	for conf, want := range map[string]string{"": "false 2", "NodeName=n[1-2] Gres=gpu:2,shard:8": "true 1+lease 2"} {
		n := newDCGMNode(t)
		WriteFile(t, n.path("slurm.conf"), conf)
		n.job(1, "0", asks).hook("prolog")
		n.job(2, "0").hook("prolog")
		Equal(t, "with "+conf, fmt.Sprint(n.paused(), " ", n.holders()), want)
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
	slice, whole := n.job(1, "4", "CUDA_VISIBLE_DEVICES=MIG-large", "SLURM_JOB_USER=a\nb"), n.job(2, "1")
	Contains(t, slice.hook("prolog"), "its GPUs are not empty: processes [1] hold 512 MiB")
	whole.hook("prolog")
	Equal(t, "mapping", Content(t, n.path("mapping/0.2"))+Content(t, n.path("mapping/2")), "1\n2\n")
	Contains(t, slice.gpuwrap("-- sleep 0.2").Exits(0).Err.String(), "other processes (1) held 512 MiB")

	WriteFile(t, n.path("nvml"), strings.Replace(scenario, "joules 1000", "joules 1750", 1))
	Contains(t, slice.hook("epilog"), `"job":"1","user":"a\nb"`, `"gpus":["MIG-large"]`, `"energy_joules":750,"shared":true`)
	Contains(t, whole.hook("epilog"), `"gpus":["GPU-a6000-1"]`, `"energy_joules":null,"shared":false`)
	Equal(t, "mapping", Content(t, n.path("mapping/0.2"))+Content(t, n.path("mapping/2")), "")
}

func TestCountersFollowTheLease(t *testing.T) {
	Need(t, anyNsys() != "", "nsys")
	jobs := 100 // tasks of one job would elect one collector
	for name, c := range map[string]struct {
		scenario, comment, flags, refusal, want string
		requests                                int
	}{
		"a lease needs no flag": {"hostengine", asks, "", "", "{true false }", 1},
		"GPM needs no lease":    {"set gpm 1", "A=", "--profile=counters", "", "{true false }", 1},
		"no lease":              {"hostengine", "A=", "--profile=counters", "", "{false false no-lease}", 0},
		"another profiler":      {"hostengine", asks, "", "Already under profiling.", "{false false other-profiler}", 1},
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
			p := n.gpuwrap(c.flags+" --nsys", WriteFile(t, n.path("nsys"), CountingNsys(anyNsys())), "--", "probe", "ranges", "3", "say", "ran")
			Equal(t, "output", p.Exits(0).Out.String(), "ran\n")
			r := n.report()
			use := r.Tasks[0].Counters
			Equal(t, "counters", fmt.Sprintf("{%v %v %v}", use.Collected, use.ByOtherTask, use.Obstacle), c.want)
			requests, _ := os.ReadFile(n.path("counters"))
			Equal(t, "requests", strings.Count(string(requests), "\n"), c.requests)
			if use.Collected {
				Equal(t, "their rate", Content(t, n.path("frequency")), "--gpu-metrics-frequency=1000\n")
			}
			Equal(t, "ranges", r.Totals.NVTXRanges, 3)
			if what, cure := use.Obstacle.Explain(); use.Obstacle != "" {
				Contains(t, strings.Join(strings.Fields(n.gpuwrap("report").Exits(0).Out.String()), " "), what, cure)
			}
		})
	}
}
