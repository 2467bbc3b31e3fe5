package measure

import (
	"math/rand/v2"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestALaunchIsKeptUntilItsWorkHasCome(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		table := launchTable{room: new(mostLaunches)}
		lag := 1 + random.IntN(3000)
		stride := 1 + random.Int64N(100)
		var waiting []int64
		var id int64
		for range 10_000 {
			id += 1 + random.Int64N(stride)
			table.put(launch{correlation: id, start: 2 * id})
			waiting = append(waiting, id)
			if len(waiting) < lag {
				continue
			}
			found := table.lookUp(waiting[0])
			if found == nil || found.start != 2*waiting[0] {
				t.Fatalf("seed %d: launch %d gives %v", seed, waiting[0], found)
			}
			found.hasRun = true
			waiting = waiting[1:]
		}
		Equal(t, "an id that never came", table.lookUp(id+1), nil)
	}
}

func TestLaunchesThatNeverRunTakeBoundedRoom(t *testing.T) {
	table := launchTable{room: new(1000)}
	for id := range int64(100_000) {
		table.put(launch{correlation: id + 1})
	}
	Equal(t, "the launches kept", len(table.kept), 1024)
	Equal(t, "the latest is among them", table.lookUp(100_000) != nil, true)
}
