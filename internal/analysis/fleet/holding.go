package fleet

import (
	"hash/maphash"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
)

// holding is what the report needs of one line: the GPUs that one attempt of a job held on one node.
type holding struct {
	job string
	// span is the whole attempt's. The amounts are only those of the period.
	span
	cluster, node, user, account, partition nameID
	attempt, gpuCount                       int64
	// fullness is higher for the better of two copies of a line.
	fullness int64
	// peakMemory and peakGPUMemory are in parts of peakScale, or unknownPeak.
	peakMemory, peakGPUMemory int64
	portions                  []portion
	sightings                 []sighting
}

const (
	peakScale   = 10_000
	unknownPeak = -1
	// unnumbered is the attempt of a line from before the node's sampler.
	unnumbered   = -1
	unknownMinor = -1
)

// portion is the amounts of a holding's GPUs of one model.
type portion struct {
	model nameID
	amounts
}

// sighting is the faults that one job met on one GPU.
type sighting struct {
	cardLabel
	// isShared means that other jobs on the card, or the job's other slices, may have seen the same faults.
	isShared bool
	faultCounts
}

func (h *holding) total() (sum amounts) {
	for i := range h.portions {
		sum.add(&h.portions[i].amounts)
	}
	return sum
}

// encode appends about 75 bytes.
func (h *holding) encode(out []byte) []byte {
	out = spill.Append(out, int64(len(h.job)))
	out = append(out, h.job...)
	out = spill.Append(out, h.start, h.end-h.start,
		int64(h.cluster), int64(h.node), int64(h.user), int64(h.account), int64(h.partition),
		h.attempt-unnumbered, h.gpuCount, h.fullness, h.peakMemory-unknownPeak, h.peakGPUMemory-unknownPeak,
		int64(len(h.portions)), int64(len(h.sightings)))
	for i := range h.portions {
		p := &h.portions[i]
		// The last amounts are the rare ones, and their zeros are left out.
		count := len(p.amounts)
		for count > 0 && p.amounts[count-1] == 0 {
			count--
		}
		out = spill.Append(out, int64(p.model), int64(count))
		for _, amount := range p.amounts[:count] {
			out = spill.Append(out, int64(amount))
		}
	}
	for _, s := range h.sightings {
		out = spill.Append(out, int64(s.gpu), int64(s.model), s.minor-unknownMinor, oneIf(s.isShared))
		out = spill.Append(out, s.counts[:]...)
		out = spill.Append(out, int64(len(s.xids)))
		for _, xid := range s.xids {
			out = spill.Append(out, int64(xid))
		}
	}
	return out
}

var hashSeed = maphash.MakeSeed()

// hashOf returns the hash of an encoded holding's job id.
func hashOf(payload spill.Fields) uint64 { return maphash.Bytes(hashSeed, payload.Bytes()) }

// decode overwrites the holding, and uses its memory again.
func (h *holding) decode(in spill.Fields) {
	h.job = string(in.Bytes())
	h.start = in.Next()
	h.end = h.start + in.Next()
	h.cluster = nameID(in.Next())
	h.node = nameID(in.Next())
	h.user = nameID(in.Next())
	h.account = nameID(in.Next())
	h.partition = nameID(in.Next())
	h.attempt = in.Next() + unnumbered
	h.gpuCount = in.Next()
	h.fullness = in.Next()
	h.peakMemory = in.Next() + unknownPeak
	h.peakGPUMemory = in.Next() + unknownPeak
	h.portions = append(h.portions[:0], make([]portion, in.Next())...)
	h.sightings = append(h.sightings[:0], make([]sighting, in.Next())...)
	for i := range h.portions {
		p := &h.portions[i]
		p.model = nameID(in.Next())
		for kind := range in.Next() {
			p.amounts[kind] = float64(in.Next())
		}
	}
	for i := range h.sightings {
		s := &h.sightings[i]
		s.gpu = nameID(in.Next())
		s.model = nameID(in.Next())
		s.minor = in.Next() + unknownMinor
		s.isShared = in.Next() == 1
		for kind := range s.counts {
			s.counts[kind] = in.Next()
		}
		for range in.Next() {
			s.xids = append(s.xids, int(in.Next()))
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
