package measure

// closeGap divides the idle spell that e ends among the idle categories. asked is e's launch, or nil.
func (w *sweep) closeGap(e *sweepEvent, asked *launch) {
	start := w.drained
	if e.start-start >= queuedGap {
		w.phases.hold(start)
	}
	open := w.phases.open()
	if e.start-start >= longGap && len(open.Pauses) < maxPauses {
		open.Pauses = append(open.Pauses, [2]int64{start, e.start})
	}
	// Once its launch has returned, the host has done its part. A copy of pageable memory is still being staged then.
	end := e.start
	if asked != nil && e.start-asked.end > queuedGap && e.class != pageableCopy {
		end = max(asked.end, start)
		open.addSpell(IdleQueued, end, e.start-end)
		if e.start-end > queuedGap {
			open.work.Stalls++
			open.work.StallNS += e.start - end
		}
		w.reportGap(IdleQueued, end, e.start)
		w.forgetHostTime(e.start - end)
	}
	if end > start {
		w.blameHost(e, open, start, end)
	}
	w.gap = [timedClasses]int64{}
	if len(w.idleInRanges) > 0 {
		clear(w.idleInRanges)
	}
}

// forgetHostTime takes the end off the present spell. After a launch, the host most likely waited for it.
func (w *sweep) forgetHostTime(length int64) {
	for _, class := range [...]class{syncing, copyCall, allocating, messaging, launching, loading} {
		taken := min(w.gap[class], length)
		w.gap[class] -= taken
		length -= taken
	}
}

// blameHost divides the time from start to end, in which the host had yet to ask for e.
func (w *sweep) blameHost(e *sweepEvent, open *Account, start, end int64) {
	gap := &w.gap
	if e.class != pageableCopy {
		gap[copyCall] = 0
	}
	open.addSpell(IdleLoading, start, gap[loading])
	open.addSpell(IdleAlloc, start, gap[allocating])
	open.addSpell(IdleMessage, start, gap[messaging])
	open.addSpell(IdleCopy, start, gap[copyCall])
	length := end - start
	rest := length - gap[loading] - gap[allocating] - gap[messaging] - gap[copyCall]
	outsideCUDA := rest - gap[syncing] - gap[launching]
	category := IdleLaunch
	var forData int64
	switch {
	case outsideCUDA >= longGap || outsideCUDA >= inputGap && e.fromHost:
		category = IdleHostWork
		forData = w.divideAmongRanges(open, end, rest)
	case w.refill > 0:
		category = w.drainedBy
	}
	open.addSpell(category, start, rest)
	if w.idleLooks != nil && 2*rest > length {
		w.idleLooks.addGap(category, start, end)
	}
	// A wait for data is no sign of start-up, whatever follows it. Nor is any wait in a trace that began in mid-run.
	if !w.host.marks.isWarm || w.phases.breaks > 0 {
		w.phases.waited += length - forData
	}
	if w.onGap != nil {
		parts := Times{IdleLoading: gap[loading], IdleAlloc: gap[allocating], IdleMessage: gap[messaging], IdleCopy: gap[copyCall]}
		parts[category] += rest
		w.onGap(parts.Largest(), start, end)
	}
}

func (w *sweep) reportGap(category Category, start, end int64) {
	if w.onGap != nil {
		w.onGap(category, start, end)
	}
}

// noteIdleIn takes a range that the GPU may have idled in, up to now. The ranges of a thread that launches nothing hold up nothing.
func (w *sweep) noteIdleIn(r recentRange, now int64) {
	idle := min(r.end, now) - max(r.start, w.drained)
	if idle <= 0 || !r.thread.hasLaunched {
		return
	}
	if w.idleInRanges == nil {
		w.idleInRanges = map[nameID]int64{}
	}
	w.idleInRanges[r.name] += idle
}

// divideAmongRanges credits each range with its part of a spell of host work, and returns the part that was a wait for data.
func (w *sweep) divideAmongRanges(open *Account, end, length int64) (forData int64) {
	for _, r := range w.host.recent {
		w.noteIdleIn(r, end)
	}
	for name, idle := range w.idleInRanges {
		idle = min(idle, length)
		open.addIdleIn(name, idle)
		if w.host.shared.namesLoading(name) {
			forData = max(forData, idle)
		}
	}
	return forData
}
