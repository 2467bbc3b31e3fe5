package epilog

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// leaveSums stands for a sampler that has seen the job.
func leaveSums(t *testing.T, node *nodetest.Node, manifest job.Manifest, names *tally.Names) {
	dir := tally.In(node.Config.StateDir)
	Must(t, safefile.EnsureOwnDir(string(dir)))
	sums := &tally.Job{Job: manifest.Job, StartedAt: manifest.StartedAt, Names: names}
	sums.Host.AddGroupCPU("", 0, manifest.StartedAt, time.Now())
	Must(t, dir.Write(tally.Node{Jobs: []*tally.Job{sums}}))
}

func TestTheFileHasEveryGPUAndTheLogFitsSyslog(t *testing.T) {
	node := nodetest.New(t)
	manifest := node.Manifest("7", time.Hour)
	manifest.GPUs = nil
	for i := range 56 {
		manifest.GPUs = append(manifest.GPUs, job.GPU{UUID: fmt.Sprintf("MIG-%036d", i), Parent: "card", Name: strings.Repeat("<", 64)})
	}
	node.Start(manifest)
	Run(t.Context(), node.Hook("7", ""))
	var logged, filed records.Line
	Must(t, json.Unmarshal([]byte(node.Logged()), &logged))
	Must(t, json.Unmarshal([]byte(Content(t, Glob(node.Config.RecordDir, "n1/*.jsonl")[0])), &filed))
	Equal(t, "in the file", fmt.Sprint(filed.GPUCount, len(filed.GPUs), len(filed.GPUUsage)), "56 56 56")
	Equal(t, "in the log", fmt.Sprint(logged.GPUCount, len(logged.GPUs)), "56 16")
	Equal(t, "the log's line is under 8000 bytes", len(node.Logged()) < 8000, true)
	Equal(t, "why there is no load", filed.GPUUsage[55].Unknown, "node_sampler is off")
}

func TestAnEarlierAttemptsSumsAreNotTheJobs(t *testing.T) {
	node := nodetest.New(t)
	node.Config.NodeSampler = true
	node.Start(attempt(node, 1, time.Minute))
	leaveSums(t, node, attempt(node, 0, time.Hour), nil)
	Run(t.Context(), node.Hook("7", ""))
	Contains(t, node.Logged(), `"attempt":1`, `"cpu_seconds":null`, "the node's sampler did not run")
}

func TestUsageIsLeftOnlyWhereTheSiteAsksAndItCanBeFiledRight(t *testing.T) {
	for name, c := range map[string]struct {
		asks, wrapped bool
		names         *tally.Names
		runs          int
	}{
		"by default":                 {false, false, nil, 0},
		"unwrapped":                  {true, false, nil, 1},
		"wrapped":                    {true, true, &tally.Names{}, 1},
		"wrapped, and without names": {true, true, nil, 0},
	} {
		node := nodetest.New(t)
		node.Config.ArchiveUsage = c.asks
		manifest := node.Manifest("7", time.Hour)
		own := node.Start(manifest)
		if c.names != nil {
			leaveSums(t, node, manifest, c.names)
		}
		if c.wrapped {
			put(t, own, trace, 1)
		}
		Run(t.Context(), node.Hook("7", "SLURM_JOB_EXIT_CODE=768"))
		Run(t.Context(), node.Hook("7", "SLURM_JOB_EXIT_CODE=768"))
		Equal(t, name+": the node's runs in the spool", len(Glob(own.Runs(), "*-stepjob-*")), c.runs)
	}
}

func TestAnUnwrappedJobIsFoundWhereverItsOwnerKeepsOthers(t *testing.T) {
	node := nodetest.New(t)
	node.Config.ArchiveUsage = true
	getenv := Getenv("HOME=" + node.Path("home"))
	runToArchive := func(id string) {
		manifest := node.Manifest(id, time.Hour)
		own := node.Start(manifest)
		leaveSums(t, node, manifest, &tally.Names{ArrayJob: "5", ArrayTask: "1"})
		Run(t.Context(), node.Hook(id, "SLURM_JOB_EXIT_CODE=768"))
		Must(t, Drain(own.Runs(), manifest, archive.UserLayout(node.Config.Archive, getenv)))
		Must(t, own.RemoveIfEmpty())
	}
	runToArchive("6")
	runToArchive("9") // the element has submitted it
	own := archive.UserLayout("{home}/elsewhere/{job}", getenv)
	own.UsageTemplate = node.Config.Archive
	for _, name := range []string{"5_1", "9"} {
		runs, err := own.Select([]string{name}, "cluster").OnlyRuns()
		Must(t, err)
		Equal(t, name+": its runs", len(runs), 1)
		Equal(t, name+": its status, and whether its CPU time is unknown", fmt.Sprint(runs[0].Exit.Code, runs[0].HasUnknownCPU()), "3 false")
	}
}

func TestAJobThatARebootHasEndedGetsOneLine(t *testing.T) {
	node := nodetest.New(t)
	node.Config.NodeSampler = true
	put(t, node.Start(node.Manifest("7", time.Hour)), trace, 1)
	Must(t, os.RemoveAll(node.Config.StateDir))
	node.Boot("second")
	Tend(t.Context(), node.Node)
	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "lines", strings.Count(node.Logged(), "job-end"), 1)
	Contains(t, node.Logged(), `"ended_by":"the node was rebooted"`, "lost in a reboot")
}

func TestAnErrorThatEndsAJobAtOnceIsInItsLine(t *testing.T) {
	node := nodetest.New(t)
	manifest := node.Manifest("7", time.Second)
	manifest.StartECC = map[string]int{"GPU-0": 1}
	node.Start(manifest)
	node.Devices[0].ECCUncorrected = new(4)
	Run(t.Context(), node.Hook("7", ""))
	Contains(t, node.Logged(), `"faults":{"ecc_uncorrected":3}`)
}
