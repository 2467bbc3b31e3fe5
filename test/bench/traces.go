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

// repeatedExport repeats a real training run's events until there are this many.
func (b *bench) repeatedExport(events int) string {
	path := filepath.Join(b.scratch, fmt.Sprint("repeated-", events, ".sqlite"))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	check(os.WriteFile(path, must(testbed.Unzip(expect.InCheckout("test/traces/train/healthy.sqlite.gz"))), 0o600))
	db := must(sql.Open("sqlite", path))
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
	period, ids := number("SELECT max(end) - min(start) FROM "+prefix+"RUNTIME"), number("SELECT max(correlationId) FROM "+prefix+"RUNTIME")
	copies := (events + once - 1) / once
	must(db.Exec(fmt.Sprintf(`PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; UPDATE ANALYSIS_DETAILS SET duration = duration + %d, stopTime = stopTime + %[1]d;
		CREATE TEMP TABLE copies AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) SELECT i FROM n`, period*(copies-1), copies)))
	for _, table := range append(counted, prefix+"SYNCHRONIZATION") {
		var columns string
		check(db.QueryRow(fmt.Sprintf(`SELECT group_concat(CASE WHEN name IN ('start', 'end') THEN '"' || name || '" + i * %d'
			WHEN name = 'correlationId' THEN name || ' + i * %d' ELSE '"' || name || '"' END) FROM pragma_table_info('%s')`, period, ids, table)).Scan(&columns))
		must(db.Exec(fmt.Sprintf("CREATE TEMP TABLE once AS SELECT * FROM %s; INSERT INTO %[1]s SELECT %s FROM copies CROSS JOIN once; DROP TABLE once", table, columns)))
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

// loud keeps a command's output, and its complaints for a failure.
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
			if !strings.HasPrefix(output, "Nothing to fix") {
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
	b.ratio("gpuwrap against both", theirs, ours, 10)
	b.within("its memory", ours, 128*units.MiB)

	larger := reportOn(b.repeatedExport(30e6))
	check(os.Remove(b.repeatedExport(30e6)))
	b.goal("ten times the events: time", units.Duration(larger.wall), "under 13 times as long", larger.wall < 13*ours.wall)
	b.within("ten times the events: memory", larger, 128*units.MiB)

	job := filepath.Join(b.scratch, "job")
	small := filepath.Join(b.scratch, "healthy.sqlite")
	check(os.WriteFile(small, must(testbed.Unzip(expect.InCheckout("test/traces/train/healthy.sqlite.gz"))), 0o600))
	check(testbed.WriteJob(job, "large", 4096, small))
	merged := middle(func() cost { took, _ := b.loud(b.gpuwrap, "report", job); return took })
	b.goal("4,096 summaries, with the page", merged.String(), "under 2 s", merged.wall < 2*time.Second)
}
