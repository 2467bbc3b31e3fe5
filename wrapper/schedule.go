package wrapper

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/job"
)

const (
	// The load is steady when the GPU works, and the means of two successive
	// stretches of loadSamples/2 seconds agree. Utilisation is in percent.
	loadSamples   = 10
	leastLoad     = 1
	loadTolerance = 10
	// A load that never settles is traced all the same, once there is any.
	settlePatience = 5 * time.Minute
	// Where utilisation cannot be read, start-up is taken to be over after this
	// many start windows.
	blindStartWindows = 2
	maxResumes        = 3
)

// schedule decides when windows open and close. It does nothing itself.
type schedule struct {
	first           string // the first window's kind
	delay, duration time.Duration
	start, steady   time.Duration

	launched    time.Time
	cudaStarted time.Time
	firstClosed time.Time
	steadyTaken bool
	loads       []float64

	// resume means that the start window closed for fear of memory, and opens
	// again at calmAt. A program that loads its data often stops well short of the limit.
	resume  bool
	resumed int
	calmAt  time.Time
}

func newSchedule(settings config.Config) schedule {
	s := schedule{first: job.WindowStart, delay: settings.Delay, duration: settings.Duration, start: settings.StartWindow, steady: settings.SteadyWindow}
	if settings.Range != "" {
		s.first = job.WindowRange
	} else if s.delay > 0 || s.duration > 0 {
		s.first = job.WindowTimed
	}
	return s
}

func (s *schedule) noteLoad(percent float64) {
	if s.loads = append(s.loads, percent); len(s.loads) > loadSamples {
		s.loads = s.loads[1:]
	}
}

func (s *schedule) interrupt(kind string) {
	s.resume = kind == job.WindowStart && s.resumed < maxResumes
}

func (s *schedule) noteOpened(kind string) {
	if kind == job.WindowStart {
		s.resumed++
	}
	s.resume, s.steadyTaken = false, s.steadyTaken || kind == job.WindowSteady
}

// closeAt returns when a window should close; the zero time while that is open-ended.
func (s *schedule) closeAt(window job.Window) time.Time {
	switch {
	case window.Kind == job.WindowStart && !s.cudaStarted.IsZero():
		return s.cudaStarted.Add(s.start)
	case window.Kind == job.WindowSteady:
		return window.OpenedAt.Add(s.steady)
	case window.Kind == job.WindowTimed && s.duration > 0:
		return s.launched.Add(s.delay + s.duration)
	case window.Kind == job.WindowRange && s.duration > 0 && !window.OpenedAt.IsZero():
		return window.OpenedAt.Add(s.duration)
	}
	return time.Time{}
}

// due returns the kind of window that should open now, or "".
func (s *schedule) due(now time.Time) string {
	if now.Before(s.calmAt) {
		return ""
	}
	if s.resume && (s.cudaStarted.IsZero() || now.Sub(s.cudaStarted) < s.start) {
		return job.WindowStart
	}
	if s.firstClosed.IsZero() {
		if s.first == job.WindowTimed && now.Sub(s.launched) >= s.delay {
			return job.WindowTimed
		}
		return ""
	}
	if s.first != job.WindowStart || s.steadyTaken || s.steady == 0 || s.cudaStarted.IsZero() || now.Sub(s.cudaStarted) < s.start {
		return ""
	}
	waited := now.Sub(s.firstClosed)
	if len(s.loads) == 0 && waited >= blindStartWindows*s.start || s.isSteady(waited) {
		return job.WindowSteady
	}
	return ""
}

func (s *schedule) isSteady(waited time.Duration) bool {
	if len(s.loads) < loadSamples {
		return false
	}
	earlier, later := mean(s.loads[:loadSamples/2]), mean(s.loads[loadSamples/2:])
	if waited >= settlePatience {
		return later > 0
	}
	return min(earlier, later) >= leastLoad && math.Abs(earlier-later) <= loadTolerance
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}
