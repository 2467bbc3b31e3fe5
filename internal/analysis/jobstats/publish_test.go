package jobstats

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// minute counts from the start of a day.
func minute(n int) time.Time { return time.Date(2026, 3, 1, 0, n, 0, 0, time.UTC) }

// row is a completed job with one GPU on each node.
func row(id, name, nodeList string, from, to int) slurm.Allocation {
	nodes, _ := slurm.ExpandList(nodeList)
	parsed, _ := slurm.ParseJobName(name)
	return slurm.Allocation{
		Record: slurm.Record{ID: id, UID: 1000, State: slurm.Completed, Start: minute(from), End: minute(to)},
		Name:   parsed, Cluster: "c", Submit: minute(from), NodeList: nodeList, GPUs: len(nodes),
	}
}

func line(id, node string, from, to int, load float64) records.Line {
	seconds := float64(60 * (to - from))
	gpu := records.GPUUse{Minor: new(0), MeasuredSeconds: seconds, MeanLoad: &load, PeakMemory: new(int64(20)), TotalMemory: new(int64(80))}
	return records.Line{
		Job: id, Cluster: "c", UID: 1000, Node: node, GPUCount: 1,
		Start: minute(from), End: minute(to), Seconds: seconds, GPUUsage: []records.GPUUse{gpu},
	}
}

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

// site stands in for the records and for Slurm. The time is minute 200, and this host's cluster is c.
type site struct {
	lines    []records.Line
	rows     []slurm.Allocation
	results  []Result
	asked    []string
	comments map[string]string
}

func (s *site) publisher() Publisher {
	s.comments = map[string]string{}
	return Publisher{
		Read: func(_ context.Context, _ time.Time, visit func(*records.Line)) (records.Tally, error) {
			for _, line := range s.lines {
				visit(&line)
			}
			return records.Tally{Lines: int64(len(s.lines))}, nil
		},
		Ask: func(_ context.Context, cluster string, ids []string) ([]slurm.Allocation, error) {
			s.asked = append(s.asked, cluster+":"+strings.Join(ids, ","))
			return slices.DeleteFunc(slices.Clone(s.rows), func(a slurm.Allocation) bool { return a.Cluster != cmp.Or(cluster, "c") }), nil
		},
		Store: func(_ context.Context, job slurm.Allocation, comment string) error {
			s.comments[job.Cluster+":"+job.ManagersName().ID()] = comment
			return nil
		},
		Tell:   func(result Result) { s.results = append(s.results, result) },
		ByName: true, Since: minute(0), Now: minute(200), Wait: time.Hour,
	}
}

func unpack(t *testing.T, comment string) string {
	encoded, hasPrefix := strings.CutPrefix(comment, "JS1:")
	Equal(t, "the comment has its prefix", hasPrefix, true)
	packed, err := base64.StdEncoding.DecodeString(encoded)
	Must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	Must(t, err)
	content, err := io.ReadAll(reader)
	Must(t, err)
	return string(content)
}

func loadsOf(summary Summary) string {
	var loads []string
	for name, node := range summary.Nodes {
		loads = append(loads, fmt.Sprint(name, node.GPULoad))
	}
	slices.Sort(loads)
	return strings.ReplaceAll(strings.Join(loads, " "), "map", "")
}

func TestWhatBecomesOfAJob(t *testing.T) {
	type rows = []slurm.Allocation
	type lines = []records.Line
	inState := func(state string, a slurm.Allocation) slurm.Allocation {
		a.State = state
		return a
	}
	recent := row("7", "7", "n[1-2]", 170, 180)
	onN1 := line("7", "n1", 170, 180, 10)
	onN2 := line("7", "n2", 170, 180, 20)
	requeued := rows{row("7", "7", "n1", 172, 180), inState(slurm.Requeued, row("7", "7", "n1", 170, 171))}
	firstAttempt := line("7", "n1", 170, 171, 1)
	for _, c := range []struct {
		name  string
		rows  rows
		lines lines
		want  Outcome
		loads string
	}{
		{"all its lines have come", rows{recent}, lines{onN1, onN2}, Stored, "n1[0:10] n2[0:20]"},
		{"a line is missing", rows{recent}, lines{onN1}, Incomplete, ""},
		{"a repeated line is not the missing one", rows{recent}, lines{onN1, onN1}, Incomplete, ""},
		{"the wait is over", rows{row("7", "7", "n[1-2]", 10, 20)}, lines{line("7", "n1", 10, 20, 10)}, Stored, "n1[0:10]"},
		{"a node has no GPU", rows{with(recent, func(a *slurm.Allocation) { a.GPUs = 1 })}, lines{onN1}, Stored, "n1[0:10]"},
		{"its row lacks a node so far", rows{with(recent, func(a *slurm.Allocation) {
			a.NodeList = "n1"
			a.Nodes = 2
		})}, lines{onN1, onN2}, Incomplete, ""},
		{"GPUs are not accounted for", rows{with(recent, func(a *slurm.Allocation) { a.GPUs = 0 })}, lines{onN1}, Incomplete, ""},
		{"the log's copy is shorter", rows{recent}, lines{onN1, with(onN1, func(l *records.Line) { l.GPUUsage = nil }), onN2}, Stored, "n1[0:10] n2[0:20]"},
		{"it has a comment", rows{with(recent, func(a *slurm.Allocation) { a.AdminComment = "\n" })}, lines{onN1, onN2}, Commented, ""},
		{"it still runs", rows{inState(slurm.Running, recent)}, lines{onN1, onN2}, Unfinished, ""},
		{"its next attempt has no row yet", rows{inState(slurm.Requeued, recent)}, lines{onN1, onN2}, Unfinished, ""},
		{"it may be requeued", rows{inState(slurm.Preempted, recent)}, lines{onN1, onN2}, Unfinished, ""},
		{"only an earlier attempt's line has come", requeued, lines{firstAttempt}, Incomplete, ""},
		{"both attempts' lines have come", requeued, lines{line("7", "n1", 172, 180, 2), firstAttempt}, Stored, "n1[0:2]"},
		{"its number has a new job", rows{row("7", "7", "n1", 10, 20), row("7", "7", "n1", 60, 70)}, lines{line("7", "n1", 10, 20, 1)}, Unmatched, ""},
		{"the line is of another time", rows{row("7", "7", "n1", 60, 70)}, lines{line("7", "n1", 10, 20, 1)}, Unmatched, ""},
		{"the line is another user's", rows{with(row("7", "7", "n1", 10, 20), func(a *slurm.Allocation) { a.UID = 5 })}, lines{line("7", "n1", 10, 20, 1)}, Unmatched, ""},
		{"Slurm does not know it", nil, lines{onN1}, Unmatched, ""},
		{"it was resized", rows{inState(slurm.Resizing, row("7", "7", "n[1-2]", 10, 90)), row("7", "7", "n1", 90, 100)}, lines{line("7", "n1", 10, 100, 3)}, Stored, "n1[0:3]"},
		{"an array once had its number", rows{row("8", "7_1", "n1", -90, -80), recent}, lines{onN1, onN2}, Ambiguous, ""},
		{"nothing was measured", rows{row("7", "7", "n1", 170, 180)}, lines{with(onN1, func(l *records.Line) { l.GPUUsage = nil })}, Unmeasured, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := site{rows: c.rows, lines: c.lines}
			_, err := s.publisher().Run(t.Context())
			Must(t, err)
			Equal(t, "the outcome", s.results[0].Outcome, c.want)
			Equal(t, "the loads", loadsOf(s.results[0].Summary), c.loads)
			Equal(t, "a comment was stored", len(s.comments) > 0, c.want == Stored)
		})
	}
}

func TestOnlyKnownFiguresAreStored(t *testing.T) {
	const gpu = `"gpu_total_memory":{"0":80},"gpu_used_memory":{"0":20},"gpu_utilization":{"0":33.3}`
	const memory = `"total_memory":100,"used_memory":40`
	const cpu = `"cpus":4,"total_time":1200`
	for _, c := range []struct {
		name   string
		change func(*records.Line)
		want   []string
	}{
		{"all", func(*records.Line) {}, []string{cpu, memory, gpu}},
		{"no CPU time", func(l *records.Line) { l.CPUSeconds = nil }, []string{memory, gpu}},
		{"no CPU time used", func(l *records.Line) { l.CPUSeconds = new(0.0) }, []string{`"cpus":4,"total_time":0`, memory, gpu}},
		{"CPU time for most of the job", func(l *records.Line) { l.CPUMeasuredSeconds = 400 }, []string{`"cpus":4,"total_time":1800`, memory, gpu}},
		{"CPU time for little of it", func(l *records.Line) { l.CPUMeasuredSeconds = 200 }, []string{memory, gpu}},
		{"no memory limit", func(l *records.Line) { l.MemoryLimit = nil }, []string{cpu, gpu}},
		{"no load", func(l *records.Line) { l.GPUUsage[0].MeanLoad = nil }, []string{cpu, memory}},
		{"a load for little of the job", func(l *records.Line) { l.GPUUsage[0].MeasuredSeconds = 200 }, []string{cpu, memory}},
		{"an end that was noticed late", func(l *records.Line) { l.Seconds = 90_000 }, []string{cpu, memory, gpu}},
		{"a load that goes on after the job", func(l *records.Line) {
			l.Seconds = 7200
			l.GPUUsage[0].MeasuredSeconds = 7200
		}, []string{cpu, memory}},
		{"a load that takes in the hooks", func(l *records.Line) { l.GPUUsage[0].MeasuredSeconds = 640 }, []string{cpu, memory, gpu}},
		{"a shared GPU", func(l *records.Line) { l.GPUUsage[0].Shared = true }, []string{cpu, memory}},
		{"no GPU memory", func(l *records.Line) { l.GPUUsage[0].TotalMemory = new(int64(0)) }, []string{cpu, memory, `"gpu_utilization":{"0":33.3}`}},
		{"no minor number", func(l *records.Line) { l.GPUUsage[0].Minor = nil }, []string{cpu, memory, strings.ReplaceAll(gpu, `"0"`, `"?0"`)}},
		{"two slices of a card", func(l *records.Line) {
			slice := records.GPUUse{MIG: "1g.10gb", Minor: new(3), MeasuredSeconds: 600, MeanLoad: new(0.0)}
			l.GPUUsage = []records.GPUUse{slice, slice}
		}, []string{cpu, memory, `"gpu_utilization":{"3.0":0,"3.1":0}`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			whole := line("7", "n1", 10, 20, 100.0/3)
			whole.CPUs = new(4)
			whole.CPUSeconds = new(1200.0)
			whole.CPUMeasuredSeconds = 600
			whole.MemoryLimit = new(int64(100))
			whole.PeakMemory = new(int64(40))
			s := site{rows: []slurm.Allocation{row("7", "7", "n1", 10, 20)}, lines: []records.Line{with(whole, c.change)}}
			_, err := s.publisher().Run(t.Context())
			Must(t, err)
			Equal(t, "the summary", unpack(t, s.comments["c:7"]), `{"gpus":1,"total_time":600,"nodes":{"n1":{`+strings.Join(c.want, ",")+"}}}")
		})
	}
}

// manyJobs has jobs 1 to count, on two nodes each.
func manyJobs(count int) *site {
	var s site
	for number := range count {
		id := strconv.Itoa(number + 1)
		s.rows = append(s.rows, row(id, id, "n[1-2]", 10, 20))
		s.lines = append(s.lines, line(id, "n1", 10, 20, 1), line(id, "n2", 10, 20, 2))
	}
	return &s
}

func TestSlurmIsAskedInBatches(t *testing.T) {
	s := manyJobs(450)
	_, err := s.publisher().Run(t.Context())
	Must(t, err)
	Equal(t, "questions", len(s.asked), 3)
	Equal(t, "comments", len(s.comments), 450)
}

func TestLinesThatDoNotFitAreReadInShares(t *testing.T) {
	s := manyJobs(50)
	_, err := with(s.publisher(), func(p *Publisher) { p.MostLines = 10 }).Run(t.Context())
	Must(t, err)
	Equal(t, "results", len(s.results), 50)
	Equal(t, "comments", len(s.comments), 50)
	for _, result := range s.results {
		Equal(t, "the loads of job "+result.Job, loadsOf(result.Summary), "n1[0:1] n2[0:2]")
	}
	_, err = with(manyJobs(1).publisher(), func(p *Publisher) { p.MostLines = 1 }).Run(t.Context())
	Fails(t, err, "job 1 has too many lines")

	// Like a pipe, this has nothing the second time.
	publisher := with(s.publisher(), func(p *Publisher) { p.MostLines = 10 })
	read := publisher.Read
	publisher.Read = func(ctx context.Context, since time.Time, visit func(*records.Line)) (records.Tally, error) {
		defer func() { s.lines = nil }()
		return read(ctx, since, visit)
	}
	_, err = publisher.Run(t.Context())
	Fails(t, err, "a pipe")
}

func TestAJobAtTheEdgeOfThePeriodIsNotStoredInPart(t *testing.T) {
	s := site{
		rows:  []slurm.Allocation{row("7", "7", "n[1-2]", -60, -30)},
		lines: []records.Line{line("7", "n1", -60, -30, 1), line("7", "n2", -60, 10, 2)},
	}
	_, err := s.publisher().Run(t.Context())
	Must(t, err)
	Equal(t, "results", len(s.results), 0)
	Equal(t, "comments", len(s.comments), 0)
}

func TestClustersAreKeptApart(t *testing.T) {
	s := manyJobs(1)
	s.rows = append(s.rows, with(row("1", "1", "n1", 10, 20), func(a *slurm.Allocation) { a.Cluster = "d" }))
	s.lines = append(s.lines, with(line("1", "n1", 10, 20, 9), func(l *records.Line) { l.Cluster = "d" }))
	_, err := s.publisher().Run(t.Context())
	Must(t, err)
	Equal(t, "on c", loadsOf(s.results[0].Summary), "n1[0:1] n2[0:2]")
	Equal(t, "on d", loadsOf(s.results[1].Summary), "n1[0:9]")

	s.asked = nil
	_, err = with(s.publisher(), func(p *Publisher) { p.Cluster = "d" }).Run(t.Context())
	Must(t, err)
	Equal(t, "the questions for one cluster", strings.Join(s.asked, " "), "d:1")

	publisher := s.publisher()
	ask := publisher.Ask
	publisher.Ask = func(ctx context.Context, cluster string, ids []string) ([]slurm.Allocation, error) {
		if cluster == "c" {
			return nil, errors.New("down")
		}
		return ask(ctx, cluster, ids)
	}
	_, err = publisher.Run(t.Context())
	Fails(t, err, "cluster c: down")
	Equal(t, "the other cluster's job is stored", s.comments["d:1"] != "", true)
}

func TestALineWithoutAClusterIsThisHosts(t *testing.T) {
	for only, want := range map[string]string{"": "n1[0:1] n2[0:2]", "c": "n1[0:1] n2[0:2]", "d": ""} {
		s := manyJobs(1)
		s.lines[1].Cluster = ""
		_, err := with(s.publisher(), func(p *Publisher) { p.Cluster = only }).Run(t.Context())
		Must(t, err)
		var loads []string
		for _, result := range s.results {
			loads = append(loads, loadsOf(result.Summary))
		}
		Equal(t, "the results for cluster "+only, strings.Join(loads, ", "), want)
	}
}

func TestNoLineCanAddToSacctsArguments(t *testing.T) {
	var s site
	for _, id := range []string{"7,8", "7_1", "--all", "", "0", "07", "+7", "99999999999"} {
		s.lines = append(s.lines, line(id, "n1", 10, 20, 1))
	}
	for _, cluster := range []string{"a,b", "all", "-x", "a b", "a`b"} {
		s.lines = append(s.lines, with(line("7", "n1", 10, 20, 1), func(l *records.Line) { l.Cluster = cluster }))
	}
	damaged, err := s.publisher().Run(t.Context())
	Must(t, err)
	Equal(t, "damaged lines", int(damaged), len(s.lines))
	Equal(t, "questions", len(s.asked), 0)
}

func TestARunStopsWhenNothingCanBeStored(t *testing.T) {
	s := manyJobs(10)
	publisher := s.publisher()
	publisher.Store = func(context.Context, slurm.Allocation, string) error { return errors.New("denied") }
	_, err := publisher.Run(t.Context())
	Fails(t, err, "job 1: denied", "left for the next run")
	Equal(t, "tries", len(s.results), mostFailures)
}

func TestNothingIsStoredFromRecordsThatCouldNotAllBeRead(t *testing.T) {
	s := manyJobs(1)
	publisher := s.publisher()
	publisher.Read = func(_ context.Context, _ time.Time, visit func(*records.Line)) (records.Tally, error) {
		visit(&s.lines[0])
		return records.Tally{}, errors.New("stale file handle")
	}
	_, err := publisher.Run(t.Context())
	Fails(t, err, "stale file handle")
	Equal(t, "comments", len(s.comments), 0)
}

func TestAHugeJobIsNotCutShort(t *testing.T) {
	const nodes = 8000
	random := rand.New(rand.NewPCG(1, 2))
	s := site{rows: []slurm.Allocation{row("7", "7", fmt.Sprintf("n[1-%d]", nodes), 10, 20)}}
	for node := range nodes {
		one := line("7", fmt.Sprint("n", node+1), 10, 20, 100*random.Float64())
		one.GPUUsage[0].PeakMemory = new(random.Int64N(1 << 37))
		s.lines = append(s.lines, one)
	}
	_, err := s.publisher().Run(t.Context())
	Must(t, err)
	Equal(t, "the outcome", s.results[0].Outcome, TooLarge)
}
