package series

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var epoch = time.UnixMilli(1_700_000_000_000)

type values = map[job.Metric]float64

// addSample adds the i-th of a run's samples, each of which lasts for step.
func addSample(journal *Journal, source string, i int, step time.Duration, sample values) {
	start := epoch.Add(time.Duration(i) * step)
	journal.Add(source, start, start.Add(step), sample)
}

func TestALongRunStaysSmallAndKeepsItsPeaks(t *testing.T) {
	const step = 20 * time.Second
	steps := Rounds(int(14 * 24 * time.Hour / step))
	length := time.Duration(steps) * step
	random := rand.New(rand.NewPCG(1, 1))
	path := filepath.Join(t.TempDir(), job.SeriesFile)
	var journal Journal
	var progress Copy
	var powerSum float64
	spike := random.IntN(steps)
	for i := range steps {
		sample := values{job.Power: 300 + 100*random.Float64(), job.Memory: 1 << 30}
		powerSum += sample[job.Power]
		if i == spike {
			sample[job.Memory] = 79 << 30
		}
		addSample(&journal, "gpu", i, step, sample)
		if i%100 == 0 || i == steps-1 {
			Must(t, journal.Flush(path, &progress))
			info, err := os.Stat(path)
			Must(t, err)
			if info.Size() >= 400_000 {
				t.Fatalf("the file has %d bytes after %d samples", info.Size(), i)
			}
		}
	}
	set, err := Read(path)
	Must(t, err)
	points := set["gpu"].Points
	if len(points) < MaxPoints/4 || len(points) > MaxPoints {
		t.Errorf("there are %d points", len(points))
	}
	stats := set["gpu"].Stats()
	Equal(t, "time covered", points[len(points)-1].End.Sub(points[0].Start), length)
	Equal(t, "time known", stats[job.Power].Known, length)
	Equal(t, "peak", stats[job.Memory].Peak, 79<<30)
	if want := powerSum / float64(steps); math.Abs(stats[job.Power].Mean-want) >= 0.02 {
		t.Errorf("the mean is %v, want %v", stats[job.Power].Mean, want)
	}
}

func TestUnknownIsNotZero(t *testing.T) {
	var journal Journal
	for i := range 1000 {
		sample := values{job.Utilization: 0, job.Power: math.NaN()}
		if i%2 == 0 {
			sample[job.SMActivity] = 80
		}
		addSample(&journal, "gpu", i, time.Second, sample)
	}
	stats, _ := journal.Digest("gpu")
	Equal(t, "the metrics that are known", len(stats), 2)
	Equal(t, "one that was always 0", stats[job.Utilization], job.Stat{Known: 1000 * time.Second})
	Equal(t, "one that was known half the time", stats[job.SMActivity], job.Stat{Mean: 80, Peak: 80, Known: 500 * time.Second})
}

func TestTheProfileTakesTheFirstMetricThatIsKnown(t *testing.T) {
	var journal Journal
	for i, sample := range []values{{job.Utilization: 10, job.SMActivity: 90}, {job.SMActivity: 30}, {job.Power: 1}, {job.Utilization: 140}} {
		addSample(&journal, "gpu", i, time.Second, sample)
	}
	_, profile := journal.Digest("gpu")
	if want := []byte{10, 30, job.NotKnown, 100}; !bytes.Equal(profile.Percent, want) {
		t.Errorf("the profile is %v, want %v", profile.Percent, want)
	}
}

func TestAFileCutAnywhereGivesItsWholeLines(t *testing.T) {
	var journal Journal
	path := filepath.Join(t.TempDir(), job.SeriesFile)
	for i := range 3 {
		addSample(&journal, Task, i, time.Second, values{job.CPUCores: 2})
	}
	Must(t, journal.Flush(path, &Copy{}))
	whole := Content(t, path)
	for size := len(whole); size >= strings.Index(whole, "\n"); size-- {
		Must(t, os.Truncate(path, int64(size)))
		set, err := Read(path)
		Must(t, err)
		Equal(t, "points", len(cmp.Or(set[Task], &Series{}).Points), strings.Count(whole[:size], "}}"))
	}
	_, err := Read(WriteFile(t, path, `{"format":2}`))
	Fails(t, err, "newer gpuwrap")
}

func TestAFileThatCouldNotBeWrittenIsMadeAfresh(t *testing.T) {
	var journal Journal
	var progress Copy
	path := filepath.Join(t.TempDir(), job.SeriesFile)
	addSample(&journal, Task, 0, time.Second, values{job.CPUCores: 2})
	Must(t, journal.Flush(path, &progress))
	Must(t, os.Remove(path))
	addSample(&journal, Task, 1, time.Second, values{job.CPUCores: 4})
	Fails(t, journal.Flush(path, &progress), "no such file")
	Must(t, journal.Flush(path, &progress))
	set, err := Read(path)
	Must(t, err)
	Equal(t, "the CPUs", set[Task].Stats()[job.CPUCores], job.Stat{Mean: 3, Peak: 4, Known: 2 * time.Second})
}
