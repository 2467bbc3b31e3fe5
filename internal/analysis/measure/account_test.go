package measure

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestHabitualTimeLeavesOutDominantSpells(t *testing.T) {
	for _, c := range []struct {
		name   string
		spells []int64
		want   int64
	}{
		{"even spells", []int64{10, 10, 10, 10}, 40},
		{"one long spell", []int64{10, 10, 60, 10, 10}, 40},
		{"two long spells", []int64{450, 10, 450, 10}, 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			var account Account
			for _, length := range c.spells {
				account.addSpell(IdleHostWork, 0, length)
			}
			account.finish()
			Equal(t, "the habitual time", account.Habitual(IdleHostWork), c.want)
		})
	}
	t.Run("the second longest is unknown", func(t *testing.T) {
		account := Account{Times: Times{IdleHostWork: 100}, Longest: Times{IdleHostWork: 60}}
		Equal(t, "the habitual time", account.Habitual(IdleHostWork), 40)
	})
}

func TestTimesSurviveJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(500) {
		var stored, read Times
		for range random.IntN(6) {
			stored[random.IntN(len(stored))] = random.Int64N(maxTime) - maxTime/2
		}
		encoded, err := json.Marshal(stored)
		Must(t, err)
		Must(t, json.Unmarshal(encoded, &read))
		Equal(t, string(encoded), read, stored)
	}
}

func TestTimesSkipTheCategoriesOfLaterReleases(t *testing.T) {
	var read Times
	Must(t, json.Unmarshal([]byte(`{"daydreaming":4,"copy":3}`), &read))
	Equal(t, "the times", read, Times{Copy: 3})
}

func TestClasses(t *testing.T) {
	for _, c := range []struct {
		kind trace.Kind
		name string
		want class
	}{
		{trace.Kernel, "ncclDevKernel_AllGather", collective},
		{trace.Kernel, "ampere_sgemm_128x64_nn", plainMath},
		{trace.Kernel, "cutlass_80_tensorop_s1688gemm_sgemm", compute},
		{trace.Call, "cudaMemcpyAsync", copyCall},
		{trace.Call, "cudaMemcpy", blockingCopyCall},
		{trace.Call, "cuMemMap", allocating},
		{trace.Call, "cudaGetDevice", ignored},
		{trace.Range, "ProfilerStep#12", profilerStep},
		{trace.Range, "training_step 3", trainingStep},
		{trace.Range, "Batch [7]", iteration},
		{trace.Range, "Optimizer.step", namedRange},
		{trace.Range, "grad all-reduce", messaging},
		{trace.Range, "MPI_Wait", messaging},
		{trace.Range, "aten::all_reduce", operator},
		{trace.Range, "AddmmBackward0", operator},
		{trace.Range, "Backward", namedRange},
	} {
		got := classify(c.kind, c.name)
		if c.kind == trace.Kernel {
			got = classifyKernel(kernels.Describe(c.name))
		}
		Equal(t, "the class of "+c.name, got, c.want)
	}
}

func TestTalliesAreBounded(t *testing.T) {
	tallies := Tallies{}
	for i := range maxNames + 5 {
		tallies.AddAll([]Tally{{Name: strconv.Itoa(i), Count: 1}})
	}
	Equal(t, "the names are within the limit", len(tallies) <= maxNames, true)
	var count int64
	for _, tally := range tallies {
		count += tally.Count
	}
	Equal(t, "the count of all", count, maxNames+5)
}
