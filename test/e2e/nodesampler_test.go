package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// newSampledNode is a node whose hooks start the sampler.
func newSampledNode(t *testing.T, scenario ...string) node {
	n := newNode(t)
	n.withGPU(scenario...)
	n.configureOnly("")
	t.Cleanup(func() {
		_ = os.Remove(n.path("state/ledger.json"))
		if n.sampler().Condition() != tally.Resting {
			n.signalSampler(syscall.SIGKILL)
		}
		Eventually(t, "the sampler to end", func() bool { return !n.samplerLives() })
	})
	return n
}

func (n node) sampler() tally.Dir { return tally.In(n.path("state")) }

func (n node) samplerLives() bool {
	condition := n.sampler().Condition()
	return condition == tally.Running || condition == tally.Hung
}

func (n node) signalSampler(signal syscall.Signal) (pid int) {
	holder := n.sampler().Holder()
	if alive, _ := proc.Host.Alive(holder); alive {
		_ = syscall.Kill(holder.PID, signal)
	}
	return holder.PID
}

// sampledSeconds is for how long the memory of a job's GPU has been sampled.
func (n node) sampledSeconds(jobID, uuid string) float64 {
	for _, j := range n.sampler().Read().Jobs {
		if j.Job == jobID {
			return j.GPU(uuid).Memory.Seconds
		}
	}
	return 0
}

// awaitSamples waits for at least one more.
func (n node) awaitSamples(jobID, uuid string) {
	n.t.Helper()
	before := n.sampledSeconds(jobID, uuid)
	Eventually(n.t, "samples of job "+jobID, func() bool { return n.sampledSeconds(jobID, uuid) > before })
}

// endJob runs the Epilog, and returns the line that it has logged.
func (n node) endJob() (line records.Line) {
	n.t.Helper()
	Must(n.t, json.Unmarshal([]byte(n.hook("epilog")), &line))
	return line
}

func TestOneSamplerMeasuresEveryJobOfTheNode(t *testing.T) {
	t.Parallel()
	n := newSampledNode(t, "set load 80", "set used 1024", "set reasons 32", secondGPU, "set load 0")
	busy := n.job(1, "0", "SLURM_JOB_PARTITION=gpu", "SLURM_JOB_ACCOUNT=physics")
	idle := n.job(2, "1")
	busy.hook("prolog")
	n.awaitSamples("1", "GPU-stub")
	first := n.sampler().Holder()
	idle.hook("prolog")
	n.awaitSamples("2", "GPU-second")
	Equal(t, "the sampler", n.sampler().Holder(), first)

	line := busy.endJob()
	use := line.GPUUsage[0]
	Equal(t, "partition, account and model", fmt.Sprint(line.Partition, " ", line.Account, " ", use.Model), "gpu physics Stub GPU")
	Equal(t, "mean, peak and idle", fmt.Sprint(*use.MeanLoad, *use.PeakLoad, *use.IdleSeconds), "80 80 0")
	Equal(t, "seconds of heat", use.Faults.ThermalThrottleSeconds, use.MeasuredSeconds)
	Contains(t, line.Unknown, "none of the job's steps")
	use = idle.endJob().GPUUsage[0]
	Equal(t, "the other's idle seconds", *use.IdleSeconds, use.MeasuredSeconds)
	Equal(t, "filed lines", strings.Count(Content(t, Glob(n.home, "records/n1/*.jsonl")[0]), "job-end"), 2)
	Eventually(t, "the sampler to end", func() bool { return !proc.Host.IsRunning(first.PID) })
	Equal(t, "its condition", n.sampler().Condition(), tally.Resting)
}

func TestMIGSlicesAreLabelledAndUnknownStaysUnknown(t *testing.T) {
	t.Parallel()
	n := newSampledNode(t, "set gpm 1", "mig MIG-hopper 1 3 40192", "set sm 45", secondGPU, "mig MIG-ampere 1 3 40192").job(7, "0,1")
	n.hook("prolog")
	// A slice's first sample only starts the measuring of its activity.
	n.awaitSamples("7", "MIG-hopper")
	n.awaitSamples("7", "MIG-hopper")
	uses := n.endJob().GPUUsage
	Equal(t, "the slice with GPM", fmt.Sprint(uses[0].MIG, " ", uses[0].Model, " ", *uses[0].MeanLoad), "3g.40gb Stub GPU 45")
	Equal(t, "the other's load", uses[1].MeanLoad, nil)
	Contains(t, uses[1].Unknown, "no load for a MIG slice")
}

func TestASamplerThatIsKilledOrHangsCostsOnlyItsSamples(t *testing.T) {
	t.Parallel()
	n := newSampledNode(t, "load 50")
	n.hook("prolog")
	n.awaitSamples("7", "GPU-stub")
	n.signalSampler(syscall.SIGKILL)
	Eventually(t, "its death to show", func() bool { return n.sampler().Condition() == tally.Died })
	n.hook("timer")
	n.awaitSamples("7", "GPU-stub")

	stopped := n.signalSampler(syscall.SIGSTOP)
	Eventually(t, "it to stop", func() bool {
		stat, _ := proc.Host.Stat(stopped)
		return stat.State == 'T'
	})
	other := n.job(8, "")
	Equal(t, "the log of another job's hooks", other.hook("prolog")+other.hook("epilog"), "")
	Must(t, os.Chtimes(n.path("state/sampler/lock"), time.Time{}, time.Now().Add(-2*tally.HungAfter)))
	n.hook("timer")
	n.awaitSamples("7", "GPU-stub")
	Equal(t, "the hung one is left", proc.Host.IsRunning(stopped), false)

	n.signalSampler(syscall.SIGSTOP)
	use := n.endJob().GPUUsage[0]
	Equal(t, "the load, from an Epilog beside a hung sampler", *use.MeanLoad, 50)
}

func TestTheTextfilePassesPromtoolAndANewSettingNeedsNoRestart(t *testing.T) {
	t.Parallel()
	promtool := filepath.Join(Tools(), "promtool/promtool")
	Need(t, len(Glob(promtool)) > 0, "promtool")
	n := newSampledNode(t, "load 50", "set watts 300").job(7, "0", "SLURM_JOB_USER=ann", `SLURM_JOB_ACCOUNT=a"b\c`)
	n.hook("prolog")
	n.awaitSamples("7", "GPU-stub")
	Must(t, os.Mkdir(n.path("textfile"), 0o755))
	n.configureOnly(fmt.Sprintf("textfile_dir = %q", n.path("textfile")))
	var metrics []byte
	hasLoad := func() bool {
		metrics, _ = os.ReadFile(n.path("textfile/gpuwrap.prom"))
		return strings.Contains(string(metrics), "gpuwrap_job_gpu_load_ratio")
	}
	check := func() {
		command := n.command(promtool, "check", "metrics")
		command.Stdin = bytes.NewReader(metrics)
		Start(t, command).Exits(0)
	}
	Eventually(t, "the job's load", hasLoad)
	Contains(t, string(metrics), `gpuwrap_job_gpu_load_ratio{slurm_job="7",user="ann",`, `shared="false"} 0.5`, `shared="false"} 300`)
	check()

	// A sampler that is killed cannot empty the file, so the Epilog starts one for that.
	n.signalSampler(syscall.SIGKILL)
	Eventually(t, "its death to show", func() bool { return n.sampler().Condition() == tally.Died })
	n.endJob()
	Eventually(t, "the job to leave the file", func() bool { return !hasLoad() })
	check()
}

func TestAHungSharedDirectoryDelaysNoHookAndLosesNoLine(t *testing.T) {
	n := newNode(t)
	n.configure(fmt.Sprintf("shared_record_dir = %q", n.path("shared")))
	n.hook("prolog")
	n.endJob()
	Eventually(t, "the copy to fail", func() bool { return records.LastShipping(n.path("records")).Error != "" })

	// The lock stands for a copy that hangs. No hook may wait for it.
	lock, err := os.Open(n.path("records"))
	Must(t, err)
	Must(t, safefile.Lock(t.Context(), lock, safefile.Exclusive))
	Must(t, os.Mkdir(n.path("shared"), 0o755))
	n.job(8, "0").hook("prolog")
	n.job(8, "0").endJob()
	Must(t, lock.Close())

	Eventually(t, "both lines to be copied", func() bool {
		n.hook("timer")
		return !records.IsShippingDue(n.path("records"), n.path("shared"), 0)
	})
	Equal(t, "the copy", Content(t, Glob(n.home, "shared/n1/*")[0]), Content(t, Glob(n.home, "records/n1/*")[0]))
	Equal(t, "its lines", strings.Count(Content(t, Glob(n.home, "shared/n1/*")[0]), "\n"), 2)
}
