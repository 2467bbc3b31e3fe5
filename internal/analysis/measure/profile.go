package measure

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const profileBins = 128

// profile sums a worker's time in computing and copying in a fixed number of bins, which widen as the trace goes on.
type profile struct {
	start int64
	// A bin is 1<<shift nanoseconds wide.
	shift uint
	bins  [profileBins]int64
}

func (p *profile) add(start, end int64) {
	start -= p.start
	end -= p.start
	p.widen(end)
	for start < end {
		bin := start >> p.shift
		next := min((bin+1)<<p.shift, end)
		p.bins[bin] += next - start
		start = next
	}
}

// widen merges pairs of bins until they cover length.
func (p *profile) widen(length int64) {
	for ; length>>p.shift >= profileBins; p.shift++ {
		for i := range profileBins / 2 {
			p.bins[i] = p.bins[2*i] + p.bins[2*i+1]
		}
		clear(p.bins[profileBins/2:])
	}
}

func (p *profile) finish(end, epoch int64) job.Profile {
	length := end - p.start
	p.widen(length)
	result := job.Profile{Start: epoch + p.start, Width: 1 << p.shift}
	for bin := 0; int64(bin)<<p.shift < length; bin++ {
		width := min(result.Width, length-int64(bin)<<p.shift)
		result.Percent = append(result.Percent, byte(math.Round(100*float64(p.bins[bin])/float64(width))))
	}
	return result
}
