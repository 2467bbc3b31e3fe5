package findings

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	fallSecond = 400
	endSecond  = 500
)

// fallenFiles holds the files of runs whose load falls from 95% to 20%.
type fallenFiles struct {
	noFiles
	usage      series.Set
	recordings map[*job.Run]*stacks.Recording
}

func (f fallenFiles) Usage(*job.Run) series.Set             { return f.usage }
func (f fallenFiles) Stacks(run *job.Run) *stacks.Recording { return f.recordings[run] }

// spell is a share of a second that a thread spends with one stack.
type spell struct {
	role   stacks.Role
	share  float64
	frames []job.Frame
}

func ownLine(line int, function string) job.Frame {
	return job.Frame{File: "/p/a.py", Line: line, Function: function}
}

func inTorch(file, function string) job.Frame {
	return job.Frame{File: "/env/site-packages/torch/" + file, Line: 1, Function: function}
}

func rankAt(share float64, frames ...job.Frame) spell { return spell{stacks.RoleRank, share, frames} }

func loaderWorkersAt(share float64, line int) spell {
	return spell{stacks.RoleWorker, share, []job.Frame{ownLine(line, "decode"), inTorch("utils/data/_utils/worker.py", "_worker_loop")}}
}

// phases is what a task's threads do in each second, before and after the fall.
type phases struct{ before, after []spell }

func (p phases) recording(start time.Time) *stacks.Recording {
	r := &stacks.Recording{Lanes: []stacks.Lane{{Role: stacks.RoleRank, PID: 7, Main: true}, {Role: stacks.RoleWorker, PID: 7, Main: true}}}
	for second := range endSecond {
		at := start.Add(time.Duration(second) * time.Second)
		span := stacks.Span{Start: at, End: at.Add(time.Second)}
		spells := p.before
		if second >= fallSecond {
			spells = p.after
		}
		for _, s := range spells {
			spent := stacks.Spent{Stack: len(r.Stacks), State: stacks.Running, Time: time.Duration(s.share * 1e9)}
			if s.role == stacks.RoleWorker {
				spent.Lane = 1
			}
			r.Stacks = append(r.Stacks, s.frames)
			span.Spent = append(span.Spent, spent)
		}
		r.Spans = append(r.Spans, span)
	}
	return r
}

func evidenceOfFall(t *testing.T, tasks ...phases) Evidence {
	var journal series.Journal
	for second, load := range loadsOfLevels(level{fallSecond, 95}, level{endSecond - fallSecond, 20}) {
		journal.Add("GPU-1", load.start, load.end, map[job.Metric]float64{job.Utilization: load.load})
		readRate := float64(second/fallSecond) * (50 << 20)
		journal.Add(series.Task, load.start, load.end, map[job.Metric]float64{job.DiskRead: readRate, job.CPUCores: 2})
	}
	path := filepath.Join(t.TempDir(), job.SeriesFile)
	Must(t, journal.Flush(path, &series.Copy{}))
	usage, err := series.Read(path)
	Must(t, err)
	files := fallenFiles{usage: usage, recordings: map[*job.Run]*stacks.Recording{}}
	e := Evidence{Files: files}
	for task, did := range tasks {
		stats, profile := journal.Digest("GPU-1")
		run := &job.Run{
			Manifest: job.Manifest{Job: "7", Node: fmt.Sprint("n", task)}, Task: task, StartedAt: loadStart,
			Exit:     &job.Exit{At: loadStart.Add(endSecond * time.Second)},
			GPUUsage: []job.GPUUsage{{GPU: job.GPU{UUID: "GPU-1"}, Stats: stats, LoadProfile: profile}},
		}
		if did.before != nil {
			files.recordings[run] = did.recording(loadStart)
		}
		e.Runs = append(e.Runs, run)
	}
	return e
}

func TestASlowdownNamesWhatChanged(t *testing.T) {
	training := []spell{rankAt(1, ownLine(10, "train"))}
	slowedAt := func(frames ...job.Frame) phases {
		return phases{training, []spell{rankAt(0.2, ownLine(10, "train")), rankAt(0.8, frames...)}}
	}
	awaitingRanks := slowedAt(inTorch("distributed/distributed_c10d.py", "all_reduce"), ownLine(12, "train"))
	starved := slowedAt(inTorch("utils/data/dataloader.py", "_try_get_data"), ownLine(8, "train"))
	starved.before = append(starved.before, loaderWorkersAt(1.5, 70))
	starved.after = append(starved.after, loaderWorkersAt(1.4, 70), loaderWorkersAt(0.6, 71))
	behindALargerLine := phases{training, []spell{rankAt(0.6, ownLine(10, "train")), rankAt(0.4, ownLine(20, "log"))}}
	for name, c := range map[string]struct {
		tasks      []phases
		want, says string
	}{
		"a new line":                     {[]phases{slowedAt(ownLine(20, "log"))}, "warning rank 0 line 20", "rose from 0% to 80%"},
		"one that is not the largest":    {[]phases{behindALargerLine}, "warning rank 0 line 20", "rose from 0% to 40%"},
		"a line in the loader's workers": {[]phases{starved}, "warning rank 0 line 71", "waits for its workers"},
		"another task's line":            {[]phases{awaitingRanks, slowedAt(ownLine(20, "log"))}, "warning rank 1 line 20", "1 other GPU"},
		"a rank that was not seen":       {[]phases{awaitingRanks}, "warning rank 0 line 0", "waited longer for other ranks"},
		"nothing":                        {[]phases{{training, training}}, "warning rank 0 line 0", "stayed much the same"},
		"no stacks":                      {[]phases{{}}, "warning rank 0 line 0", "reading from disk went from 0 B/s to 50.0 MiB/s."},
		"a final evaluation":             {[]phases{slowedAt(ownLine(30, "evaluate"))}, "note rank 0 line 30", "went on to evaluation"},
	} {
		t.Run(name, func(t *testing.T) {
			found := findSlowdowns(evidenceOfFall(t, c.tasks...), nil)
			if len(found) != 1 {
				t.Fatalf("found %+v", found)
			}
			f := found[0]
			line := 0
			if f.Where != nil {
				line = f.Where.Line
			}
			Equal(t, "the finding", fmt.Sprint(f.Severity, " rank ", f.Rank, " line ", line), c.want)
			Equal(t, "its node", f.Node, fmt.Sprint("n", f.Rank))
			Equal(t, "its cost", time.Duration(f.CostNS).Round(time.Second), 79*time.Second)
			Contains(t, f.Summary+f.Evidence, "at 6m40s", "from 95% to 20%", c.says)
		})
	}
}

func TestAFallOnASharedGPUIsNotTheJobs(t *testing.T) {
	e := evidenceOfFall(t, phases{})
	e.Runs[0].GPUUsage[0].Shared = true
	Equal(t, "findings", len(findSlowdowns(e, nil)), 0)
}
