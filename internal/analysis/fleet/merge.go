package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// idReusedAfter is the pause after which the same id, cluster and user are another job, unless Slurm has counted a restart.
const idReusedAfter = 30 * 24 * time.Hour

// merger turns holdings into jobs.
type merger struct {
	totals *totals
	// These are used again for each job id.
	distinct []*holding
	jobs     []mergedJob
}

// mergedJob is the holdings of one job, by their start.
type mergedJob struct {
	holdings []*holding
	span
	// Each name is the latest that is known. A node with an earlier release writes only the user.
	cluster, user, account, partition nameID
	attempt                           int64
}

// merge takes all the holdings of one job id, or of a few. They are nearly always one job.
func (m *merger) merge(holdings []*holding) {
	slices.SortFunc(holdings, m.compare)
	m.distinct = m.distinct[:0]
	m.jobs = m.jobs[:0]
	for _, h := range holdings {
		if repeatsOneOf(m.distinct, h) {
			m.totals.repeated++
			continue
		}
		m.distinct = append(m.distinct, h)
		m.jobOf(h).add(h)
	}
	for i := range m.jobs {
		m.totals.addJob(&m.jobs[i])
	}
}

// compare orders by job, start and node, and then puts the best copy first.
func (m *merger) compare(a, b *holding) int {
	names := m.totals.names
	byName := func(a, b nameID) int { return strings.Compare(names[a], names[b]) }
	if order := cmp.Or(strings.Compare(a.job, b.job), cmp.Compare(a.start, b.start), byName(a.node, b.node)); order != 0 {
		return order
	}
	// Copies that are equally full but differ are ordered by their content, so that the order of the lines does not matter.
	totalOfA := a.total()
	totalOfB := b.total()
	return cmp.Or(cmp.Compare(b.fullness, a.fullness), byName(b.cluster, a.cluster), slices.Compare(totalOfB[:], totalOfA[:]),
		cmp.Compare(a.end, b.end), byName(b.user, a.user), byName(b.account, a.account), byName(b.partition, a.partition))
}

// repeatsOneOf needs sorted holdings, none of which comes after h.
func repeatsOneOf(kept []*holding, h *holding) bool {
	for _, other := range slices.Backward(kept) {
		if other.start != h.start || other.node != h.node || other.job != h.job {
			return false
		}
		if mayBeOneCluster(other.cluster, h.cluster) {
			return true
		}
	}
	return false
}

func mayBeOneCluster(a, b nameID) bool { return a == b || a == noName || b == noName }

func (m *merger) jobOf(h *holding) *mergedJob {
	for i := len(m.jobs) - 1; i >= 0; i-- {
		if m.jobs[i].goesOnIn(h) {
			return &m.jobs[i]
		}
	}
	m.jobs = slices.Grow(m.jobs, 1)[:len(m.jobs)+1]
	job := &m.jobs[len(m.jobs)-1]
	*job = mergedJob{holdings: job.holdings[:0], span: h.span, user: h.user}
	return job
}

func (j *mergedJob) goesOnIn(h *holding) bool {
	isSoon := time.Duration(h.start-j.end) <= idReusedAfter
	// A job's count of restarts never goes down.
	countsAfresh := h.attempt != unnumbered && h.attempt < j.attempt && h.start > j.end
	mayFollow := h.attempt > j.attempt || isSoon && !countsAfresh
	return j.holdings[0].job == h.job && j.user == h.user && mayBeOneCluster(j.cluster, h.cluster) && mayFollow
}

func (j *mergedJob) add(h *holding) {
	j.holdings = append(j.holdings, h)
	j.cover(h.span)
	j.cluster = cmp.Or(h.cluster, j.cluster)
	j.account = cmp.Or(h.account, j.account)
	j.partition = cmp.Or(h.partition, j.partition)
	j.attempt = max(j.attempt, h.attempt)
}
