package main

import (
	"bytes"
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// writeHealthyExport unpacks the capture of a healthy training run, and returns its path.
func writeHealthyExport(path string) string {
	content := must(testbed.Unzip(expect.InCheckout("test/traces/train/healthy.sqlite.gz")))
	check(os.WriteFile(path, content, 0o600))
	return path
}

// repeatedExport repeats a real training run's events until there are this many.
func (b *bench) repeatedExport(events int) string {
	path := filepath.Join(b.scratch, fmt.Sprint("repeated-", events, ".sqlite"))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	db := must(sql.Open("sqlite", writeHealthyExport(path)))
	defer db.Close()
	db.SetMaxOpenConns(1)
	number := func(query string) (n int) {
		check(db.QueryRow(query).Scan(&n))
		return n
	}
	const prefix = "CUPTI_ACTIVITY_KIND_"
	counted := []string{prefix + "KERNEL", prefix + "RUNTIME", prefix + "MEMCPY", prefix + "MEMSET", "NVTX_EVENTS"}
	var once int
	for _, table := range counted {
		once += number("SELECT count(*) FROM " + table)
	}
	period := number("SELECT max(end) - min(start) FROM " + prefix + "RUNTIME")
	ids := number("SELECT max(correlationId) FROM " + prefix + "RUNTIME")
	copies := (events + once - 1) / once
	const prepare = `PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
		UPDATE ANALYSIS_DETAILS SET duration = duration + %d, stopTime = stopTime + %[1]d;
		CREATE TEMP TABLE copies AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) SELECT i FROM n`
	must(db.Exec(fmt.Sprintf(prepare, period*(copies-1), copies)))

	// Copy i of a row has its times and its correlation id shifted by i periods.
	const shiftedColumns = `SELECT group_concat(CASE
		WHEN name IN ('start', 'end') THEN '"' || name || '" + i * %d'
		WHEN name = 'correlationId' THEN name || ' + i * %d'
		ELSE '"' || name || '"' END) FROM pragma_table_info('%s')`
	const repeat = `CREATE TEMP TABLE once AS SELECT * FROM %s;
		INSERT INTO %[1]s SELECT %s FROM copies CROSS JOIN once;
		DROP TABLE once`
	for _, table := range append(counted, prefix+"SYNCHRONIZATION") {
		var columns string
		check(db.QueryRow(fmt.Sprintf(shiftedColumns, period, ids, table)).Scan(&columns))
		must(db.Exec(fmt.Sprintf(repeat, table, columns)))
	}
	return path
}

// uncached drops a file from the page cache.
func uncached(path string) string {
	file := must(os.Open(path))
	defer file.Close()
	check(cmp.Or(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)))
	return path
}

// loud times a command and returns its stdout. Its stderr is shown if it fails.
func (b *bench) loud(argv ...string) (cost, string) {
	var output bytes.Buffer
	command := b.command(argv...)
	command.Stdout = &output
	return timeRun(command), output.String()
}

// middle is the run with the median time, of three.
func middle(run func() cost) cost {
	costs := []cost{run(), run(), run()}
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return costs[1]
}

func (c cost) String() string { return units.Duration(c.wall) + ", " + units.Size(c.peak) }

func (b *bench) ratio(what string, slow, fast cost, least float64) {
	ratio := float64(slow.wall) / float64(fast.wall)
	b.goal(what, fmt.Sprintf("%.1f times", ratio), fmt.Sprintf("at least %.0f", least), ratio >= least)
}

func (b *bench) within(what string, c cost, limit int64) {
	b.goal(what, units.Size(c.peak), "under "+units.Size(limit), c.peak < limit)
}

func (b *bench) report() {
	reportOn := func(path string) cost {
		return middle(func() cost {
			took, output := b.loud(b.gpuwrap, "report", uncached(path))
			if !strings.HasPrefix(output, "GPU-bound") {
				panic("the healthy run got this report:\n" + output)
			}
			return took
		})
	}
	export := b.repeatedExport(3e6)
	ours := reportOn(export)
	var theirs cost
	for _, command := range []string{"stats", "analyze"} {
		took, _ := b.loud(testbed.Nsys("2025.6"), command, uncached(export))
		b.show("nsys "+command+", 3 million events", took.String())
		theirs.wall += took.wall
	}
	b.show("gpuwrap report, 3 million events", ours.String())
	b.ratio("gpuwrap against both", theirs, ours, 30)
	b.within("its memory", ours, 128*units.MiB)

	larger := reportOn(b.repeatedExport(30e6))
	check(os.Remove(b.repeatedExport(30e6)))
	b.goal("ten times the events: time", units.Duration(larger.wall), "under 13 times as long", larger.wall < 13*ours.wall)
	b.within("ten times the events: memory", larger, 128*units.MiB)

	job := filepath.Join(b.scratch, "job")
	small := writeHealthyExport(filepath.Join(b.scratch, "healthy.sqlite"))
	check(testbed.WriteJob(job, "large", 4096, small))
	merged := middle(func() cost {
		took, _ := b.loud(b.gpuwrap, "report", job)
		return took
	})
	b.goal("4,096 summaries, with the page", merged.String(), "under 2 s", merged.wall < 2*time.Second)
}
