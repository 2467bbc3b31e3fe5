// Package jobstats turns the site's records into the summaries that jobstats and reportseff
// read from a job's AdminComment. It keeps no state: Slurm's database says what is done.
package jobstats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

const (
	// jobsPerQuestion also bounds the time between seeing that a job has no comment and storing one.
	jobsPerQuestion = 200
	// mostFailures in a row mean that a cluster's other jobs would fail too.
	mostFailures = 3
	// mostLines is how many are held in memory, unless Publisher.MostLines is set.
	mostLines = 100_000
)

// Publisher is one run over the records.
type Publisher struct {
	// Read passes on the lines that ended after a time, and perhaps others. It may be called several times.
	Read func(ctx context.Context, since time.Time, visit func(*records.Line)) (records.Tally, error)
	// Ask is slurm.Client.Allocations.
	Ask func(ctx context.Context, cluster string, ids []string) ([]slurm.Allocation, error)
	// Store is nil for a dry run. ByName means that it finds a job by its name, as sacctmgr does.
	Store  func(ctx context.Context, job slurm.Allocation, comment string) error
	ByName bool
	// Tell hears of each job.
	Tell func(Result)

	// Cluster is "" for all that the lines name.
	Cluster string
	// Jobs that ended between Since and Now are stored: when all their lines have come, or else Wait after their end.
	Since, Now time.Time
	Wait       time.Duration
	MostLines  int
}

// run is what a Publisher has met so far.
type run struct {
	Publisher
	damaged  int64
	problems []error
	// failures counts those in a row, by cluster.
	failures map[string]int
}

// Run returns how many lines were damaged. Trouble with one job or one cluster does not stop the others.
func (p Publisher) Run(ctx context.Context) (damaged int64, err error) {
	r := run{Publisher: p, failures: map[string]int{}}
	r.publishShare(ctx, share{of: 1})
	return r.damaged, errors.Join(r.problems...)
}

// share is the jobs whose number leaves this remainder.
type share struct{ remainder, of uint64 }

// jobLines holds lines by cluster, and then by job.
type jobLines map[string]map[string][]records.Line

// publishShare halves a share that does not fit in memory, and reads the records again for each half.
func (r *run) publishShare(ctx context.Context, jobs share) {
	gathered, fits := r.gather(ctx, jobs)
	if !fits {
		r.publishShare(ctx, share{remainder: jobs.remainder, of: 2 * jobs.of})
		r.publishShare(ctx, share{remainder: jobs.remainder + jobs.of, of: 2 * jobs.of})
		return
	}
	r.nameLocalLines(ctx, gathered)
	for _, cluster := range slices.Sorted(maps.Keys(gathered)) {
		r.publishCluster(ctx, cluster, gathered[cluster])
	}
}

func (r *run) takes(cluster string) bool {
	return r.Cluster == "" || strings.EqualFold(cluster, r.Cluster)
}

// nameLocalLines puts the lines that name no cluster with those of this host's, so that a job with both kinds is judged once.
func (r *run) nameLocalLines(ctx context.Context, gathered jobLines) {
	unnamed := gathered[""]
	if unnamed == nil || len(gathered) == 1 && r.Cluster == "" {
		return
	}
	local := r.localCluster(ctx, slices.Sorted(maps.Keys(unnamed)))
	delete(gathered, "")
	if !r.takes(local) {
		return
	}
	for cluster := range gathered {
		if strings.EqualFold(cluster, local) {
			local = cluster
		}
	}
	for id, lines := range unnamed {
		gathered.append(local, id, lines...)
	}
}

// localCluster is the cluster that Slurm answers for when none is named. It is "" if that knows none of the jobs.
func (r *run) localCluster(ctx context.Context, ids []string) string {
	for some := range slices.Chunk(ids, jobsPerQuestion) {
		rows, err := r.Ask(ctx, "", some)
		if err != nil {
			r.giveUpAsking("", err)
			break
		}
		if len(rows) > 0 {
			return rows[0].Cluster
		}
	}
	return ""
}

func (r *run) giveUpAsking(cluster string, err error) {
	r.failures[cluster] = mostFailures
	r.problems = append(r.problems, fmt.Errorf("asking about the jobs of %s: %w", describe(cluster), err))
}

// gather returns no lines after an error, because a job could be stored without some of its nodes.
func (r *run) gather(ctx context.Context, jobs share) (gathered jobLines, fits bool) {
	// A job's lines are written after its end, by the nodes' clocks.
	since := r.Since.Add(-clockSlack)
	gathered = jobLines{}
	room := cmp.Or(r.MostLines, mostLines)
	var misnamed int64
	tally, err := r.Read(ctx, since, func(line *records.Line) {
		if line.End.Before(since) || line.Cluster != "" && !r.takes(line.Cluster) {
			return
		}
		// Anybody can write to a log, and these two become arguments of sacct.
		if !slurm.IsJobID(line.Job) || line.Cluster != "" && !slurm.IsClusterName(line.Cluster) {
			misnamed++
			return
		}
		if id, _ := strconv.ParseUint(line.Job, 10, 32); id%jobs.of != jobs.remainder {
			return
		}
		room--
		if room >= 0 {
			gathered.add(line)
		}
	})
	r.damaged = tally.Damaged + misnamed
	if err == nil && jobs.of > 1 && tally.Lines == 0 {
		err = errors.New("so many lines must be read more than once, which a pipe cannot be; name files, or a shorter period")
	}
	if err != nil {
		r.problems = append(r.problems, fmt.Errorf("reading the records: %w", err))
		return nil, true
	}
	if room >= 0 {
		return gathered, true
	}
	// Halving cannot help once a share is one job.
	const jobNumbers = 1 << 32
	if jobs.of == jobNumbers {
		r.problems = append(r.problems, fmt.Errorf("job %d has too many lines", jobs.remainder))
	}
	return nil, jobs.of == jobNumbers
}

// add copies what a summary needs, as the reader uses the line again.
func (g jobLines) add(line *records.Line) {
	kept := records.Line{
		UID: line.UID, Node: strings.Clone(line.Node), GPUCount: line.GPUCount, Start: line.Start, Seconds: line.Seconds,
		CPUs: copyOf(line.CPUs), CPUSeconds: copyOf(line.CPUSeconds), CPUMeasuredSeconds: line.CPUMeasuredSeconds,
		MemoryLimit: copyOf(line.MemoryLimit), PeakMemory: copyOf(line.PeakMemory),
	}
	for _, gpu := range line.GPUUsage {
		kept.GPUUsage = append(kept.GPUUsage, records.GPUUse{
			MIG: strings.Clone(gpu.MIG), Minor: copyOf(gpu.Minor), Shared: gpu.Shared, MeasuredSeconds: gpu.MeasuredSeconds,
			MeanLoad: copyOf(gpu.MeanLoad), PeakMemory: copyOf(gpu.PeakMemory), TotalMemory: copyOf(gpu.TotalMemory),
		})
	}
	g.append(strings.Clone(line.Cluster), strings.Clone(line.Job), kept)
}

func (g jobLines) append(cluster, id string, lines ...records.Line) {
	if g[cluster] == nil {
		g[cluster] = map[string][]records.Line{}
	}
	g[cluster][id] = append(g[cluster][id], lines...)
}

func copyOf[T any](figure *T) *T {
	if figure == nil {
		return nil
	}
	return new(*figure)
}

func (r *run) publishCluster(ctx context.Context, cluster string, lines map[string][]records.Line) {
	byNumber := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for ids := range slices.Chunk(slices.SortedFunc(maps.Keys(lines), byNumber), jobsPerQuestion) {
		if r.hasGivenUp(ctx, cluster) {
			return
		}
		rows, err := r.Ask(ctx, cluster, ids)
		if err != nil {
			r.giveUpAsking(cluster, err)
			return
		}
		known := index(rows)
		for _, id := range ids {
			if r.hasGivenUp(ctx, cluster) {
				return
			}
			result := r.judge(id, lines[id], known)
			result.Cluster = cluster
			r.carryOut(ctx, result)
		}
	}
}

func (r *run) hasGivenUp(ctx context.Context, cluster string) bool {
	return ctx.Err() != nil || r.failures[cluster] >= mostFailures
}

func (r *run) carryOut(ctx context.Context, result Result) {
	if result.Outcome == Ready && r.Store != nil {
		result.Outcome = r.store(ctx, result)
	}
	if result.Outcome != tooOld {
		r.Tell(result)
	}
}

func (r *run) store(ctx context.Context, result Result) Outcome {
	err := r.Store(ctx, result.allocation, result.comment)
	if err == nil {
		r.failures[result.Cluster] = 0
		return Stored
	}
	r.problems = append(r.problems, fmt.Errorf("job %s: %w", result.Job, err))
	r.failures[result.Cluster]++
	if r.failures[result.Cluster] == mostFailures {
		r.problems = append(r.problems, fmt.Errorf("the other jobs of %s are left for the next run", describe(result.Cluster)))
	}
	return Failed
}

func describe(cluster string) string {
	if cluster == "" {
		return "this cluster"
	}
	return "cluster " + cluster
}
