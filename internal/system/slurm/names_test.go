package slurm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const aSLUID = "s23DMB6K0TG301"

func TestEveryFormOfAJobsIDIsTaken(t *testing.T) {
	for word, want := range map[string]string{
		"123": "", "123_4": "", "123_4.0": "", "123_[1-4]": "", "123_[1,3,5-9:2]": "", "123+0": "", "123+1.0": "", "123+0.batch": "",
		"123.batch": "", "123.extern": "", "123.interactive": "", "123.TBD": "", aSLUID: "", aSLUID + ".0": "",
		"123_[1-4%2]": "123_[1-4]", "123_[7]": "123_7", "123_[7%1]": "123_7", "123_*": "123", "123.0+1": "123.0",
		"1234567.bat+": "1234567.batch", "12345678.ex+": "12345678.extern", "123_4.inter+": "123_4.interactive",
		"123.-6": "123.interactive", "123.-5": "123.batch", "123.-4": "123.extern", "123.4294967291": "123.batch",
	} {
		name, err := ParseJobName(word)
		Must(t, err)
		if want == "" {
			want = word
		}
		Equal(t, word, name.String(), want)
	}
	for _, word := range []string{"", "12_[]", "12_[4-1]", "12_[a]", "12_[1-4:x]", "12_[1%]", "12_4+1", "12+x", "12.-1", "12.x+", "sweepbaseline1"} {
		_, err := ParseJobName(word)
		Equal(t, word+" being no job", errors.Is(err, ErrNoJobName), true)
	}
	for _, word := range []string{"123_[1-4,7,+", "123_[1,3,5,7,9,11,", "123_[1,3,...%2]", "12345678_12+", "123456789.1+"} {
		_, err := ParseJobName(word)
		Fails(t, err, "is cut short", "sacct -P")
	}
}

func TestAJobNameIsReadBackAsItIsPrinted(t *testing.T) {
	pieces := []string{"1", "23", "_", "_[", "]", "-", ",", ":", "%", "+", ".", "batch", "ex", "*", "/", aSLUID}
	random := rand.New(rand.NewPCG(7, 8))
	for range Rounds(50_000) {
		word := "7"
		for range random.IntN(7) {
			word += pieces[random.IntN(len(pieces))]
		}
		name, err := ParseJobName(word)
		if err != nil {
			continue
		}
		again, _ := ParseJobName(name.String())
		Equal(t, word, again, name)
		Equal(t, word+" leading to a path", strings.ContainsAny(name.ID(), "/.*"), false)
	}
}

func TestStepsInSlurmsRecordsGetTheirUsualNames(t *testing.T) {
	for id, want := range map[string]string{"7.0+1": "7 0 ", "7.-5": "7 batch ", "8@7": "8  7", "7@N/A": "7  "} {
		record, _ := parseRecord(id + "|1|RUNNING|1|2|5:00")
		Equal(t, id, fmt.Sprint(record.ID, " ", record.Step, " ", record.Leader), want)
	}
}

func TestASLUIDIsResolvedByWhoeverKnowsIt(t *testing.T) {
	for _, known := range []string{"--user=*", "--jobs=" + aSLUID, "--starttime=2026-*"} {
		client := clientWith(t, "case $* in *"+known+") echo 's23DMB6K0TG300|1+0'; echo '"+aSLUID+"|1+1';; *) exit 1;; esac")
		name, err := client.Resolve(t.Context(), JobName{Number: aSLUID, Step: "0"})
		Must(t, err)
		Equal(t, "the job, by "+known, name.String(), "1+1.0")
	}
	_, err := clientWith(t, "").Resolve(t.Context(), JobName{Number: aSLUID})
	Fails(t, err, "neither squeue nor sacct", aSLUID)
	Equal(t, "when it was made", madeAt(aSLUID).UTC().Format(time.DateOnly), "2026-12-31")
}

func TestOnlyTheNamedElementsDecideTheStanding(t *testing.T) {
	client := clientWith(t, "echo '7_0|1|RUNNING|None|'; echo '7_1-4%1|1|PENDING|JobArrayTaskLimit|'")
	standing, _ := client.Standing(t.Context(), "7_[1-4]")
	Contains(t, standing.String(), "job 7_[1-4] is pending", "JobArrayTaskLimit")
	_, isKnown := client.Standing(t.Context(), "7_[5-9]")
	Equal(t, "other elements being known", isKnown, false)
}

func TestTheHooksIDForAJobIsFound(t *testing.T) {
	client := clientWith(t, "echo 7 7+0; echo 8 7+1; echo 12 9_4; echo 13 9_5")
	for word, want := range map[string]string{"7+1": "8", "9_4.extern": "12", "5.batch": "5"} {
		name, _ := ParseJobName(word)
		id, err := client.OwnID(t.Context(), name)
		Must(t, err)
		Equal(t, word, id, want)
	}
	_, err := client.OwnID(t.Context(), JobName{Number: "9", Elements: "4-5"})
	Fails(t, err, "lists 2 jobs")
}

func TestATasksComponentIsThatOfItsNode(t *testing.T) {
	const lists = " SLURM_JOB_NODELIST_HET_GROUP_0=n1 SLURM_JOB_NODELIST_HET_GROUP_1=n[2-3]"
	for ids, want := range map[string]int{
		"SLURM_JOB_ID_HET_GROUP_0=7 SLURM_JOB_ID_HET_GROUP_1=8": 1,
		"SLURM_JOB_ID_HET_GROUP_0=7 SLURM_JOB_ID_HET_GROUP_1=7": 0,
		"SLURM_JOB_ID_HET_GROUP_0=3 SLURM_JOB_ID_HET_GROUP_1=4": 0,
	} {
		Equal(t, ids, Env(Getenv(ids+lists)).Component(Task{Job: Job{ID: "7", Node: "n3"}}), want)
	}
}
