package timeline

import (
	"math"
	"slices"
	"time"
)

// atZero holds back the GPU work that starts at time 0. A trace may begin there, but
// it is also how CUPTI leaves a record without a time, which would put the timeline's start years too early.
type atZero struct {
	records [][]byte
	// count includes the work that is not wanted, or found no room. last is its latest end.
	count, last int64
}

func (z *atZero) hold(record []byte) {
	const moreThanCanStartAtOnce = 4096
	if len(z.records) < moreThanCanStartAtOnce {
		z.records = append(z.records, slices.Clone(record))
	}
}

// settleWorkAtZero passes that work on, unless all else in the file is over a day later. It returns how much it has set aside.
func settleWorkAtZero(encoders []*encoder) (setAside int64) {
	first := int64(math.MaxInt64)
	for _, e := range encoders {
		first = min(first, e.first)
	}
	isImpossible := first > int64(24*time.Hour) && first != math.MaxInt64
	for _, e := range encoders {
		if isImpossible || e.atZero.count == 0 {
			setAside += e.atZero.count
			continue
		}
		e.note(0, e.atZero.last, e.atZero.count)
		for _, record := range e.atZero.records {
			e.sorted.Add(0, record)
		}
	}
	return setAside
}
