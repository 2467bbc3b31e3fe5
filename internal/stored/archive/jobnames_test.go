package archive

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// withEveryKindOfJob has the first five elements of array 7, which has ten, and the heterogeneous job 299.
// Its step 0 spans two components, and each of those has a step of its own.
func withEveryKindOfJob(t *testing.T) *fixture {
	f := newFixture(t)
	for index := range 5 {
		record := newRecord(fmt.Sprint("7_", index))
		record.Array = &job.ArrayShape{Last: 9, Stride: 1, Count: 10}
		f.store(record)
	}
	for _, place := range [][3]int{{0, 0, 0}, {0, 1, 1}, {1, 0, 0}, {2, 0, 1}} {
		record := newRecord("299")
		record.Step = fmt.Sprint(place[0])
		record.Task = place[1]
		record.Component = place[2]
		f.store(record)
	}
	return f
}

func TestEachOfSlurmsNamesSelectsItsRuns(t *testing.T) {
	f := withEveryKindOfJob(t)
	for arg, want := range map[string]string{
		"7_[1-2]": "7_1.0 7_2.0", "7_[3-9%2]": "7_3.0 7_4.0", "7_[0,2-8:2]": "7_0.0 7_2.0 7_4.0", "7_[0-9:4]:1": "7_0.0 7_4.0",
		"7_[3]": "7_3.0", "7_4.0": "7_4.0", "7_4.extern": "7_4.0",
		"299.extern": "299.0 299.0 299.1 299.2", "299.0+1": "299.0 299.0",
		"299+0": "299.0 299.0 299.1", "299+1": "299.0 299.0 299.2", "299+1.2": "299.2", "299+1.extern": "299.0 299.0 299.2",
		"300": "299.0 299.0 299.2", "300.2": "299.2",
	} {
		var got []string
		for _, run := range f.runs(arg) {
			got = append(got, run.JobID()+"."+run.Step)
		}
		Equal(t, arg, strings.Join(got, " "), want)
	}
	for arg, want := range map[string]string{
		"7_[5-9]": "job 7_[5-9] is not in", "299+2": "no task of job 299+2", "299+1.1": "step 1 of job 299+1 did not run",
		"301": "job 301 is not in", "299.TBD": "step TBD", "299+7:1": "has no run", "7_[1-4,6,+": "is cut short",
	} {
		_, err := f.Select([]string{arg}, "").OnlyRuns()
		Fails(t, err, want)
	}
}

func TestANameThatBringsInMoreIsMarked(t *testing.T) {
	f := withEveryKindOfJob(t)
	for arg, isWidened := range map[string]bool{
		"299": false, "299.0": false, "299+1.2": false, "299+1:3": false, "7_[1-2]": false,
		"299.extern": true, "7_1.-4": true, "299+1": true, "300": true, "299.0+1": true, "299+1:1": true,
	} {
		Equal(t, arg, len(f.Select([]string{arg}, "").Widened) > 0, isWidened)
	}
}

type silentLister struct{}

func (silentLister) Serves(string) bool                              { return false }
func (silentLister) Elements(context.Context, string) []slurm.Listed { return nil }

func TestAListOfElementsLacksOnlyItsOwn(t *testing.T) {
	selection := withEveryKindOfJob(t).Select([]string{"7_[3-6]"}, "")
	selection.AddUnrecorded(t.Context(), silentLister{})
	Equal(t, "the elements without a record", fmt.Sprint(selection.Unrecorded), "[{7 5  } {7 6  }]")
	Equal(t, "those without a name", selection.Unnamed, 0)
}
