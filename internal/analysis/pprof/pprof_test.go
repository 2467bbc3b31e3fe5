package pprof

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// recordedRun is task 1 for 20 s. Its rank 9 computes for 12 s and sleeps for 8, beside a shell.
func recordedRun(t *testing.T) archive.Run {
	start := time.Unix(1_800_000_000, 0)
	span := func(from time.Duration) stacks.Span {
		return stacks.Span{Start: start.Add(from), End: start.Add(from + 10*time.Second), Spent: []stacks.Spent{
			{Lane: 0, Stack: 0, State: stacks.Running, Time: 6 * time.Second},
			{Lane: 0, Stack: 0, State: stacks.Asleep, Time: 4 * time.Second},
			{Lane: 1, Stack: 1, State: stacks.Asleep, Time: 10 * time.Second},
		}}
	}
	recording := &stacks.Recording{
		Lanes: []stacks.Lane{
			{Role: stacks.RoleRank, PID: 5, Rank: new(9), Program: "python", Main: true},
			{Role: stacks.RoleSupport, PID: 4, Program: "bash", Main: true},
		},
		Stacks: [][]job.Frame{
			{{File: "/u/net/__init__.py", Line: 12, Function: "step\x1b[2J"}, {File: "/u/train.py", Line: 40, Function: "<module>"}},
			nil,
		},
		Spans: []stacks.Span{span(0), span(10 * time.Second)},
	}
	run := archive.Run{Run: &job.Run{Manifest: job.Manifest{Job: "7", Node: "n2"}, Step: "0", Task: 1}, Dir: t.TempDir()}
	Must(t, stacks.Write(filepath.Join(run.Dir, job.StacksFile), recording))
	return run
}

func sampleWith(t *testing.T, p *profile.Profile, role, state string) *profile.Sample {
	t.Helper()
	for _, sample := range p.Sample {
		if sample.HasLabel("role", role) && sample.HasLabel("state", state) {
			return sample
		}
	}
	t.Fatalf("no sample of a %s that is %s in:\n%s", role, state, p)
	return nil
}

func TestPprofsOwnReaderFindsTimesLinesAndLabels(t *testing.T) {
	var out bytes.Buffer
	written, err := Write(&out, []archive.Run{recordedRun(t), {Run: &job.Run{}, Dir: t.TempDir()}})
	Must(t, err)
	Equal(t, "runs without stacks", written.Without, 1)
	p, err := profile.Parse(&out)
	Must(t, err)
	Equal(t, "samples", len(p.Sample), 3)
	Equal(t, "the duration", time.Duration(p.DurationNanos), 20*time.Second)
	Equal(t, "the default type", p.DefaultSampleType, "wall")
	Equal(t, "the second type", p.SampleType[1].Type, "running")

	computing := sampleWith(t, p, "rank", "running")
	Equal(t, "wall time", time.Duration(computing.Value[0]), 12*time.Second)
	Equal(t, "running time", time.Duration(computing.Value[1]), 12*time.Second)
	Equal(t, "it has its rank", computing.HasLabel("rank", "9"), true)
	Equal(t, "it has its node", computing.HasLabel("node", "n2"), true)
	leaf := computing.Location[0].Line[0]
	Equal(t, "the leaf's name", leaf.Function.Name, `net.step\x1b[2J`)
	Equal(t, "its file", leaf.Function.Filename, "/u/net/__init__.py")
	Equal(t, "its line", leaf.Line, 12)
	Equal(t, "the root", computing.Location[1].Line[0].Function.Name, "train.<module>")
	Equal(t, "running time while asleep", sampleWith(t, p, "rank", "asleep").Value[1], 0)

	shell := sampleWith(t, p, "support", "asleep")
	Equal(t, "a thread without frames", shell.Location[0].Line[0].Function.Name, "[bash: asleep]")
	Equal(t, "a launcher's ranks", len(shell.Label["rank"]), 0)
}

func TestAProfileReplacesAProfileButNoTrace(t *testing.T) {
	runs := []archive.Run{recordedRun(t)}
	path := filepath.Join(t.TempDir(), "out.pb.gz")
	for range 2 {
		_, err := Save(path, runs)
		Must(t, err)
	}
	var trace strings.Builder
	packer := gzip.NewWriter(&trace)
	_, err := packer.Write([]byte(`{"traceEvents":[]}`))
	Must(t, errors.Join(err, packer.Close()))
	_, err = Save(WriteFile(t, path, trace.String()), runs)
	Fails(t, err, "is a trace")
	Equal(t, "the trace", Content(t, path), trace.String())
}

func TestAProfileIsWrittenThroughALink(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.Symlink("real", filepath.Join(dir, "link")))
	_, err := Save(filepath.Join(dir, "link"), []archive.Run{recordedRun(t)})
	Must(t, err)
	Equal(t, "the link's target is a profile", isProfile(filepath.Join(dir, "real")), true)
}

func TestWithoutStacksNoFileIsLeft(t *testing.T) {
	damaged := archive.Run{Run: &job.Run{}, Dir: Tree(t, map[string]string{job.StacksFile: "nonsense"})}
	dir := t.TempDir()
	written, err := Save(filepath.Join(dir, "out"), []archive.Run{damaged})
	Fails(t, err, "no stacks")
	Equal(t, "problems", len(written.Problems), 1)
	Equal(t, "files", len(Glob(dir, "*")), 0)
}
