package spill

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// written is a record as a test added it, with its Writer's offset in the key.
type written struct {
	key     int64
	padding int
	merged  bool
}

// fill adds records whose keys mostly rise, as a trace's do. Each payload is the
// record's position, and then a random amount of padding.
func fill(w *Writer, random *rand.Rand, count int, padding []byte) []written {
	records := make([]written, count)
	var key int64
	var payload []byte
	for i := range records {
		key += random.Int64N(5)
		if random.IntN(100) == 0 {
			key = random.Int64N(10000) - 5000
		}
		records[i] = written{key: key + w.Offset, padding: random.IntN(len(padding) + 1)}
		payload = Append(payload[:0], int64(i))
		payload = append(payload, padding[:records[i].padding]...)
		w.Add(key, payload)
	}
	return records
}

func TestEveryRecordComesOutOnceAndInOrder(t *testing.T) {
	for _, c := range []struct {
		name                         string
		writers, records, maxPadding int
		// With memoryFull, every run goes to the file.
		memoryFull bool
	}{
		{name: "no records", writers: 1},
		{name: "a few records", writers: 3, records: 50, maxPadding: 10},
		{name: "many writers", writers: Rounds(400), records: 100, maxPadding: 700},
		{name: "many writers on disk", writers: Rounds(400), records: 100, maxPadding: 700, memoryFull: true},
		{name: "many records", writers: 2, records: Rounds(2 * runRecords), maxPadding: 20},
		{name: "records larger than a read buffer", writers: 2, records: 10, maxPadding: 400 << 10, memoryFull: true},
		{name: "several runs of one writer", writers: 1, records: 60, maxPadding: 400 << 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			padding := make([]byte, c.maxPadding)
			_, _ = rand.NewChaCha8([32]byte{}).Read(padding) // it cannot fail
			dir := t.TempDir()
			sorter := Sorter{Dirs: []string{dir + "/missing", dir}}
			defer sorter.Close()
			if c.memoryFull {
				sorter.kept = keptBytes
			}
			var records [][]written
			for source := range c.writers {
				w := sorter.NewWriter(source)
				w.Offset = random.Int64N(1000) - 500
				records = append(records, fill(w, random, c.records, padding))
				Must(t, w.Close())
			}

			previous := int64(math.MinInt64)
			count := 0
			Must(t, sorter.Merge(func(key int64, source int, payload []byte) error {
				fields := Fields(payload)
				record := &records[source][fields.Next()]
				switch {
				case key < previous:
					return fmt.Errorf("key %d came after %d", key, previous)
				case record.merged:
					return fmt.Errorf("%+v came twice", record)
				case key != record.key || !bytes.Equal(fields, padding[:record.padding]):
					return fmt.Errorf("%+v came changed, with key %d and %d bytes", record, key, len(fields))
				}
				record.merged = true
				previous = key
				count++
				return nil
			}))
			Equal(t, "records", count, c.writers*c.records)
			names, err := os.ReadDir(dir)
			Must(t, err)
			Equal(t, "files with a name", len(names), 0)
		})
	}
}

func TestEqualKeysOfOneRunKeepTheirOrder(t *testing.T) {
	var sorter Sorter
	w := sorter.NewWriter(0)
	w.Add(2, []byte("c"))
	w.Add(1, []byte("a"))
	w.Add(2, []byte("d"))
	w.Add(1, []byte("b"))
	Must(t, w.Close())
	var order []byte
	Must(t, sorter.Merge(func(_ int64, _ int, payload []byte) error {
		order = append(order, payload...)
		return nil
	}))
	Equal(t, "the order", string(order), "abcd")
}

func TestAVisitorsErrorEndsTheMerge(t *testing.T) {
	var sorter Sorter
	w := sorter.NewWriter(0)
	w.Add(1, nil)
	w.Add(2, nil)
	Must(t, w.Close())
	visits := 0
	err := sorter.Merge(func(int64, int, []byte) error {
		visits++
		return errors.New("enough")
	})
	Fails(t, err, "enough")
	Equal(t, "visits", visits, 1)
}

func TestNoRoomIsAnError(t *testing.T) {
	sorter := Sorter{Dirs: []string{t.TempDir() + "/missing"}}
	w := sorter.NewWriter(0)
	w.Add(0, make([]byte, keptBytes))
	Fails(t, w.Err(), "needs temporary space")
	Fails(t, w.Close(), "needs temporary space")
}

func TestFieldsReadWhatAppendWrote(t *testing.T) {
	payload := Append(nil, -1, math.MaxInt64, int64(len("name")))
	fields := Fields(append(payload, "name and the rest"...))
	Equal(t, "a negative number", fields.Next(), -1)
	Equal(t, "the largest number", fields.Next(), math.MaxInt64)
	Equal(t, "the bytes", string(fields.Bytes()), "name")
	Equal(t, "the rest", string(fields), " and the rest")
}
