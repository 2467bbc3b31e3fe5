package code

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Hotspot is one of the user's lines, and its share of the working threads' time, from 0 to 1.
type Hotspot struct {
	job.Frame
	Share float64 `json:"share"`
}

// Activity is a kind of work, such as imports, and the GPU time that the job held for it.
type Activity struct {
	Name  string        `json:"name"`
	GPUNS time.Duration `json:"gpu_ns"`
	Share float64       `json:"share"`
}
