package stacks

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var epoch = time.Unix(1_800_000_000, 0).UTC()

func randomRecording(random *rand.Rand) *Recording {
	names := []string{"train.py", "", "a \"b\"\n.py", "<módulo>", "\x1b[2J", `{"span":`}
	name := func() string { return names[random.IntN(len(names))] }
	recording := &Recording{Stacks: make([][]job.Frame, 1+random.IntN(6))}
	for i := range 1 + random.IntN(3) {
		recording.Lanes = append(recording.Lanes, Lane{Role: RoleRank, PID: i, Rank: new(i), Program: name(), Main: i%2 == 0})
	}
	for i := range recording.Stacks {
		for range random.IntN(5) {
			recording.Stacks[i] = append(recording.Stacks[i], job.Frame{File: name(), Line: random.IntN(4) - 1, Function: name()})
		}
	}
	length := func() time.Duration { return time.Duration(1+random.IntN(999)) << random.IntN(30) }
	spent := func() Spent {
		one := Spent{random.IntN(len(recording.Lanes)), random.IntN(len(recording.Stacks)), states[random.IntN(len(states))], length(), Plain}
		if one.State == Asleep {
			one.Sleep = append(sleeps[:], Plain)[random.IntN(len(sleeps)+1)]
		}
		return one
	}
	at := epoch
	for range 1 + random.IntN(4) {
		added := Span{Start: at, End: at.Add(length()), Spent: []Spent{spent(), spent()}}
		recording.Spans = append(recording.Spans, added)
		recording.Samples = append(recording.Samples, Sample{at.UnixNano(), spent()})
		at = added.End
	}
	return recording
}

func written(t testing.TB, recording *Recording) []byte {
	path := filepath.Join(t.TempDir(), job.StacksFile)
	Must(t, Write(path, recording))
	return []byte(Content(t, path))
}

// checkPositions holds a recording to what Read promises of any file.
func checkPositions(t testing.TB, recording *Recording) {
	t.Helper()
	var all []Spent
	for _, span := range recording.Spans {
		all = append(all, span.Spent...)
		Equal(t, "a span ends before it starts", span.End.Before(span.Start), false)
	}
	for _, sample := range recording.Samples {
		all = append(all, sample.Spent)
	}
	for _, spent := range all {
		if !isWithin(int64(spent.Lane), recording.Lanes) || !isWithin(int64(spent.Stack), recording.Stacks) || spent.Time < 0 {
			t.Fatalf("%+v is impossible", spent)
		}
	}
}

func TestARecordingIsReadAsItWasWritten(t *testing.T) {
	for seed := range uint64(Rounds(40)) {
		want := randomRecording(rand.New(rand.NewPCG(seed, 0)))
		content := written(t, want)
		got, err := decode(bytes.NewReader(content), true)
		Must(t, err)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: read %+v, want %+v", seed, got, want)
		}
		got, err = decode(bytes.NewReader(content), false)
		Must(t, err)
		Equal(t, "samples that were not asked for", len(got.Samples), 0)
	}
}

// A file of format 1 must stay readable, so this one is never made afresh.
const formatOne = `{"format":1}
{"lane":{"position":0,"role":"rank","pid":41,"program":"python","main":true}}
{"tables":{"names":["train.py","main","load"],"frames":[0,1,9,0,2,4],"calls":[0,0,1,1],"stacks":[2,0]}}
{"span":{"start_ns":1000000000,"end_ns":2000000000,"unit_ns":100000000,"spent":[0,0,1,7,0,1,2,3]}}
{"lane":{"position":0,"role":"rank","pid":41,"rank":3,"program":"python","main":true}}
{"a later kind of line":{}}
{"samples":{"start_ns":1500000000,"unit_ns":1000000,"looks":[0,0,0,10,0,0,0,3,12,12]}}
`

func TestTheStoredFormat(t *testing.T) {
	recording, err := ReadWithSamples(WriteFile(t, filepath.Join(t.TempDir(), job.StacksFile), formatOne))
	Must(t, err)
	Equal(t, "lanes", len(recording.Lanes), 1)
	Equal(t, "the rank that was learnt later", *recording.Lanes[0].Rank, 3)
	Equal(t, "stacks", fmt.Sprint(recording.Stacks), "[[train.py:4 in load train.py:9 in main] []]")
	Equal(t, "time", fmt.Sprint(recording.Spans[0].Spent), "[{0 0 disk 700ms } {0 1 asleep 300ms }]")
	Equal(t, "samples", fmt.Sprint(recording.Samples), "[{1500000000 {0 0 running 10ms }} {1512000000 {0 0 stopped 12ms }}]")
}

func TestAFileThatIsCutShortKeepsItsWholeLines(t *testing.T) {
	whole := randomRecording(rand.New(rand.NewPCG(7, 0)))
	content := written(t, whole)
	for length := bytes.IndexByte(content, '\n'); length <= len(content); length++ {
		got, err := decode(bytes.NewReader(content[:length]), true)
		Must(t, err)
		checkPositions(t, got)
		wholeLines := content[:bytes.LastIndexByte(content[:min(length+1, len(content))], '\n')]
		Equal(t, "spans", len(got.Spans), bytes.Count(wholeLines, []byte(`
{"span":`)))
		Equal(t, "they are the first", fmt.Sprint(got.Spans), fmt.Sprint(whole.Spans[:len(got.Spans)]))
	}
}

func TestALostLineOfTablesNeverGivesTimeToAnotherStack(t *testing.T) {
	const rest = `
{"tables":{"stacks":[1]}}
{"span":{"start_ns":3,"end_ns":4,"unit_ns":1,"spent":[0,0,0,5,0,2,0,6]}}`
	for _, damaged := range []string{`{"tables":{"stac`, `{"tables":{"stacks":[99]}}`, `{"tables":{"calls":[3,0]}}`, `{"tables":{"frames":[0]}}`} {
		recording, err := decode(strings.NewReader(formatOne+damaged+rest), false)
		Must(t, err)
		Equal(t, "the time after "+damaged, fmt.Sprint(recording.Spans[0].Spent), "[{0 0 running 5ns }]")
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for _, content := range []string{"", "stacks\n", `{"format":2}`, formatOne + strings.Repeat("x", maxLineSize+1)} {
		path := WriteFile(t, filepath.Join(t.TempDir(), job.StacksFile), content)
		_, err := Read(path)
		Fails(t, err, path)
	}
}

func TestASmallFileCannotUnfoldWithoutBound(t *testing.T) {
	const depth = 3000
	deep := tablesLine{Names: []string{"f"}, Frames: numbers{0, 0, 1}, Stacks: slices.Repeat(numbers{depth}, depth)}
	for caller := range int64(depth) {
		deep.Calls = append(deep.Calls, caller, 0)
	}
	d := decoder{calls: []call{{}}, depths: []int{0}, unfolded: maxReadUnfolded - 10*depth}
	Equal(t, "all was taken", d.addTables(&deep), false)
	Equal(t, "stacks", len(d.Stacks), 9)
}

func TestDamageAnywhereLeavesAPossibleRecording(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	content := written(t, randomRecording(random))
	const noise = "-0123456789,[]{}\n\x00"
	header := bytes.IndexByte(content, '\n') + 1
	for range Rounds(1000) {
		damaged := slices.Clone(content)
		for range 1 + random.IntN(4) {
			damaged[header+random.IntN(len(damaged)-header)] = noise[random.IntN(len(noise))]
		}
		recording, err := decode(bytes.NewReader(damaged), true)
		Must(t, err)
		checkPositions(t, recording)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Add(written(f, randomRecording(rand.New(rand.NewPCG(1, 0)))))
	f.Fuzz(func(t *testing.T, content []byte) {
		recording, err := decode(bytes.NewReader(content), true)
		if err == nil {
			checkPositions(t, recording)
		}
	})
}

func TestADamagedSpanCostsOnlyItsOwnTimeAndIsCounted(t *testing.T) {
	const tables = `{"format":1}
{"lane":{"position":0,"role":"rank"}}
{"tables":{"stacks":[0]}}
{"span":{"start_ns":0,"end
   
{"tables":{"stacks":[0]}}
{"span":{"start_ns":0,"end_ns":9,"unit_ns":1,"spent":[0,1,4,5]}}
{"span":{"start_ns":9,"en`
	recording, err := decode(strings.NewReader(tables), false)
	Must(t, err)
	Equal(t, "the time", recording.Spans[0].Spent[0], Spent{Stack: 1, State: Asleep, Time: 5, Sleep: InLock})
	Equal(t, "damaged lines, without the torn last one", recording.Damaged, 1)
}
