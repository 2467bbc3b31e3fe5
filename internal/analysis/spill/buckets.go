package spill

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
)

// BucketCount is how many parts Buckets divides its records into.
const BucketCount = 256

// A BucketWriter keeps chunkBytes of each bucket in memory, so that small inputs need no disk.
const chunkBytes = 8 << 10

// Buckets brings together the records that have the same hash, in no order. It costs less time and
// memory than a Sorter, for a caller who has room for one bucket at a time.
type Buckets struct {
	mu sync.Mutex
	// store is used only for its temporary file.
	store   Sorter
	stored  [BucketCount][]chunk
	writers []*BucketWriter
}

// chunk is the place of some whole records in the temporary file.
type chunk struct {
	offset int64
	size   int
}

// BucketWriter adds records from one goroutine.
type BucketWriter struct {
	buckets *Buckets
	latest  [BucketCount][]byte
}

// NewBuckets takes directories that are tried in turn for the temporary file.
func NewBuckets(dirs []string) *Buckets { return &Buckets{store: Sorter{Dirs: dirs}} }

// NewWriter returns a writer that needs no closing.
func (b *Buckets) NewWriter() *BucketWriter {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := &BucketWriter{buckets: b}
	b.writers = append(b.writers, w)
	return w
}

// Add copies a record. If it fails, earlier records are lost too.
func (w *BucketWriter) Add(hash uint64, payload []byte) (err error) {
	index := hash % BucketCount
	latest := w.latest[index]
	if latest == nil {
		latest = make([]byte, 0, chunkBytes)
	} else if len(latest)+binary.MaxVarintLen32+len(payload) > chunkBytes {
		err = w.buckets.storeChunk(int(index), latest)
		latest = latest[:0]
	}
	w.latest[index] = append(Append(latest, int64(len(payload))), payload...)
	return err
}

func (b *Buckets) storeChunk(index int, data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stored[index] = append(b.stored[index], chunk{offset: b.store.size, size: len(data)})
	return b.store.appendToFile(data)
}

// Drain visits the records of one bucket and forgets them, once all have been added. Several buckets may
// be drained at once. The payload is valid only during the call.
func (b *Buckets) Drain(index int, visit func(payload []byte)) error {
	var data []byte
	for _, w := range b.writers {
		data = w.latest[index]
		w.latest[index] = nil
		visitAll(data, visit)
	}
	for _, c := range b.stored[index] {
		data = slices.Grow(data[:0], c.size)[:c.size]
		if _, err := b.store.file.ReadAt(data, c.offset); err != nil {
			return fmt.Errorf("reading the temporary file back: %w", err)
		}
		visitAll(data, visit)
	}
	b.stored[index] = nil
	return nil
}

func visitAll(records Fields, visit func(payload []byte)) {
	for len(records) > 0 {
		visit(records.Bytes())
	}
}

// Close frees the temporary file.
func (b *Buckets) Close() { b.store.Close() }
