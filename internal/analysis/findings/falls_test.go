package findings

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var loadStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// level is a load that holds for some seconds.
type level struct {
	seconds int
	load    float64
}

func loadsOfLevels(levels ...level) (loads []stretch) {
	at := loadStart
	for _, l := range levels {
		for range l.seconds {
			loads = append(loads, stretch{at, at.Add(time.Second), l.load})
			at = at.Add(time.Second)
		}
	}
	return loads
}

func describeFall(loads []stretch) string {
	found, isSlowdown := findFall(loads)
	if !isSlowdown || !mayFall(loads) {
		return "none"
	}
	return fmt.Sprintf("%.0f to %.0f at %v for %v", found.before.load, found.low.load, found.low.start.Sub(loadStart), found.low.length())
}

func TestFallsInTheLoad(t *testing.T) {
	for _, c := range []struct {
		name   string
		levels []level
		want   string
	}{
		{"a lasting fall", []level{{20, 0}, {380, 95}, {100, 20}, {3, 0}}, "95 to 20 at 6m40s for 1m40s"},
		{"an early one", []level{{20, 95}, {20, 12}}, "95 to 12 at 20s for 20s"},
		{"a long one that passed", []level{{100, 90}, {100, 30}, {100, 90}}, "90 to 30 at 1m40s for 1m40s"},
		{"a GPU that stops for half of the run", []level{{100, 90}, {100, 0}}, "90 to 0 at 1m40s for 1m40s"},
		{"a fall after a start-up that used the GPU", []level{{2, 10}, {600, 0}, {400, 95}, {1400, 20}}, "95 to 20 at 16m42s for 23m20s"},
		{"a fall after a start-up at a low load", []level{{120, 3}, {400, 95}, {200, 20}}, "95 to 20 at 8m40s for 3m20s"},
		{"a fall after a long checkpoint", []level{{300, 95}, {110, 0}, {300, 95}, {200, 20}}, "80 to 20 at 11m50s for 3m20s"},
		{"no load", []level{{100, 0}}, "none"},
		{"no samples", nil, "none"},
		{"a level load", []level{{10, 0}, {300, 95}, {10, 0}}, "none"},
		{"a small fall", []level{{200, 95}, {200, 75}}, "none"},
		{"a rise", []level{{100, 20}, {300, 95}}, "none"},
		{"a checkpoint at the end", []level{{200, 95}, {40, 0}}, "none"},
		{"a checkpoint in the middle", []level{{200, 95}, {50, 0}, {200, 95}}, "none"},
		{"a slow last moment", []level{{300, 95}, {8, 20}}, "none"},
		{"a burst of tuning", []level{{12, 100}, {400, 30}}, "none"},
		{"evaluation in each epoch", []level{{100, 95}, {40, 30}, {100, 95}, {40, 30}, {100, 95}, {40, 30}}, "none"},
		{"evaluation in each of two long epochs", []level{{70, 95}, {70, 30}, {70, 95}, {70, 30}}, "none"},
	} {
		Equal(t, c.name, describeFall(loadsOfLevels(c.levels...)), c.want)
	}
}

func TestNoiseIsNoFallAndHidesNone(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 1))
	for round := range Rounds(100) {
		before := 60 + random.IntN(100)
		loads := loadsOfLevels(level{before, 75}, level{60, 75})
		for i := range loads {
			loads[i].load += 50*random.Float64() - 25
		}
		Equal(t, fmt.Sprint("noise alone, round ", round), describeFall(loads), "none")
		for i := before; i < len(loads); i++ {
			loads[i].load /= 4
		}
		found, isSlowdown := findFall(loads)
		Equal(t, fmt.Sprint("a fall in it, round ", round), isSlowdown, true)
		Equal(t, fmt.Sprint("its second, round ", round), int(found.low.start.Sub(loadStart).Seconds()), before)
	}
}
