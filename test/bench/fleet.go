package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// The goal is for a large site's year, and holds in proportion.
const (
	yearLines  = 10_000_000
	yearTime   = 30 * time.Second
	yearMemory = 512 * units.MiB
)

// fleet reports on a year's records, and on a tenth as many. Each is read as the nodes' files, and as one
// syslog file. The full size needs 16 GB in TMPDIR.
func (b *bench) fleet() {
	full := jobCount(yearLines)
	for _, lines := range []int{full / 10, full} {
		b.fleetOn(lines, "in the nodes' files", writeDayFiles)
		b.fleetOn(lines, "in one log", writeLog)
	}
}

// writeYear writes all lines below a directory.
type writeYear func(dir string, lines iter.Seq[records.Line])

func (b *bench) fleetOn(lines int, form string, write writeYear) {
	dir := filepath.Join(b.scratch, "records")
	check(os.Mkdir(dir, 0o700))
	defer os.RemoveAll(dir)
	var held float64
	jobs := int64(0)
	write(dir, func(yield func(records.Line) bool) {
		lastJob := ""
		for line := range testbed.SiteLines(lines) {
			held += line.Seconds * float64(line.GPUCount)
			if line.Job != lastJob {
				jobs++
			}
			lastJob = line.Job
			yield(line)
		}
	})
	// Writing the files out would compete with reading them.
	syscall.Sync()

	var r fleet.Report
	took := middle(func() cost {
		took, output := b.loud(b.gpuwrap, "fleet", "--json", "--html", "fleet.html", dir)
		check(json.Unmarshal([]byte(output), &r))
		return took
	})
	if r.Lines.Counted != int64(lines) || r.Total.Jobs != jobs || math.Abs(r.Total.Held/held-1) > 1e-9 {
		panic(fmt.Sprintf("%d lines of %d jobs held %f GPU-seconds, but the report has %+v and %+v", lines, jobs, held, r.Lines, r.Total))
	}
	share := float64(lines) / yearLines
	mostTime := time.Duration(share * float64(yearTime))
	mostMemory := int64(share * float64(yearMemory))
	b.goal(fmt.Sprintf("%s %s", units.Plural(lines, "line"), form), units.Duration(took.wall), "under "+units.Duration(mostTime), took.wall < mostTime)
	b.goal("  peak memory", units.Size(took.peak), "under "+units.Size(mostMemory), took.peak < mostMemory)
	b.show("  CPU time, for "+units.Plural(jobs, "job"), units.Duration(took.cpu))
	// Where the page cache cannot keep the files, the disk sets the pace.
	b.show("  cat of the same files", units.Duration(timeRun(b.command("find", dir, "-type", "f", "-exec", "cat", "{}", "+")).wall))
}

func writeLog(dir string, lines iter.Seq[records.Line]) {
	file := must(os.Create(filepath.Join(dir, "syslog")))
	out := bufio.NewWriterSize(file, 1<<20)
	encoder := json.NewEncoder(out)
	for line := range lines {
		fmt.Fprintf(out, "%s %s gpuwrap[4711]: ", line.End.Format(time.RFC3339), line.Node)
		check(encoder.Encode(line))
	}
	check(out.Flush())
	check(file.Close())
}

// writeDayFiles gathers many lines between writes, as there are hundreds of thousands of files.
func writeDayFiles(dir string, lines iter.Seq[records.Line]) {
	const linesAtOnce = 100_000
	waiting := map[string][]byte{}
	flush := func() {
		for path, content := range waiting {
			check(os.MkdirAll(filepath.Dir(path), 0o700))
			file := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
			must(file.Write(content))
			check(file.Close())
		}
		clear(waiting)
	}
	count := 0
	for line := range lines {
		path := filepath.Join(dir, line.Node, line.End.Format(time.DateOnly)+".jsonl")
		waiting[path] = append(append(waiting[path], must(json.Marshal(line))...), '\n')
		count++
		if count%linesAtOnce == 0 {
			flush()
		}
	}
	flush()
}
