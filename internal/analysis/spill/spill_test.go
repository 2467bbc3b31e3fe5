package spill

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestEveryRecordComesOutOnceAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct{ writers, records, size int }{{1, 0, 0}, {3, 50, 10}, {400, 100, 700}, {2, 2 * runRecords, 20}, {2, 40, 400 << 10}} {
		sorter := Sorter{Dirs: []string{"/no/such/place", t.TempDir()}}
		var want [][]int64
		for source := range c.writers {
			w, keys, key := sorter.NewWriter(source), make([]int64, c.records), int64(0)
			w.Offset = random.Int64N(1000) - 500
			for i := range keys {
				if key += random.Int64N(5); random.IntN(100) == 0 {
					key = random.Int64N(10000) - 5000
				}
				keys[i] = key + w.Offset
				w.Add(key, append(Append(nil, int64(i)), make([]byte, random.IntN(c.size))...))
			}
			Must(t, w.Close())
			want = append(want, keys)
		}
		last, count := int64(math.MinInt64), 0
		Must(t, sorter.Merge(func(key int64, source int, payload []byte) error {
			fields := Fields(payload)
			position := fields.Next()
			if key < last || want[source][position] != key {
				return fmt.Errorf("record %d of writer %d came with key %d, after %d", position, source, key, last)
			}
			want[source][position], last, count = math.MinInt64, key, count+1
			return nil
		}))
		Equal(t, "records", count, c.writers*c.records)
		Equal(t, "files with a name", len(Glob(sorter.Dirs[1], ".*")), 0)
		sorter.Close()
	}
}

func TestNoRoomIsAnError(t *testing.T) {
	w := (&Sorter{Dirs: []string{"/no/such/place"}}).NewWriter(0)
	w.Add(0, make([]byte, 2*keptBytes))
	Fails(t, w.Close(), "needs temporary space")
}
