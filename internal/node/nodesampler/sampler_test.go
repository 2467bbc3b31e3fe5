package nodesampler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// rig is a node whose clock is synctest's, and whose GPU helper is a function.
type rig struct {
	*nodetest.Node
	t *testing.T
	// helper stands in for one run of gpuwrap-gpu.
	helper helperRunner
	// starts gets the GPUs of each run.
	starts chan string
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Node: nodetest.New(t), t: t, helper: steadyHelper, starts: make(chan string, 1000)}
		r.Config.NodeSampler = true
		test(r)
	})
}

// steadyHelper shows each GPU 60% busy, and the first with an ECC error from its third sample on.
func steadyHelper(ctx context.Context, uuids []string, visit func(gpu.Sample)) error {
	for tick := 0; ctx.Err() == nil; tick++ {
		for _, uuid := range uuids {
			values := map[job.Metric]float64{job.Utilization: 60, job.Memory: 1 << 30, job.ECCUncorrected: 0}
			if tick >= 2 && uuid == "GPU-0" {
				values[job.ECCUncorrected] = 1
			}
			visit(gpu.Sample{UUID: uuid, Values: values})
		}
		select {
		case <-time.After(gpu.NodeInterval):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// startSampler returns a channel that is closed when the sampler rests.
func (r *rig) startSampler(ctx context.Context) chan struct{} {
	Must(r.t, safefile.EnsureOwnDir(string(tally.In(r.Config.StateDir))))
	s := newSampler(r.Node.Node, newGPUWatch(func(ctx context.Context, uuids []string, visit func(gpu.Sample)) error {
		r.starts <- strings.Join(uuids, "+")
		return r.helper(ctx, uuids, visit)
	}))
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.run(ctx, func() bool { return true })
	}()
	return done
}

func (r *rig) startJob(id string, gpus ...job.GPU) {
	manifest := r.Manifest(id, 0)
	manifest.GPUs = gpus
	manifest.Exclusive = false
	r.Start(manifest)
}

// endJob does what an Epilog does, and returns the line that is filed.
func (r *rig) endJob(id string) (line records.Line) {
	synctest.Wait()
	r.Account(r.End(r.t.Context(), upkeep.Ending{Job: id, StartedBy: time.Now(), How: upkeep.ByEpilog}), nil)
	lines := strings.Split(strings.TrimSpace(Content(r.t, Glob(r.Config.RecordDir, "n1", "*.jsonl")[0])), "\n")
	Must(r.t, json.Unmarshal([]byte(lines[len(lines)-1]), &line))
	return line
}

func (r *rig) helperStarts() string {
	var all []string
	for len(r.starts) > 0 {
		all = append(all, <-r.starts)
	}
	return strings.Join(all, " ")
}

func within(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: got %v, want %v to %v", what, got, low, high)
	}
}

func TestOneSamplerFollowsTheLedgerAndThenRests(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startJob("1", job.GPU{UUID: "GPU-0"})
		rests := r.startSampler(r.t.Context())
		time.Sleep(10500 * time.Millisecond)
		r.startJob("2", job.GPU{UUID: "GPU-1"})
		time.Sleep(10 * time.Second)
		first := r.endJob("1").GPUUsage[0]
		time.Sleep(10 * time.Second)
		second := r.endJob("2").GPUUsage[0]
		<-rests

		Equal(r.t, "the helpers' GPUs", r.helperStarts(), "GPU-0 GPU-0+GPU-1 GPU-1")
		for _, use := range []records.GPUUse{first, second} {
			Equal(r.t, "the load", *use.MeanLoad, 60)
			within(r.t, "the measured seconds of 20", use.MeasuredSeconds, 18, 20.5)
			Equal(r.t, "the reason", use.Unknown, "")
		}
		Equal(r.t, "ECC errors", first.Faults.ECCUncorrected, 1)
		Equal(r.t, "the other GPU's", second.Faults.ECCUncorrected, 0)
	})
}

func TestJobsThatShareAGPUEachGetItsFiguresForTheirOwnTime(t *testing.T) {
	withRig(t, func(r *rig) {
		shard := job.GPU{UUID: "GPU-0", Shared: true}
		r.startJob("1", shard, shard)
		rests := r.startSampler(r.t.Context())
		time.Sleep(20500 * time.Millisecond)
		r.startJob("2", shard)
		time.Sleep(10 * time.Second)
		late := r.endJob("2").GPUUsage[0]
		early := r.endJob("1").GPUUsage[1]
		<-rests
		Equal(r.t, "the helpers' GPUs", r.helperStarts(), "GPU-0")
		Equal(r.t, "shared", late.Shared && early.Shared, true)
		within(r.t, "the early job's seconds", early.MeasuredSeconds, 28, 30.5)
		within(r.t, "the late job's seconds", late.MeasuredSeconds, 8, 10)
		Equal(r.t, "ECC errors from before the late job", late.Faults.ECCUncorrected, 0)
	})
}

func TestANewSamplerGoesOnFromTheLastOnesSums(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startJob("1", job.GPU{UUID: "GPU-0"})
		ctx, kill := context.WithTimeout(r.t.Context(), 20500*time.Millisecond)
		defer kill()
		<-r.startSampler(ctx)
		time.Sleep(time.Minute)
		rests := r.startSampler(r.t.Context())
		time.Sleep(20500 * time.Millisecond)
		use := r.endJob("1").GPUUsage[0]
		<-rests
		within(r.t, "the measured seconds of 101", use.MeasuredSeconds, 40, 45)
		Equal(r.t, "idle seconds", *use.IdleSeconds, 0)
		Contains(r.t, use.Unknown, "silent for part")
	})
}

func TestAFailingHelperIsExplainedAndTriedWithinBounds(t *testing.T) {
	for name, c := range map[string]struct {
		helper              func(r *rig, visit func(gpu.Sample)) error
		reason              string
		leastRuns, mostRuns float64
	}{
		"crashes": {func(*rig, func(gpu.Sample)) error { return errors.New("signal: aborted") }, "gpuwrap-gpu: signal: aborted", 8, 16},
		"is stuck in the driver, where no kill ends it": {func(r *rig, _ func(gpu.Sample)) error {
			<-r.t.Context().Done()
			return nil
		}, "NVML gave no answer", maxHelpers, maxHelpers},
		"has lost the GPU": {func(_ *rig, visit func(gpu.Sample)) error {
			visit(gpu.Sample{UUID: "GPU-0", Error: "it is lost", Lost: true})
			time.Sleep(time.Second)
			return nil
		}, "it is lost", 8, 16},
	} {
		withRig(t, func(r *rig) {
			r.helper = func(_ context.Context, _ []string, visit func(gpu.Sample)) error { return c.helper(r, visit) }
			r.startJob("1", job.GPU{UUID: "GPU-0"})
			rests := r.startSampler(r.t.Context())
			time.Sleep(600500 * time.Millisecond)
			use := r.endJob("1").GPUUsage[0]
			<-rests
			Equal(r.t, name+": the load", use.MeanLoad, nil)
			Equal(r.t, name+": the reason", use.Unknown, c.reason)
			within(r.t, name+": runs in ten minutes", float64(len(r.starts)), c.leastRuns, c.mostRuns)
		})
	}
}

func TestANeighboursEndCostsNoSamplesThoughNVMLNoLongerStarts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.helper = func(ctx context.Context, uuids []string, visit func(gpu.Sample)) error {
			if len(uuids) == 2 {
				return steadyHelper(ctx, uuids, visit)
			}
			<-ctx.Done()
			return nil
		}
		r.startJob("1", job.GPU{UUID: "GPU-0"})
		r.startJob("2", job.GPU{UUID: "GPU-1"})
		rests := r.startSampler(r.t.Context())
		time.Sleep(5500 * time.Millisecond)
		r.endJob("2")
		time.Sleep(200 * time.Second)
		use := r.endJob("1").GPUUsage[0]
		<-rests
		within(r.t, "the measured seconds", use.MeasuredSeconds, 203, 205.5)
		Equal(r.t, "the reason", use.Unknown, "")
	})
}

func TestOldSumsAreForgottenWithTheirFiles(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Config.ArchiveUsage = true
		r.startJob("1", job.GPU{UUID: "GPU-0"})
		r.startJob("2", job.GPU{UUID: "GPU-1"})
		rests := r.startSampler(r.t.Context())
		time.Sleep(5500 * time.Millisecond)
		r.endJob("1")
		dir := tally.In(r.Config.StateDir)
		Equal(r.t, "files of usage", len(Glob(string(dir), "*.jsonl")), 2)
		time.Sleep(keepEnded + 2*time.Second)
		Equal(r.t, "files of usage later", len(Glob(string(dir), "*.jsonl")), 1)
		Equal(r.t, "jobs in the file", len(dir.Read().Jobs), 1)
		r.endJob("2")
		<-rests
	})
}

func TestTheTextfileKeepsUsersTextAsTextAndLeavesOutWhatIsUnknown(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Config.TextfileDir = r.Path("textfile")
		Must(r.t, os.Mkdir(r.Config.TextfileDir, 0o755))
		path := filepath.Join(r.Config.TextfileDir, textfileName)
		manifest := r.Manifest("1", 0)
		manifest.Account = "a\"b\\c\nd"
		r.Start(manifest)
		rests := r.startSampler(r.t.Context())
		time.Sleep(6500 * time.Millisecond)
		labels := `slurm_job="1",user="ann",account="a\"b\\c\nd",partition=""`
		Contains(r.t, Content(r.t, path), fmt.Sprintf(`gpuwrap_job_gpu_load_ratio{%s,uuid="GPU-0",model="",mig="",shared="false"} 0.6`, labels))
		Equal(r.t, "it has a CPU time", strings.Contains(Content(r.t, path), "cpu_seconds"), false)
		r.endJob("1")
		<-rests
		Equal(r.t, "it has the ended job", strings.Contains(Content(r.t, path), "slurm_job"), false)
	})
}
