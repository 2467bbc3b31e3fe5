package tracer

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// After settleTimeout, a load that never becomes level gets its steady window all the same.
	settleTimeout = 5 * time.Minute
	// Where the load cannot be read, start-up is taken to be over after this many lengths of the start window.
	startWindowsWithoutLoad = 2
	maxResumes              = 3
	maxSteadyWindows        = 4
	// A slowdown may come after those have been used up.
	spareSlowdownWindows = 2
)

// schedule decides when windows are due and over. It does nothing itself.
type schedule struct {
	first           string // the first window's kind
	delay, duration time.Duration
	start, steady   time.Duration

	launched time.Time
	// sawCUDA is set by a cuInit, and workBegan by the GPU's first work.
	sawCUDA   bool
	workBegan time.Time
	// firstTaken is set once the first window has closed; lastClosed is when a default one last did.
	firstTaken    bool
	lastClosed    time.Time
	steadyWindows int
	load          loadHistory
	// noRoom means that the quota has refused a retake.
	noRoom bool

	// resume means that the start window closed because memory was filling, and should open
	// again. A program that is loading its data often stops well short of the limit.
	resume  bool
	resumes int
}

// FirstWindow returns the kind of a run's first window.
func FirstWindow(settings config.Config) string {
	switch {
	case settings.Range != "":
		return job.WindowRange
	case settings.Delay > 0 || settings.Duration > 0:
		return job.WindowTimed
	}
	return job.WindowStart
}

func newSchedule(settings config.Config) schedule {
	return schedule{
		first: FirstWindow(settings), delay: settings.Delay, duration: settings.Duration,
		start: settings.StartWindow, steady: settings.SteadyWindow,
	}
}

func (s *schedule) noteWork(now time.Time) {
	if s.workBegan.IsZero() {
		s.sawCUDA = true
		s.workBegan = now
		s.load.forgetRecent()
	}
}

// interrupt notes that a window of this kind is closing early, for memory.
func (s *schedule) interrupt(kind string) {
	s.resume = kind == job.WindowStart && s.resumes < maxResumes
}

func (s *schedule) noteOpening(kind string) {
	s.resume = false
	s.load.beginWindow()
	switch kind {
	case job.WindowStart:
		s.resumes++
	case job.WindowSteady:
		s.steadyWindows++
	}
}

func (s *schedule) noteClosed(closed job.Window, now time.Time) {
	s.firstTaken = s.firstTaken || closed.Index == 0
	if closed.IsDefault() {
		s.lastClosed = now
		s.load.endWindow(closed)
	}
}

// slowSince returns when the load fell, or the zero time if it is not low now.
func (s *schedule) slowSince(now time.Time) time.Time {
	if s.load.fallenFor == 0 {
		return time.Time{}
	}
	// The mean lags behind the load by about half of its length.
	return now.Add(-time.Duration(s.load.fallenFor+loadSamples/2) * time.Second).UTC()
}

// isImminent reports whether a window may be due at any moment.
func (s *schedule) isImminent() bool { return !s.firstTaken || s.resume }

// closeAt returns when a window should close; the zero time while that is open-ended.
func (s *schedule) closeAt(open *window) time.Time {
	switch {
	case open.Kind == job.WindowStart && !s.workBegan.IsZero():
		return s.workBegan.Add(s.start)
	case open.Kind == job.WindowSteady && !open.workBegan.IsZero():
		return open.workBegan.Add(s.steady)
	case open.Kind == job.WindowTimed && s.duration > 0:
		return s.launched.Add(s.delay + s.duration)
	case open.Kind == job.WindowRange && s.duration > 0 && !open.OpenedAt.IsZero():
		return open.OpenedAt.Add(s.duration)
	}
	return time.Time{}
}

// due returns the kind of window that should open now, or "".
func (s *schedule) due(now time.Time) string {
	startingUp := !s.workBegan.IsZero() && now.Sub(s.workBegan) < s.start
	if s.resume && (startingUp || s.workBegan.IsZero()) {
		return job.WindowStart
	}
	s.resume = false
	switch {
	case s.first == job.WindowTimed && !s.firstTaken && now.Sub(s.launched) >= s.delay:
		return job.WindowTimed
	case s.first == job.WindowStart && s.steady > 0 && s.sawCUDA && !startingUp && s.wantsSteady(now.Sub(s.lastClosed)):
		return job.WindowSteady
	}
	return ""
}

// wantsSteady takes the time since the last default window closed.
func (s *schedule) wantsSteady(waited time.Duration) bool {
	most := maxSteadyWindows
	if s.load.hasSlowedDown() {
		most += spareSlowdownWindows
	}
	switch {
	case s.steadyWindows >= most || s.noRoom:
		return false
	case !s.load.known:
		return s.steadyWindows == 0 && waited >= startWindowsWithoutLoad*s.start
	}
	settled := s.load.isLevel() || waited >= settleTimeout && s.load.isWorking()
	return settled && (s.steadyWindows == 0 || s.load.deservesWindow())
}
