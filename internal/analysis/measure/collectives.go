package measure

import "encoding/binary"

// maxCollectives is how many of a worker's last collectives its summary holds.
const maxCollectives = 512

// Collective is one communication kernel.
type Collective struct {
	Start, Length int64
	// Kind is a hash of its name.
	Kind uint16
}

// encodeCollectives writes three varints for each: its start less that of the one before, its length, and its kind.
func encodeCollectives(last *ring[Collective]) (encoded []byte) {
	var previous int64
	for c := range last.all() {
		for _, number := range []int64{c.Start - previous, c.Length, int64(c.Kind)} {
			encoded = binary.AppendVarint(encoded, number)
		}
		previous = c.Start
	}
	return encoded
}

// Collectives returns the worker's last collectives that lie in its steady state, in order of start.
func (w *Worker) Collectives() (all []Collective) {
	var start int64
	for rest := w.LastCollectives; len(rest) > 0 && w.Steady != nil && len(all) < maxCollectives; {
		var numbers [3]int64
		for i := range numbers {
			number, size := binary.Varint(rest)
			if size <= 0 {
				return all
			}
			numbers[i] = number
			rest = rest[size:]
		}
		start += numbers[0]
		if start >= w.Steady.Start && start < w.Steady.End && numbers[1] >= 0 {
			all = append(all, Collective{start, numbers[1], uint16(numbers[2])})
		}
	}
	return all
}
