package cluster

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// withScenario changes what the stubs say of n1 until the end of the test.
func withScenario(t *testing.T, change func(usual string) string) {
	path := filepath.Join(dir, "n1/run/nvml-stub")
	usual := Content(t, path)
	WriteFile(t, path, change(usual))
	t.Cleanup(func() { WriteFile(t, path, usual) })
}

func dcgmIsPaused() bool { return len(Glob(dir, "n1/run/nvml-stub.paused")) > 0 }

func TestOverlappingJobsShareThePause(t *testing.T) {
	u := logIn(t)
	withScenario(t, func(usual string) string { return usual + "hostengine\n" })
	const flags = "-w n1 --gres=gpu:1 --comment=gpuwrap:counters"
	first := u.sbatch(flags, "gpuwrap --profile=off -- probe say up await first").await("up", 1)
	second := u.sbatch(flags, "echo up; probe await second").await("up", 1)
	status := u.as("user2").on("n1").run("gpuwrap status")
	Contains(t, status, first.id, second.id, "GPU-n1-minor1", "DCGM has been paused")
	Equal(t, "another user is named", strings.Contains(status, "user1"), false)
	Contains(t, u.on("n1").start("gpuwrap status --reconcile").Exits(1).Err.String(), "only root")
	u.touch("first")
	first.finish()
	Equal(t, "paused for the second job", dcgmIsPaused(), true)
	u.touch("second")
	Eventually(t, "DCGM to resume", func() bool { return !dcgmIsPaused() })
}

func TestTheTimerReclaimsAJobWithoutAnEpilog(t *testing.T) {
	u := logIn(t)
	root := u.as("root").on("n1")
	withScenario(t, func(usual string) string { return usual + "hostengine\n" })
	b := u.sbatch("-w n1 --gres=gpu:1 --comment=gpuwrap:counters", "echo up; probe await go").await("up", 1)
	Eventually(t, "the timer to see the job", func() bool {
		root.run("gpuwrap hook timer")
		return ledgerOf(t, "n1").Reservations[0].StepSeen
	})
	Equal(t, "paused for the living job", dcgmIsPaused(), true)
	root.run("ln -sf /bin/true /usr/libexec/gpuwrap/epilog")
	defer root.run("ln -sf ../../bin/gpuwrap /usr/libexec/gpuwrap/epilog")
	u.touch("go")
	Eventually(t, "the job to end", func() bool { return u.run("squeue --noheader") == "" })
	Contains(t, root.run("gpuwrap status"), "stale: none of its steps is left")
	Contains(t, root.run("gpuwrap hook timer 2>&1"), "reclaiming job "+b.id, `"ended_by":"none of its steps is left"`)
	Equal(t, "paused", dcgmIsPaused(), false)
}

func TestEveryGPUOfAMixedNodeIsMeasured(t *testing.T) {
	u := logIn(t)
	all := func(text string) [3]string { return [3]string{text, text, text} }
	for _, c := range []struct {
		name, dcgm, scenario string
		// For each GPU: its SM, tensor and DRAM activity, or a part of the reason why that is unknown.
		want [5][3]string
	}{
		{"DCGM 4", "dcgm4", MixedNode, [5][3]string{
			{"11", "12", "13"},
			{"31", "32", "33"},
			{"61", "not measure", "63"},
			{"71", "not measure", "73"},
			all("-37"),
		}},
		{"no hostengine", "dcgm4", strings.Replace(MixedNode, "hostengine", "", 1), [5][3]string(slices.Repeat([][3]string{all("no hostengine")}, 5))},
		{"DCGM 3", "dcgm3", MixedNode, [5][3]string(slices.Repeat([][3]string{all("DCGM 3")}, 5))},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := *u
			u.t = t
			WriteFile(t, u.path("scenario"), c.scenario)
			// Slurm takes GPUs of this kind only from NVML, so the task is told of them here.
			b := u.sbatch("-w n1", "export NVML_STUB=$PWD/scenario LD_LIBRARY_PATH=/usr/lib/"+c.dcgm+`
				srun env SLURM_STEP_GPUS=3,4,0,1,2 CUDA_VISIBLE_DEVICES=MIG-small,MIG-large,0,1,2 gpuwrap --profile=off -- sleep 3`)
			gpus := b.finish().GPUs
			if len(gpus) != len(c.want) {
				t.Fatalf("the report has %d GPUs, want %d", len(gpus), len(c.want))
			}
			profiles := []string{"1g.10gb", "3g.40gb", "", "", ""}
			loads := []float64{0, 0, 60, 70, 90}
			for i, gpu := range gpus {
				Equal(t, gpu.UUID+": profile", gpu.Profile, profiles[i])
				Equal(t, gpu.UUID+": utilisation", gpu.Stats[job.Utilization].Mean, loads[i])
				Equal(t, gpu.UUID+": utilisation is unknown", gpu.Unknown[job.Utilization] != "", gpu.Profile != "")
				for j, metric := range []job.Metric{job.SMActivity, job.TensorActivity, job.DRAMActivity} {
					if stat, known := gpu.Stats[metric]; known {
						Equal(t, fmt.Sprint(gpu.UUID, ": ", metric), fmt.Sprint(stat.Mean), c.want[i][j])
					} else {
						Contains(t, gpu.Unknown[metric], c.want[i][j])
					}
				}
			}
		})
	}
}
