// Package nodesampler measures every GPU job on a node, wrapped or not. One process
// does that for the node, from the first job's Prolog until the ledger is empty.
//
// It only reads the jobs, and leaves its sums in a file. No hook and no job waits for it.
package nodesampler

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const (
	// The sums are saved just after each round of samples, which takes roundTime to arrive. Without samples, that is done all the same.
	roundTime   = 50 * time.Millisecond
	longestTick = gpu.NodeInterval + 4*roundTime
	// keepEnded is how long a job's sums outlive its entry in the ledger. The hook or timer that ends it reads them well before.
	keepEnded = 2 * time.Minute
)

// sampler belongs to one goroutine.
type sampler struct {
	node     upkeep.Node
	ledger   ledger.Store
	dir      tally.Dir
	sums     tally.Node
	jobs     []*sampledJob
	gpus     *gpuWatch
	textfile textfile
	// complaints holds each step's last error, so that a lasting one is logged once.
	complaints map[string]string
}

// sampledJob is a job that is in the ledger.
type sampledJob struct {
	manifest job.Manifest
	sums     *tally.Job
	host     *hostWatch
	// latest holds each GPU's last reading that had figures, by UUID.
	latest map[string]tally.Reading
	// usage and names are nil without archive_usage.
	usage     *series.Journal
	usageCopy series.Copy
	names     *nameSearch
}

func newSampler(node upkeep.Node, gpus *gpuWatch) *sampler {
	dir := tally.In(node.Config.StateDir)
	return &sampler{
		node: node, ledger: node.Ledger(), dir: dir, sums: dir.Read(), gpus: gpus,
		textfile: textfile{dir: node.Config.TextfileDir}, complaints: map[string]string{},
	}
}

// run samples until no GPU job is left, ctx ends, or mayGoOn says no.
func (s *sampler) run(ctx context.Context, mayGoOn func() bool) {
	defer s.gpus.stop()
	tickedAt := time.Now()
	s.tick(tickedAt)
	nextTick := time.NewTimer(longestTick)
	defer nextTick.Stop()
	isTickNear := false
	for len(s.jobs) > 0 {
		select {
		case <-ctx.Done():
			return
		case sample := <-s.gpus.samples:
			if !isTickNear && (sample.isHelpersFirst() || time.Since(tickedAt) > gpu.NodeInterval/2) {
				isTickNear = true
				nextTick.Reset(roundTime)
			}
			s.add(s.gpus.read(sample, time.Now()))
		case <-nextTick.C:
			if !mayGoOn() {
				return
			}
			tickedAt = time.Now()
			s.tick(tickedAt)
			isTickNear = false
			nextTick.Reset(longestTick)
		}
	}
}

func (s *sampler) tick(now time.Time) {
	s.followLedger()
	var uuids []string
	for _, j := range s.jobs {
		j.sums.SeenAt = now.UTC()
		uuids = append(uuids, j.uuids()...)
	}
	for _, silence := range s.gpus.keepWatching(uuids, now) {
		s.add(silence)
	}
	for _, j := range s.jobs {
		j.host.look(now, j.usage)
		if j.usage != nil {
			j.names.advance(j)
			s.complain("saving a job's usage", j.usage.Flush(s.dir.SeriesFile(j.sums), &j.usageCopy))
		}
	}
	s.forgetEnded(now)
	s.complain("saving the jobs' figures", s.dir.Write(s.sums))
	s.complain("writing the textfile", s.textfile.update(s.jobs, now))
}

// followLedger brings jobs in line with the ledger. One that cannot be read changes nothing, and the next hook rebuilds it.
func (s *sampler) followLedger() {
	current, err := s.ledger.Read()
	s.complain("reading the ledger", err)
	if err != nil {
		return
	}
	var jobs []*sampledJob
	for _, r := range current.Reservations {
		isIt := func(j *sampledJob) bool { return j.manifest.Job == r.Job && j.manifest.StartedAt.Equal(r.Since) }
		if at := slices.IndexFunc(s.jobs, isIt); at >= 0 {
			jobs = append(jobs, s.jobs[at])
			continue
		}
		// A job without its manifest is ending.
		manifest, err := spool.Announced(s.node.Config.StateDir, r.Job)
		if err == nil && manifest.StartedAt.Equal(r.Since) {
			jobs = append(jobs, s.adopt(manifest))
		}
	}
	s.jobs = jobs
}

// adopt goes on from the sums of an earlier sampler, if there are any.
func (s *sampler) adopt(manifest job.Manifest) *sampledJob {
	sums := s.sums.Find(manifest)
	if sums == nil {
		sums = tally.NewJob(manifest)
		s.sums.Jobs = append(s.sums.Jobs, sums)
	}
	j := &sampledJob{manifest: manifest, sums: sums, host: newHostWatch(s.node, manifest, &sums.Host), latest: map[string]tally.Reading{}}
	if s.node.Config.ArchiveUsage {
		j.usage = series.Resume(s.dir.SeriesFile(sums))
		j.names = &nameSearch{}
	}
	return j
}

func (j *sampledJob) uuids() (uuids []string) {
	for _, g := range j.manifest.GPUs {
		if g.UUID != "" {
			uuids = append(uuids, g.UUID)
		}
	}
	return uuids
}

// add gives a reading to each job that has the GPU. Under shards or MPS there are several.
func (s *sampler) add(reading tally.Reading) {
	for _, j := range s.jobs {
		if !slices.ContainsFunc(j.manifest.GPUs, func(g job.GPU) bool { return g.UUID == reading.UUID }) {
			continue
		}
		sums := j.sums.GPU(reading.UUID)
		span := sums.Add(reading)
		if span <= 0 {
			continue
		}
		j.latest[reading.UUID] = reading
		if j.usage != nil {
			j.usage.Add(reading.UUID, reading.At.Add(-span), reading.At, sums.AsSeries(reading))
		}
	}
}

func (s *sampler) forgetEnded(now time.Time) {
	s.sums.Jobs = slices.DeleteFunc(s.sums.Jobs, func(j *tally.Job) bool {
		isOld := now.Sub(j.SeenAt).Abs() > keepEnded
		if isOld {
			_ = os.Remove(s.dir.SeriesFile(j))
		}
		return isOld
	})
}

func (s *sampler) complain(step string, err error) {
	// The rest of a message may name a new temporary file each time.
	cause := ""
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		cause = inner.Error()
	}
	if cause != s.complaints[step] {
		s.node.WarnIf(step, err)
	}
	s.complaints[step] = cause
}
