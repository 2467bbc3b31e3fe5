package fleet

import (
	"bytes"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
)

// manyHoldings is more than a bucket has of a large site's year.
const manyHoldings = 1 << 16

// placeBits of an entry are a place in payloads. The bits above them are from the hash of the job's id.
const placeBits = 36

// bucket has the holdings of a part of the job ids. They stay encoded until their job's turn, so that they fit the processor's cache.
type bucket struct {
	// payloads has each holding after its length.
	payloads []byte
	entries  []uint64
	// distinct is how many entries were left when copies were last dropped, and copies counts those.
	distinct int
	copies   int64
}

func (b *bucket) add(payload []byte) {
	b.append(payload)
	// All the copies of a line are in one bucket, and a log that loops can have millions.
	if len(b.entries) > max(manyHoldings, 2*b.distinct) {
		b.dropCopies()
	}
}

func (b *bucket) append(payload []byte) {
	b.entries = append(b.entries, hashOf(payload)>>placeBits<<placeBits|uint64(len(b.payloads)))
	b.payloads = append(spill.Append(b.payloads, int64(len(payload))), payload...)
}

func (b *bucket) payload(entry uint64) []byte {
	rest := spill.Fields(b.payloads[entry%(1<<placeBits):])
	return rest.Bytes()
}

func (b *bucket) dropCopies() {
	var all [][]byte
	for _, entry := range b.entries {
		all = append(all, b.payload(entry))
	}
	slices.SortFunc(all, bytes.Compare)
	distinct := slices.CompactFunc(all, bytes.Equal)
	*b = bucket{distinct: len(distinct), copies: b.copies + int64(len(all)-len(distinct))}
	for _, payload := range distinct {
		b.append(payload)
	}
}

// drain yields the holdings of one hash after another: those of one job id, or rarely of a few. They are valid until the next.
func (b *bucket) drain(yield func([]*holding) bool) {
	slices.Sort(b.entries)
	var decoded []*holding
	count := 0
	for i, entry := range b.entries {
		if count == len(decoded) {
			decoded = append(decoded, &holding{})
		}
		decoded[count].decode(b.payload(entry))
		count++
		if i+1 < len(b.entries) && b.entries[i+1]>>placeBits == entry>>placeBits {
			continue
		}
		if !yield(decoded[:count]) {
			return
		}
		count = 0
	}
	*b = bucket{payloads: b.payloads[:0], entries: b.entries[:0], copies: b.copies}
}
