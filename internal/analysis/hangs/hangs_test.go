package hangs

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// standing makes a rank of each word, such as "sleep:3" for a wait and a line. A "~" at its end means that it loops.
func standing(words string) (ranks []job.StillRank) {
	for number, word := range strings.Fields(words) {
		word, loops := strings.CutSuffix(word, "~")
		wait, lineText, _ := strings.Cut(word, ":")
		rank := job.StillRank{Rank: number, Wait: job.Wait(wait), Loops: loops, Computes: wait == "spin"}
		if line, err := strconv.Atoi(lineText); err == nil {
			rank.Where = &job.Frame{File: "/home/u/train.py", Line: line, Function: "f"}
		}
		ranks = append(ranks, rank)
	}
	return ranks
}

func TestWhoIsToBlame(t *testing.T) {
	for ranks, want := range map[string]string{
		"lock:1":                                "rank 0 stays at train.py:1 in f",
		"collective:1 collective:1":             "all 2 ranks wait at train.py:1 in f",
		"spin:1 spin:1":                         "all 2 ranks wait at train.py:1 in f",
		"collective:1 sleep:2 collective:1":     "rank 1 stays at train.py:2 in f, while 2 ranks wait at train.py:1 in f",
		"sleep:2 collective:1":                  "rank 0 stays at train.py:2 in f, while rank 1 waits at train.py:1 in f",
		"sleep:1 collective:2 sleep:1":          "rank 1 stays at train.py:2 in f, while 2 ranks wait",
		"sleep:1~ sleep:2~ sleep:1~":            "rank 1 stays at train.py:2",
		"collective:1 exited collective:1":      "rank 1 has exited, while 2 ranks wait",
		"exited exited lock:1":                  "rank 2 stays at train.py:1 in f, while rank 0 and 1 other have exited",
		"stopped:1 collective:1":                "rank 0 stays at train.py:1 in f (stopped by a signal or a debugger), while",
		"lock:1 lock:1 lock:1 disk:2 sleep:3~":  "rank 3 stays at train.py:2 in f, while 3 ranks wait at train.py:1 in f, with 1 rank elsewhere",
		"collective:1 collective:1 idle:2":      "rank 2 stays",
		"unknown":                               "rank 0 stays in its program",
		"exited exited exited collective:1":     "rank 0 and 2 others have exited, while rank 3 waits",
		"collective:1 loader:2 collective:1":    "rank 1 stays at train.py:2 in f (DataLoader)",
		"collective:1 collective:1 spin:2 lock": "rank 3",
	} {
		t.Run(ranks, func(t *testing.T) {
			verdict := Judge(standing(ranks))
			if verdict == nil {
				t.Fatal("it is no hang")
			}
			if got := Describe(verdict); !strings.HasPrefix(got, want) {
				t.Errorf("it says %q, want %q", got, want)
			}
		})
	}
}

func TestWhatIsNoHang(t *testing.T) {
	for _, ranks := range []string{
		"", "exited", "idle:1", "idle:1 idle:2", "sleep:1~", "sleep:1~ sleep:1~", "spin:1", "stopped:1 stopped:2", "idle:1 exited",
		"idle:1 collective:2 collective:2", "idle:1 input:2",
	} {
		Equal(t, strconv.Quote(ranks)+" being a hang", Judge(standing(ranks)) != nil, false)
	}
}

func TestTheOddRankOfManyIsNamedInASmallVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	waits := []string{"collective", "lock", "input", "disk", "sleep", "spin"}
	for range Rounds(400) {
		ranks := standing(strings.Repeat(waits[random.IntN(len(waits))]+":1 ", 3+random.IntN(300)))
		odd := random.IntN(len(ranks))
		ranks[odd] = standing(waits[random.IntN(len(waits))] + ":2")[0]
		ranks[odd].Rank = odd
		random.Shuffle(len(ranks), func(i, j int) { ranks[i], ranks[j] = ranks[j], ranks[i] })
		Equal(t, "the rank that is named", Judge(ranks).Groups[0].First.Rank, odd)

		for i := range ranks {
			ranks[i].Where = &job.Frame{Line: i}
		}
		verdict := Judge(ranks)
		Equal(t, "groups", len(verdict.Groups), min(len(ranks), maxGroups))
		Equal(t, "ranks", verdict.Ranks, len(ranks))
	}
}

func TestAFirstRankThatOnlyLooksIdleIsNamedIfTheOthersTrain(t *testing.T) {
	ranks := standing("idle:1 collective:2")
	ranks[1].Innermost = &job.Frame{Function: "all_reduce"}
	Equal(t, "the rank that is named", Judge(ranks).Groups[0].First.Rank, 0)
}
