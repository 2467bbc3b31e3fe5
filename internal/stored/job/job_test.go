package job

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestHeartbeatIntervalIsBounded(t *testing.T) {
	for _, c := range []struct {
		name    string
		seconds int
		want    time.Duration
	}{
		{"an older record", 0, 15 * time.Second},
		{"a large job", 205, 205 * time.Second},
		{"too short", 1, 15 * time.Second},
		{"negative", math.MinInt, 15 * time.Second},
		{"too long", math.MaxInt, 10 * time.Minute},
	} {
		run := Run{HeartbeatSeconds: c.seconds}
		Equal(t, c.name, run.HeartbeatInterval(), c.want)
	}
}

func TestTheDefaultHeartbeatIsNotStored(t *testing.T) {
	encoded, err := json.Marshal(Run{})
	Must(t, err)
	Equal(t, "the field being there", strings.Contains(string(encoded), "heartbeat"), false)
}

func TestNames(t *testing.T) {
	plain := Run{Manifest: Manifest{Job: "12", Attempt: 1, Node: "n1"}, Step: "batch", Task: 3, Invocation: "ab"}
	element := Run{Manifest: Manifest{Job: "12"}, ArrayJob: "10", ArrayTask: "2"}
	hostile := Run{Manifest: Manifest{Node: "../n"}, Step: "/../..", Invocation: "/x"}
	for _, c := range []struct{ name, got, want string }{
		{"a job's id", plain.JobID(), "12"},
		{"an array element's id", element.JobID(), "10_2"},
		{"a run's directory", plain.DirName(), "attempt1-stepbatch-task3-ab"},
		{"a run's directory from a hostile record", hostile.DirName(), "attempt0-step_.._..-task0-_x"},
		{"a manifest's file", plain.Manifest.FileName(), "manifest.1.n1.json"},
		{"a manifest's file from a hostile record", hostile.Manifest.FileName(), "manifest.0._.._n.json"},
		{"a window's files", Window{Index: 2}.Stem(), "window-2"},
		{"a GPU with a UUID", GPU{UUID: "GPU-a", Position: new(1)}.Label(), "GPU-a"},
		{"a GPU with only a position", GPU{Position: new(1)}.Label(), "GPU 1"},
		{"a GPU with neither", GPU{}.Label(), "a GPU"},
		{"a slice's card", GPU{UUID: "MIG-b", Parent: "GPU-a"}.Physical(), "GPU-a"},
		{"a whole GPU's card", GPU{UUID: "GPU-a"}.Physical(), "GPU-a"},
	} {
		Equal(t, c.name, c.got, c.want)
	}
}

func TestElapsedEndsAtTheExitOrElseTheLastWrite(t *testing.T) {
	start := time.Unix(1000, 0)
	run := Run{StartedAt: start, UpdatedAt: start.Add(time.Minute)}
	Equal(t, "the time while running", run.Elapsed(), time.Minute)
	run.Exit = &Exit{At: start.Add(time.Second)}
	Equal(t, "the time after the exit", run.Elapsed(), time.Second)
}

func TestProfileAt(t *testing.T) {
	profile := Profile{Start: 100, Width: 10, Percent: []byte{20, 30}}
	Equal(t, "the end", profile.End(), 120)
	for _, c := range []struct {
		name    string
		profile Profile
		moment  int64
		want    byte
	}{
		{"before the start", profile, 99, NotKnown},
		{"in the first bin", profile, 109, 20},
		{"in the second bin", profile, 110, 30},
		{"at the end", profile, 120, NotKnown},
		{"without a width", Profile{Percent: []byte{1}}, 0, NotKnown},
		{"with an absurd start", Profile{Start: math.MinInt64, Width: 10, Percent: []byte{1}}, 1e18, NotKnown},
	} {
		Equal(t, c.name, c.profile.At(c.moment), c.want)
	}
}

func TestLoadPrefersUtilization(t *testing.T) {
	usage := GPUUsage{Stats: map[Metric]Stat{}}
	_, known := usage.Load()
	Equal(t, "the load being known with no metric", known, false)
	usage.Stats[SMActivity] = Stat{Mean: 40}
	load, _ := usage.Load()
	Equal(t, "the load of a MIG slice", load.Mean, 40)
	usage.Stats[Utilization] = Stat{Mean: 90}
	load, _ = usage.Load()
	Equal(t, "the load of a whole GPU", load.Mean, 90)
}

func TestACloneIsNotReachedByLaterChanges(t *testing.T) {
	original := Tracing{Windows: []Window{{Kind: WindowStart}}, Processes: []GPUProcess{{PID: 1}}}
	clone := original.Clone()
	original.Windows[0].Kind = WindowCapture
	original.Processes[0].PID = 2
	Equal(t, "the clone's window being a default one", clone.Windows[0].IsDefault(), true)
	Equal(t, "the clone's process", clone.Processes[0].PID, 1)
}

func TestAnObstacleOfALaterReleaseIsShownByName(t *testing.T) {
	what, cure := Obstacle("something-new").Explain()
	Equal(t, "the cause", what, "something-new")
	Equal(t, "the cure", cure, "")
	_, cure = NoLease.Explain()
	Contains(t, cure, "--comment=gpuwrap:counters")
}
