package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/analysis/fleetview"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// Unless --top says otherwise, a screen shows few rows of each table, and all else many.
const (
	fleetScreenRows = 10
	fleetListedRows = 1000
)

func fleetCommand() *cli.Command {
	return &cli.Command{
		Name:      "fleet",
		Usage:     "report on all of a site's GPU jobs",
		ArgsUsage: "[PATH...]",
		Description: "PATH is a directory or file of the records that the Epilog writes, or a log that has them, from journalctl\n" +
			"or a syslog server. It may be compressed, and - is standard input. With no PATH, it reads the site's records.\n" +
			"TIME is the start of a date such as 2026-03 or 2026-03-14, a time such as 2026-03-14T09:30, or a time ago\n" +
			"such as 30d. A job that is only partly in the period counts in proportion.",
		Flags: []cli.Flag{
			valueFlag("since", "leave out what is before `TIME`"),
			valueFlag("until", "leave out what is from `TIME` on"),
			valueFlag("period", "report on one whole year, month or day: a `DATE` such as 2026-03, yesterday or last-month"),
			valueFlag("cluster", "count only the jobs of the cluster `NAME`"),
			valueFlag("user", "count only the jobs of the user `NAME`"),
			valueFlag("account", "count only the jobs of the account `NAME`"),
			valueFlag("partition", "count only the jobs of the partition `NAME`"),
			valueFlag("by", "as text or CSV, show only one `TABLE`: "+fleetview.TopicNames()),
			valueFlag("top", "list the `N` most wasteful jobs, or all; in text and on the page, N rows of each table (default: 1000, and 10 on a screen of all tables)"),
			jsonFlag(),
			switchFlag("csv", "print CSV"),
			valueFlag("html", "write one self-contained page to `FILE`"),
		},
		Action: runFleet,
	}
}

// fleetRequest is a checked command line.
type fleetRequest struct {
	period fleet.Period
	topic  fleetview.Topic
	// top is 0 if it was not given.
	top int
}

func runFleet(c *cli.Context) error {
	request, err := parseFleetFlags(c, time.Now())
	if err != nil {
		return err
	}
	paths, err := fleetPaths(c)
	if err != nil {
		return err
	}
	if err := checkFleetPage(c); err != nil {
		return failure{fmt.Errorf("--html: %w", err)}
	}
	listed := cmp.Or(request.top, fleetListedRows)
	cores := tuneRuntimeForFleet()
	progress := text.StartProgress(os.Stderr)
	r, err := fleet.Build(c.Context, paths, fleet.Options{
		Period:   request.period,
		Only:     fleet.Filter{Cluster: c.String("cluster"), User: c.String("user"), Account: c.String("account"), Partition: c.String("partition")},
		TopJobs:  listed,
		Zone:     time.Local,
		Progress: progress,
		Cores:    cores,
	})
	progress.Close()
	if err != nil {
		return failure{errors.New(text.Printable(err.Error()))}
	}
	if c.IsSet("html") {
		writePage := func(file *os.File) error { return fleetview.HTML(file, r, listed) }
		if err := safefile.WriteNamed(c.String("html"), writePage); err != nil {
			return failure{fmt.Errorf("--html: %w", err)}
		}
	}
	return printFleet(c, r, request)
}

// tuneRuntimeForFleet returns the number of cores that this process may use.
func tuneRuntimeForFleet() (cores int) {
	// Nearly all of the heap is buffers that last, so there is no need to let it double between collections.
	debug.SetGCPercent(40)
	// Go lets a busy goroutine run on. Without spare threads, the disk is asked for more only when all has been parsed.
	const spareThreads = 2
	cores = runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(cores + spareThreads)
	return cores
}

func printFleet(c *cli.Context, r *fleet.Report, request fleetRequest) error {
	switch {
	case c.Bool("json"):
		warnAll(fleetview.Warnings(r))
		return printJSON(c, r)
	case c.Bool("csv"):
		warnAll(fleetview.Warnings(r))
		return outputFailure(fleetview.CSV(c.App.Writer, r, request.topic))
	}
	rows := fleetScreenRows
	if request.topic != "" {
		rows = fleetListedRows
	}
	options := fleetview.TextOptions{Only: request.topic, Rows: cmp.Or(request.top, rows), Colour: wantsColour()}
	return outputFailure(fleetview.Text(c.App.Writer, r, options))
}

func parseFleetFlags(c *cli.Context, now time.Time) (request fleetRequest, err error) {
	parseTime := func(value string) (time.Time, error) { return fleet.ParseTime(value, now) }
	period := &request.period
	err = errors.Join(
		parseFlag(c, "period", period, func(value string) (fleet.Period, error) { return fleet.ParsePeriod(value, now) }),
		parseFlag(c, "since", &period.Since, parseTime),
		parseFlag(c, "until", &period.Until, parseTime),
		parseFlag(c, "by", &request.topic, fleetview.ParseTopic),
		parseFlag(c, "top", &request.top, parseTop),
		refuseEmpty(c, "cluster", "user", "account", "partition", "html"),
	)
	switch {
	case err != nil:
	case c.Bool("json") && c.Bool("csv"):
		err = errors.New("--json and --csv both print; choose one")
	case c.Bool("json") && c.IsSet("by"):
		err = errors.New("--by is for text and CSV; --json has every table")
	case c.IsSet("period") && (c.IsSet("since") || c.IsSet("until")):
		err = errors.New("--period sets both --since and --until; choose one way")
	case !period.Until.IsZero() && !period.Since.Before(period.Until):
		err = errors.New("--since must be earlier than --until; for one whole day or month, use --period")
	}
	return request, err
}

// refuseEmpty catches a script's unset variable, which would pass for no flag at all.
func refuseEmpty(c *cli.Context, names ...string) error {
	for _, name := range names {
		if c.IsSet(name) && c.String(name) == "" {
			return fmt.Errorf("--%s needs a value, and was given an empty one", name)
		}
	}
	return nil
}

func parseTop(value string) (int, error) {
	if value == "all" {
		return math.MaxInt, nil
	}
	count, err := strconv.Atoi(value)
	if err != nil || count < 1 {
		return 0, fmt.Errorf(`%q is neither a number from 1 up nor "all"`, value)
	}
	return count, nil
}

// fleetPaths returns the site's records if no path is named.
func fleetPaths(c *cli.Context) ([]string, error) {
	if c.Args().Present() {
		return c.Args().Slice(), nil
	}
	leaveOthersHome()
	settings, err := loadSettings(c)
	if err != nil {
		return nil, err
	}
	dir := settings.SiteRecords()
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, failure{fmt.Errorf("this host has no records, as %s does not exist\n"+
			`name the nodes' files, or a log: journalctl -t gpuwrap _UID=0 | gpuwrap fleet -`, text.Printable(dir))}
	}
	return []string{dir}, nil
}

// checkFleetPage refuses to replace records, which "--html a.jsonl b.jsonl" would do.
func checkFleetPage(c *cli.Context) error {
	path := c.String("html")
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && records.AreIn(c.Context, path) {
		return fmt.Errorf("%s holds records, and is not overwritten; name a new file", path)
	}
	return nil
}
