package testbed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

const (
	madeUpLength = 10 * time.Minute
	// Only the first ranks get a series of usage, stacks and excerpts. The others share their figures.
	ranksWithSeries = 4
)

// WriteJob makes the archive of a job that never ran: ten minutes of made-up
// usage on each rank, and in turn the summaries of real traces.
func WriteJob(dir, name string, ranks int, traces ...string) error {
	var summaries []*measure.Summary
	for _, path := range traces {
		summary, err := measure.SummarizeWith(context.Background(), path, measure.Options{Excerpts: true})
		if err != nil {
			return err
		}
		summaries = append(summaries, summary)
	}
	var journals [ranksWithSeries]series.Journal
	for rank := range ranks {
		summary := summaries[rank%len(summaries)]
		journal := &journals[rank%ranksWithSeries]
		run := madeUpRun(rank, summary)
		run.JobName = name
		run.Tasks = ranks
		run.Archive = dir
		if rank < ranksWithSeries {
			makeUpUsage(journal, run, summary)
		}
		usage := &run.GPUUsage[0]
		usage.Stats, usage.LoadProfile = journal.Digest(usage.UUID)

		runDir := filepath.Join(dir, job.RunsDir, run.DirName())
		encoded, _ := json.Marshal(summary)
		err := cmp.Or(
			os.MkdirAll(runDir, 0o700),
			safefile.WriteJSON(filepath.Join(runDir, job.RunFile), run),
			os.WriteFile(filepath.Join(runDir, job.Window{}.Stem()+job.SummaryExt), encoded, 0o600),
		)
		if rank < ranksWithSeries {
			err = cmp.Or(err, journal.Flush(filepath.Join(runDir, job.SeriesFile), &series.Copy{}), writeStacks(runDir, run),
				os.WriteFile(filepath.Join(runDir, job.Window{}.Stem()+job.ExcerptsExt), summary.Excerpts, 0o600))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// madeUpRun has one window, which closes a minute into the run, as the trace ends.
func madeUpRun(rank int, summary *measure.Summary) job.Run {
	closed := time.Unix(0, summary.Epoch+summary.DurationNS)
	start := closed.Add(-time.Minute)
	gpu := job.GPU{UUID: fmt.Sprintf("GPU-%08x-0000-0000-0000-000000000000", rank%ranksWithSeries), Name: "NVIDIA H200", MemoryBytes: 140 << 30}
	return job.Run{
		Format:    job.Format,
		Manifest:  job.Manifest{Format: job.Format, Cluster: "testbed", Job: "4242", Node: fmt.Sprintf("gpu%04d", rank/4)},
		Step:      "0",
		Task:      rank,
		StartedAt: start,
		Exit:      &job.Exit{At: start.Add(madeUpLength)},
		Finished:  true,
		Stacks:    &job.StackSampling{},
		Limits:    job.Limits{CPUs: 4, MemoryBytes: new(int64(64 << 30)), GPUs: []job.GPU{gpu}},
		Usage:     job.Usage{CPU: 5 * madeUpLength / 2, PeakMemory: 66e8},
		GPUUsage:  []job.GPUUsage{{GPU: gpu}},
		Tracing:   &job.Tracing{Windows: []job.Window{{Kind: job.WindowStart, OpenedAt: start, ClosedAt: closed}}},
	}
}

// makeUpUsage gives the GPU about the trace's load, but for a start-up and a pause every 200 s.
func makeUpUsage(journal *series.Journal, run job.Run, summary *measure.Summary) {
	for second := range int(madeUpLength.Seconds()) {
		from := run.StartedAt.Add(time.Duration(second) * time.Second)
		to := from.Add(time.Second)
		load := 100*float64(summary.BusyNS)/float64(summary.SpanNS) + 3*math.Sin(float64(second*(run.Task+2)))
		if second < 30 || second%200 > 185 {
			load = 0
		}
		journal.Add(run.GPUUsage[0].UUID, from, to, map[job.Metric]float64{
			job.Utilization:    load,
			job.Power:          90 + 5*load,
			job.Memory:         float64(min(second, 30)) * 1e9,
			job.Energy:         250 * float64(second),
			job.SMActivity:     0.9 * load,
			job.TensorActivity: load / 2,
		})
		journal.Add(series.Task, from, to, map[job.Metric]float64{job.CPUCores: 2 + load/50, job.Memory: 6e9 + 1e6*float64(second)})
	}
}
