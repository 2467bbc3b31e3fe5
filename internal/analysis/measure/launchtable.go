package measure

// launchTable finds a process's recent launches by their correlation ids. It grows while the GPU lags further than it holds.
//
// The ids are sparse, so the launches lie in order of arrival, which suits the CPU's cache, and only their places are spread by id.
type launchTable struct {
	// kept is a ring, whose oldest is at next. places has a launch's place in it at its id modulo the length.
	kept   []launch
	next   int
	places []uint16
	// room is how many more launches all processes together may keep.
	room *int
}

const (
	fewestLaunches = 256
	mostLaunches   = 1 << 16
	// placesPerLaunch allows for the ids that calls other than launches take.
	placesPerLaunch = 32
)

func (t *launchTable) placeOf(correlation int64) *uint16 {
	return &t.places[correlation&int64(len(t.places)-1)]
}

// lookUp returns nil for an id that it does not have.
func (t *launchTable) lookUp(correlation int64) *launch {
	if t.kept == nil || correlation <= 0 {
		return nil
	}
	if found := &t.kept[*t.placeOf(correlation)]; found.correlation == correlation {
		return found
	}
	return nil
}

// put replaces the oldest launch, and any other with the same place. It avoids those that still wait for their work, if there is room.
func (t *launchTable) put(entry launch) *launch {
	if t.kept == nil {
		t.resize(fewestLaunches)
	}
	for t.wouldLoseOne(entry.correlation) && len(t.kept) < mostLaunches && *t.room >= len(t.kept) {
		*t.room -= len(t.kept)
		t.resize(2 * len(t.kept))
	}
	slot := &t.kept[t.next]
	*slot = entry
	*t.placeOf(entry.correlation) = uint16(t.next)
	t.next = (t.next + 1) & (len(t.kept) - 1)
	return slot
}

func (t *launchTable) wouldLoseOne(correlation int64) bool {
	rival := &t.kept[*t.placeOf(correlation)]
	sharesThePlace := rival.correlation != correlation && t.placeOf(rival.correlation) == t.placeOf(correlation)
	// A graph's launch is needed for as long as its kernels run, so some that have begun are kept too.
	soonOldest := &t.kept[(t.next+len(t.kept)/16)&(len(t.kept)-1)]
	return t.kept[t.next].waits() || soonOldest.waits() || sharesThePlace && rival.waits()
}

func (t *launchTable) resize(size int) {
	old := t.kept
	t.kept = make([]launch, size)
	t.places = make([]uint16, placesPerLaunch*size)
	for i := range old {
		t.kept[i] = old[(t.next+i)%len(old)]
		*t.placeOf(t.kept[i].correlation) = uint16(i)
	}
	t.next = len(old)
}
