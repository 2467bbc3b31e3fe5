package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// idReusedAfter is the pause after which the same id, cluster and user are another job, unless Slurm has counted a restart.
const idReusedAfter = 30 * 24 * time.Hour

// manyHoldings is more than a bucket has of a large site's year.
const manyHoldings = 1 << 16

// merger turns one bucket of holdings after another into jobs.
type merger struct {
	totals *totals
	taken  []keyed
	// spare holdings are used again.
	spare []*holding
	// distinct is how many of taken were left when repeats were last dropped.
	distinct int
	jobs     []mergedJob
}

// keyed lets most comparisons of a sort do without the holding.
type keyed struct {
	jobHash uint64
	*holding
}

// mergedJob is the holdings of one job, by their start.
type mergedJob struct {
	holdings []*holding
	span
	// Each name is the latest that is known. A node with an earlier release writes only the user.
	cluster, user, account, partition nameID
	attempt                           int64
}

func (m *merger) take(payload []byte) {
	if len(m.spare) == 0 {
		m.spare = append(m.spare, &holding{})
	}
	h := m.spare[len(m.spare)-1]
	m.spare = m.spare[:len(m.spare)-1]
	h.decode(payload)
	m.taken = append(m.taken, keyed{jobHash: hashOf(h.job), holding: h})
	// All the copies of a line are in one bucket, and a log that loops can have millions.
	if len(m.taken) > max(manyHoldings, 2*m.distinct) {
		m.dropRepeats()
	}
}

func (m *merger) finishBucket() {
	m.dropRepeats()
	for first := 0; first < len(m.taken); {
		end := first + 1
		for end < len(m.taken) && m.taken[end].job == m.taken[first].job {
			end++
		}
		m.mergeJobs(m.taken[first:end])
		first = end
	}
	for _, h := range m.taken {
		m.spare = append(m.spare, h.holding)
	}
	m.taken = m.taken[:0]
	m.distinct = 0
}

// dropRepeats sorts the holdings, and keeps the best copy of each.
func (m *merger) dropRepeats() {
	slices.SortFunc(m.taken, m.compare)
	kept := m.taken[:0]
	for _, h := range m.taken {
		if repeatsOneOf(kept, h.holding) {
			m.totals.repeated++
			m.spare = append(m.spare, h.holding)
		} else {
			kept = append(kept, h)
		}
	}
	m.taken = kept
	m.distinct = len(kept)
}

// compare orders by job, start and node, and then puts the best copy first.
func (m *merger) compare(a, b keyed) int {
	if a.jobHash != b.jobHash {
		return cmp.Compare(a.jobHash, b.jobHash)
	}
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
func repeatsOneOf(kept []keyed, h *holding) bool {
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

// mergeJobs takes the holdings that have one job id. They are nearly always one job.
func (m *merger) mergeJobs(sameID []keyed) {
	m.jobs = m.jobs[:0]
	for _, h := range sameID {
		m.jobOf(h.holding).add(h.holding)
	}
	for i := range m.jobs {
		m.totals.addJob(&m.jobs[i])
	}
}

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
	return j.user == h.user && mayBeOneCluster(j.cluster, h.cluster) && (isSoon || h.attempt > j.attempt)
}

func (j *mergedJob) add(h *holding) {
	j.holdings = append(j.holdings, h)
	j.cover(h.span)
	j.cluster = cmp.Or(h.cluster, j.cluster)
	j.account = cmp.Or(h.account, j.account)
	j.partition = cmp.Or(h.partition, j.partition)
	j.attempt = max(j.attempt, h.attempt)
}
