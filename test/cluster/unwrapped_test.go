package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// measureJobs gives the site these settings, and every GPU a load of 70%, until the test ends.
func measureJobs(u *user, settings string) {
	root := u.as("root")
	root.run(fmt.Sprintf("mkdir -p /etc/gpuwrap && echo '%s' >/etc/gpuwrap/gpuwrap.toml", settings))
	u.t.Cleanup(func() { root.run("rm /etc/gpuwrap/gpuwrap.toml") })
	for _, node := range nodes {
		scenario := filepath.Join(dir, node, "run/nvml-stub")
		before := Content(u.t, scenario)
		WriteFile(u.t, scenario, before+"load 70\n")
		u.t.Cleanup(func() { WriteFile(u.t, scenario, before) })
	}
}

// awaitSampled waits until a node's sampler knows enough of a job.
func (b batch) awaitSampled(node string, isEnough func(*tally.Job) bool) {
	b.t.Helper()
	Eventually(b.t, "the sampler of "+node+" to measure job "+b.id, func() bool {
		for _, j := range tally.In(filepath.Join(dir, node, "run/gpuwrap")).Read().Jobs {
			if j.Job == b.id && j.Names != nil && len(j.GPUs) > 0 && isEnough(j) {
				return true
			}
		}
		return false
	})
}

func anyFigures(*tally.Job) bool { return true }

func sharedLines(t *testing.T, jobID string) (lines []records.Line) {
	for _, path := range Glob(dir, "home/records/*/*.jsonl") {
		content, _ := os.ReadFile(path)
		for text := range strings.Lines(string(content)) {
			var line records.Line
			if strings.HasSuffix(text, "\n") {
				Must(t, json.Unmarshal([]byte(text), &line))
			}
			if line.Job == jobID {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

const untilReleased = "until [ -e release ]; do sleep 0.1; done"

func TestAnUnwrappedJobIsMeasuredRecordedAndReported(t *testing.T) {
	u := logIn(t)
	u.as("root").run("mkdir -p /home/records")
	measureJobs(u, "archive_usage = true\nshared_record_dir = \"/home/records\"")
	WriteFile(t, u.path("work.py"), `import os, time
held = b"x" * (100 << 20)
while time.process_time() < 1: pass
print("worked", flush=True)
while not os.path.exists("release"): time.sleep(0.1)
`)
	job := u.sbatch("--job-name=plain --nodes=2 --gres=gpu:1 --mem=500M", "srun python3 work.py").await("worked", 2)
	for _, node := range nodes {
		job.awaitSampled(node, func(j *tally.Job) bool { return j.Host.CPU.Seconds() >= 0.95 && j.Host.Peak.Total() >= 100<<20 })
	}
	u.touch("release")
	r := job.finish()
	Equal(t, "the job", fmt.Sprint(r.Jobs[0].Name, " ", r.Jobs[0].State, " ", *r.Jobs[0].EndedBy, " ", r.Jobs[0].Nodes), "plain completed exit [n1 n2]")
	Equal(t, "its GPUs", len(r.GPUs), 2)
	load, _ := r.GPUs[1].Load()
	Equal(t, "the load in the report", load.Mean, 70)
	Equal(t, "files that are not the user's", u.run("find ~/gpuwrap/testbed/"+job.id+" ! -user user1"), "")

	Eventually(t, "both nodes' lines", func() bool { return len(sharedLines(t, job.id)) == 2 })
	for _, line := range sharedLines(t, job.id) {
		Equal(t, "user, partition and load", fmt.Sprint(line.User, " ", line.Partition, " ", *line.GPUUsage[0].MeanLoad), "user1 main 70")
		Equal(t, fmt.Sprint("CPU seconds of about 1: ", *line.CPUSeconds), *line.CPUSeconds >= 0.9 && *line.CPUSeconds < 2, true)
		Equal(t, fmt.Sprint("memory of about 100 MiB: ", *line.PeakMemory), *line.PeakMemory>>20 >= 100 && *line.PeakMemory>>20 < 140, true)
		if hasCgroups {
			Equal(t, "the limit", *line.MemoryLimit, 500<<20)
		}
	}
	Eventually(t, "the samplers to rest", func() bool { return u.as("root").run("pgrep -x 'gpuwrap|gpuwrap-gpu' || true") == "" })
}

func TestAnUnwrappedJobsEndIsNotGuessed(t *testing.T) {
	u := logIn(t)
	measureJobs(u, "archive_usage = true")
	cancelled := u.sbatch("--nodelist=n1 --gres=gpu:1", "sleep 600")
	element := u.sbatch("--nodelist=n2 --gres=gpu:1 --array=4", untilReleased+"; exit 3")
	wrapped := u.sbatch("--nodelist=n1 --gres=gpu:1", "gpuwrap --profile=off -- true; "+untilReleased+"; exit 4")
	cancelled.awaitSampled("n1", anyFigures)
	wrapped.awaitSampled("n1", anyFigures)
	element.awaitSampled("n2", anyFigures)
	u.run("scancel " + cancelled.id)
	u.touch("release")

	step := func(task report.Task) any { return task.Step }
	inPart := wrapped.finish()
	Equal(t, "the wrapped job's tasks", column(inPart, step), "batch")
	Contains(t, inPart.Verdict, "The job failed outside gpuwrap, with status 4.")
	_, wholeJob, _ := strings.Cut(inPart.Verdict, "run: gpuwrap report ")
	Equal(t, "the tasks that its verdict points to", column(u.report(wholeJob), step), "job")
	failure := element.finish()
	Equal(t, "the element", failure.Jobs[0].Job+" "+failure.Jobs[0].State, element.id+"_4 failed")
	Contains(t, failure.Verdict, "The job failed: exit status 3.")
	Equal(t, "the cancelled job's end", *cancelled.finish().Jobs[0].EndedBy, "cancel")

	// Once Slurm has forgotten it, nothing tells it from a job that has succeeded.
	forgotten := u.run("find ~/gpuwrap/testbed/" + cancelled.id + " -name outcome.json -delete; PATH= /usr/bin/gpuwrap report " + cancelled.id)
	Contains(t, forgotten, "Slurm does not say whether the job succeeded", "ended (Slurm does not say how)")
	Contains(t, u.run("gpuwrap stacks "+cancelled.id+" 2>&1 || true"), "the job ran without gpuwrap")
}
