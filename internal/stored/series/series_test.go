package series

import (
	"cmp"
	"fmt"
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

func TestTwoWeeksStaySmallAndKeepTheirPeaks(t *testing.T) {
	const step, steps = 20 * time.Second, 14 * 24 * 180
	random := rand.New(rand.NewPCG(1, 1))
	path := filepath.Join(t.TempDir(), job.SeriesFile)
	var journal Journal
	var progress Copy
	var sum float64
	var largest int64
	spike := random.IntN(steps)
	for i := range steps {
		values := map[job.Metric]float64{job.Power: 300 + 100*random.Float64(), job.Memory: 1 << 30}
		if sum += values[job.Power]; i == spike {
			values[job.Memory] = 79 << 30
		}
		journal.Add("gpu", epoch.Add(time.Duration(i)*step), epoch.Add(time.Duration(i+1)*step), values)
		if i%100 == 0 || i == steps-1 {
			Must(t, journal.Flush(path, &progress))
			info, err := os.Stat(path)
			Must(t, err)
			largest = max(largest, info.Size())
		}
	}
	set, err := Read(path)
	Must(t, err)
	points, stats := set["gpu"].Points, set["gpu"].Stats()
	Equal(t, "the file stayed under 400 KB", largest < 400_000, true)
	Equal(t, "there are enough points", len(points) >= MaxPoints/4 && len(points) <= MaxPoints, true)
	Equal(t, "time covered", points[len(points)-1].End.Sub(points[0].Start), steps*step)
	Equal(t, "time known", stats[job.Power].Known, steps*step)
	Equal(t, "peak", stats[job.Memory].Peak, 79<<30)
	Equal(t, "the mean is kept", math.Abs(stats[job.Power].Mean-sum/steps) < 0.02, true)
}

func TestUnknownIsNotZero(t *testing.T) {
	var journal Journal
	for i := range 5000 {
		values := map[job.Metric]float64{job.Utilization: 0, job.Power: math.NaN()}
		if i%2 == 0 {
			values[job.SMActivity] = 80
		}
		journal.Add("gpu", epoch.Add(time.Duration(i)*time.Second), epoch.Add(time.Duration(i+1)*time.Second), values)
	}
	stats, _ := journal.Digest("gpu")
	Equal(t, "stats", fmt.Sprint(stats), "map[sm_activity:{80 80 41m40s} utilization:{0 0 1h23m20s}]")
}

func TestAFileCutAnywhereGivesItsWholeLines(t *testing.T) {
	var journal Journal
	path := filepath.Join(t.TempDir(), job.SeriesFile)
	for i := range 5 {
		journal.Add(Task, epoch.Add(time.Duration(i)*time.Second), epoch.Add(time.Duration(i+1)*time.Second), map[job.Metric]float64{job.CPUCores: 2})
	}
	Must(t, journal.Flush(path, &Copy{}))
	whole := Content(t, path)
	for size := strings.Index(whole, "\n"); size <= len(whole); size++ {
		set, err := Read(WriteFile(t, path, whole[:size]))
		Must(t, err)
		Equal(t, "points", len(cmp.Or(set[Task], &Series{}).Points), strings.Count(whole[:size], "}}"))
	}
	_, err := Read(WriteFile(t, path, `{"format":2}`))
	Fails(t, err, "newer gpuwrap")
}
