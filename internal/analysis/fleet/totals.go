package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// totals is the sums of some jobs. Each goroutine of the second pass has its own.
type totals struct {
	Options
	names []string

	counted, repeated int64
	// covered is the time from the first job's start to the last one's end, within the period.
	covered                             span
	all                                 group
	users, accounts, partitions, models groups
	days                                calendar
	wasteful                            ranking
	faults                              faultBook
}

// group is the sums of the jobs of one user, say.
type group struct {
	amounts
	jobs int64
	// lastJob is the serial number of the job that was last counted, as a job adds to a group many times.
	lastJob int64
}

func (g *group) addFor(job int64, more *amounts) {
	g.add(more)
	if g.lastJob != job {
		g.lastJob = job
		g.jobs++
	}
}

func (g *group) absorb(other *group) {
	g.add(&other.amounts)
	g.jobs += other.jobs
}

func (g *group) share() Share { return Share{Jobs: g.jobs, Figures: g.figures()} }

// groups has a place for each name, which is nil unless a job has had that name.
type groups []*group

func (all groups) of(name nameID) *group {
	if all[name] == nil {
		all[name] = &group{}
	}
	return all[name]
}

func (all groups) absorb(others groups) {
	for name, other := range others {
		if other != nil {
			all.of(nameID(name)).absorb(other)
		}
	}
}

func newTotals(options Options, names []string) *totals {
	return &totals{
		Options:    options,
		names:      names,
		covered:    span{start: math.MaxInt64, end: math.MinInt64},
		users:      make(groups, len(names)),
		accounts:   make(groups, len(names)),
		partitions: make(groups, len(names)),
		models:     make(groups, len(names)),
		days:       calendar{zone: options.Zone, days: map[int64]*day{}},
		wasteful:   ranking{size: options.TopJobs},
		faults:     newFaultBook(),
	}
}

func (t *totals) addJob(job *mergedJob) {
	serial := t.all.jobs + 1
	var whole amounts
	for _, h := range job.holdings {
		for i := range h.portions {
			t.models.of(h.portions[i].model).addFor(serial, &h.portions[i].amounts)
		}
		sum := h.total()
		t.accounts.of(cmp.Or(h.account, job.account)).addFor(serial, &sum)
		t.partitions.of(cmp.Or(h.partition, job.partition)).addFor(serial, &sum)
		t.days.spread(t.Period.clip(h.span), &sum)
		t.faults.add(serial, h)
		whole.add(&sum)
	}
	t.counted += int64(len(job.holdings))
	t.covered.cover(t.Period.clip(job.span))
	t.users.of(job.user).addFor(serial, &whole)
	t.all.addFor(serial, &whole)
	if place := placeOf(job.holdings[0].job, &whole); t.wasteful.mayTake(place) {
		t.wasteful.add(rankedJob{place: place, Job: t.describe(job, &whole)})
	}
}

func (t *totals) absorb(other *totals) {
	t.counted += other.counted
	t.repeated += other.repeated
	t.covered.cover(other.covered)
	t.all.absorb(&other.all)
	t.users.absorb(other.users)
	t.accounts.absorb(other.accounts)
	t.partitions.absorb(other.partitions)
	t.models.absorb(other.models)
	t.days.absorb(other.days)
	t.wasteful.jobs = append(t.wasteful.jobs, other.wasteful.jobs...)
	t.faults.absorb(other.faults)
}

func (t *totals) report(lines Lines) *Report {
	lines.Counted = t.counted
	lines.Repeated = t.repeated
	lines.Excluded -= t.counted + t.repeated
	r := &Report{
		Schema:     Schema,
		Only:       t.Only,
		Lines:      lines,
		Total:      t.all.share(),
		Users:      listGroups(t.users, t.names, func(name string, s Share) User { return User{name, s} }),
		Accounts:   listGroups(t.accounts, t.names, func(name string, s Share) Account { return Account{name, s} }),
		Partitions: listGroups(t.partitions, t.names, func(name string, s Share) Partition { return Partition{name, s} }),
		Models:     listGroups(t.models, t.names, func(name string, s Share) Model { return Model{name, s} }),
		Days:       t.days.list(),
		Jobs:       t.wasteful.list(),
	}
	r.FaultyGPUs, r.FaultyNodes = t.faults.list(t.names, t.Zone)
	if !t.Period.Since.IsZero() {
		r.Since = new(t.Period.Since.In(t.Zone))
	}
	if !t.Period.Until.IsZero() {
		r.Until = new(t.Period.Until.In(t.Zone))
	}
	if t.counted > 0 {
		r.First = new(timeIn(t.Zone, t.covered.start))
		r.Last = new(timeIn(t.Zone, t.covered.end))
	}
	return r
}

func timeIn(zone *time.Location, nanoseconds int64) time.Time {
	return time.Unix(0, nanoseconds).In(zone)
}

func listGroups[Row any](all groups, names []string, newRow func(string, Share) Row) []Row {
	var ids []int
	for id, g := range all {
		if g != nil {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b int) int {
		return cmp.Or(cmp.Compare(all[b].amounts[held], all[a].amounts[held]), cmp.Compare(names[a], names[b]))
	})
	rows := make([]Row, len(ids))
	for i, id := range ids {
		rows[i] = newRow(names[id], all[id].share())
	}
	return rows
}
