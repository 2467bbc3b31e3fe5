package spill

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
)

// BucketCount is how many parts Buckets divides its records into.
const BucketCount = 256

// chunkBytes of each bucket stay in memory, so that small inputs need no disk.
const chunkBytes = 16 << 10

// Buckets brings together the records that have the same hash, in no order. It costs less time and
// memory than a Sorter, for a caller who has room for one bucket at a time.
type Buckets struct {
	buckets [BucketCount]bucket

	mu sync.Mutex
	// store is used only for its temporary file.
	store Sorter
	err   error
}

type bucket struct {
	mu     sync.Mutex
	stored []chunk
	latest []byte
}

// chunk is the place of some whole records in the temporary file.
type chunk struct {
	offset int64
	size   int
}

// NewBuckets takes directories that are tried in turn for the temporary file.
func NewBuckets(dirs []string) *Buckets { return &Buckets{store: Sorter{Dirs: dirs}} }

// Add copies a record, from any goroutine. Once it has failed, the Buckets are of no use.
func (b *Buckets) Add(hash uint64, payload []byte) (err error) {
	into := &b.buckets[hash%BucketCount]
	into.mu.Lock()
	defer into.mu.Unlock()
	if into.latest == nil {
		into.latest = make([]byte, 0, chunkBytes)
	}
	if len(into.latest)+binary.MaxVarintLen32+len(payload) > chunkBytes {
		err = b.flush(into)
	}
	into.latest = Append(into.latest, int64(len(payload)))
	into.latest = append(into.latest, payload...)
	return err
}

func (b *Buckets) flush(full *bucket) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		full.stored = append(full.stored, chunk{offset: b.store.size, size: len(full.latest)})
		b.err = b.store.appendToFile(full.latest)
	}
	full.latest = full.latest[:0]
	return b.err
}

// Drain visits the records of one bucket and forgets them, once all have been added. Several buckets may
// be drained at once. The payload is valid only during the call.
func (b *Buckets) Drain(index int, visit func(payload []byte)) error {
	from := &b.buckets[index]
	data := from.latest
	stored := from.stored
	from.latest = nil
	from.stored = nil
	visitAll(data, visit)
	for _, c := range stored {
		data = slices.Grow(data[:0], c.size)[:c.size]
		if _, err := b.store.file.ReadAt(data, c.offset); err != nil {
			return fmt.Errorf("reading the temporary file back: %w", err)
		}
		visitAll(data, visit)
	}
	return nil
}

func visitAll(records Fields, visit func(payload []byte)) {
	for len(records) > 0 {
		visit(records.Bytes())
	}
}

// Close frees the temporary file.
func (b *Buckets) Close() { b.store.Close() }
