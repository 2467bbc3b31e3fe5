package stacks

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var mainLane = Lane{Role: RoleRank, PID: 41, Program: "python", Main: true}

// smallLimits are reached within a few spans.
var smallLimits = limits{
	lanes: 8, stacks: 64, calls: 200, frames: 200, nameBytes: 2000, unfolded: 400,
	spans: 32, fewestSpans: 8, entries: 200, samples: 100, tailBytes: 20_000,
}

// stackAt has a frame for each line, innermost first.
func stackAt(lines ...int) *Stack {
	var frames []job.Frame
	for _, line := range lines {
		frames = append(frames, job.Frame{File: "train.py", Line: line, Function: "main"})
	}
	return NewStack(frames)
}

func second(count int) time.Time { return epoch.Add(time.Duration(count) * time.Second) }

func recordingOf(t *testing.T, journal *Journal) *Recording {
	recording, err := decode(bytes.NewReader(journal.encode()), true)
	Must(t, err)
	return recording
}

// timesBy adds up the spans' time.
func timesBy[Key comparable](r *Recording, key func(Spent) Key) map[Key]time.Duration {
	times := map[Key]time.Duration{}
	for _, span := range r.Spans {
		for _, spent := range span.Spent {
			times[key(spent)] += spent.Time
		}
	}
	return times
}

func TestAFlushOnlyAppendsAndRecoversFromAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), job.StacksFile)
	var journal Journal
	var copied Copy
	addSpan := func(line int) {
		journal.Add(mainLane, stackAt(line, 1), Running, time.Second)
		journal.CloseSpan(second(line), second(line+1))
	}
	Must(t, journal.Flush(path, &copied))
	Equal(t, "files of an empty journal", len(Glob(path)), 0)
	addSpan(2)
	Must(t, journal.Flush(path, &copied))
	before := Content(t, path)
	addSpan(3)
	Must(t, journal.Flush(path, &copied))
	Equal(t, "the file begins as it did", strings.HasPrefix(Content(t, path), before), true)

	Must(t, os.Remove(path))
	addSpan(4)
	Fails(t, journal.Flush(path, &copied), "no such file")
	Must(t, journal.Flush(path, &copied))
	recording, err := Read(path)
	Must(t, err)
	Equal(t, "spans", len(recording.Spans), 3)
}

func TestALaneKeepsItsTimeWhenItLearnsItsRank(t *testing.T) {
	var journal Journal
	ranked := mainLane
	ranked.Rank = new(5)
	for _, lane := range []Lane{mainLane, ranked, mainLane} {
		journal.Add(lane, stackAt(1), Running, time.Second)
	}
	journal.CloseSpan(second(0), second(3))
	recording := recordingOf(t, &journal)
	Equal(t, "the rank", *recording.Lanes[0].Rank, 5)
	Equal(t, "time", fmt.Sprint(recording.Spans[0].Spent), "[{0 0 running 3s }]")
}

func TestWhatIsTooDeepOrTooLongIsCutShort(t *testing.T) {
	frames := make([]job.Frame, 600)
	frames[0].File = strings.Repeat("long/", 1000) + "train.py"
	stack := NewStack(frames)
	Equal(t, "depth", len(stack.Frames), 512)
	Equal(t, "the length of the name", len(stack.Frames[0].File), 1024)
	Equal(t, "its end", filepath.Base(stack.Frames[0].File), "train.py")
	Equal(t, "it still stands for those frames", stack.Has(frames), true)
	Equal(t, "it stands for others", stack.Has(frames[1:]), false)
}

// Whatever is added, and whenever files are flushed, they all say the same, keep all the time, and stay within the limits.
func TestAJournalKeepsAllTimeWithinItsLimits(t *testing.T) {
	for seed := range uint64(Rounds(6)) {
		random := rand.New(rand.NewPCG(seed, 0))
		journal := Journal{limits: smallLimits}
		dir := t.TempDir()
		copies := map[string]*Copy{filepath.Join(dir, "node"): {}, filepath.Join(dir, "archive"): {}}
		want := map[State]time.Duration{}
		lasting := stackAt(1)
		const spans = 150
		for i := range spans {
			for range 1 + random.IntN(40) {
				lane := Lane{Role: RoleRank, PID: random.IntN(1 + int(seed*seed)), Main: true}
				stack := []*Stack{lasting, {}, stackAt(random.IntN(500), random.IntN(5), 1)}[random.IntN(3)]
				state := states[random.IntN(len(states))]
				spent := time.Duration(random.IntN(200)) * time.Millisecond
				journal.Add(lane, stack, state, spent)
				journal.AddSample(second(i), lane, stack, state, spent)
				want[state] += spent
			}
			journal.CloseSpan(second(i), second(i+1))
			Equal(t, "it is over its limits", journal.isOverLimits(), false)
			for path, copied := range copies {
				if i == spans-1 || random.IntN(20) == 0 {
					Must(t, journal.Flush(path, copied))
				}
			}
		}
		recording := recordingOf(t, &journal)
		Equal(t, "time by state", fmt.Sprint(timesBy(recording, func(s Spent) State { return s.State })), fmt.Sprint(want))
		reached := epoch
		for _, span := range recording.Spans {
			Equal(t, "the start of a span", span.Start, reached)
			reached = span.End
		}
		Equal(t, "the end of the last", reached, second(spans))
		for path := range copies {
			stored, err := ReadWithSamples(path)
			Must(t, err)
			Equal(t, "the file has what the journal has", reflect.DeepEqual(stored, recording), true)
		}
	}
}

func TestThinnedSamplesKeepTheirShares(t *testing.T) {
	var samples []sample
	for i := range 40_000 {
		// Each of the two stacks has half the time, one in few long looks and one in many short ones.
		added := entry{where{stack: 0}, 5 * time.Millisecond}
		if i%10 == 0 {
			added = entry{where{stack: 1}, 45 * time.Millisecond}
		}
		samples = append(samples, sample{int64(i), added})
	}
	samples = thinSamples(samples, 4000)
	var times [2]time.Duration
	for _, kept := range samples {
		times[kept.stack] += kept.time
	}
	Equal(t, "they are few enough", len(samples) <= 4000, true)
	for _, spent := range times {
		Equal(t, fmt.Sprint(spent, " is about three minutes"), (spent-3*time.Minute).Abs() < 12*time.Second, true)
	}
}

// Eight ranks and their workers run a hundred lines, with tens of thousands of stacks below them.
// Spans are longer here than the sampler's, and as many are merged; the benchmark has the true number.
func TestTwoWeeksStayWithinAFewMBAndKeepTheirShares(t *testing.T) {
	const looks = 400
	spans := max(Rounds(800), 200)
	length := (14 * 24 * time.Hour / time.Duration(spans)).Truncate(looks * time.Millisecond)
	const lateLine = 777
	random := rand.New(rand.NewPCG(1, 0))
	lines := rand.NewZipf(random, 1.1, 3, 99)
	inLibrary := rand.NewZipf(random, 1.1, 3, 299)
	var journal Journal
	want := map[int]time.Duration{}
	for i := range spans {
		for look := range looks {
			lane := Lane{Role: RoleRank, PID: look % 8, Program: "python", Main: true}
			line := int(lines.Uint64())
			spent := 16 * length / looks
			switch {
			case look >= looks/2:
				lane.Role = RoleWorker
				line += 100
				spent *= 4
			case i >= spans*99/100 && look < looks/4:
				line = lateLine
			}
			journal.Add(lane, stackAt(1000+int(inLibrary.Uint64()), line, 1), Running, spent)
			want[line] += spent
		}
		journal.CloseSpan(epoch.Add(time.Duration(i)*length), epoch.Add(time.Duration(i+1)*length))
	}
	size := len(journal.encode())
	Equal(t, fmt.Sprint(size, " bytes are under 3 MB"), size < 3e6, true)
	recording := recordingOf(t, &journal)
	Equal(t, fmt.Sprint(len(recording.Spans), " spans are over 100"), len(recording.Spans) > 100, true)
	got := timesBy(recording, func(s Spent) int {
		frames := recording.Stacks[s.Stack]
		if len(frames) < 2 {
			return -1
		}
		return frames[len(frames)-2].Line
	})
	ranksTime := 8 * length * time.Duration(spans)
	for line := -1; line <= lateLine; line++ {
		whole := ranksTime
		if line >= 100 && line < 200 {
			whole *= 4
		}
		if miss := math.Abs(float64(got[line]-want[line])) / float64(whole); miss > 0.01 {
			t.Errorf("line %d has %v, want %v: %.3f of its threads' time", line, got[line], want[line], miss)
		}
	}
	Equal(t, "what began late has most of its time", got[lateLine] > want[lateLine]*3/4, true)
}
