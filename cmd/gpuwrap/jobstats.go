package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/analysis/jobstats"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func jobstatsCommand() *cli.Command {
	return &cli.Command{
		Name:      "jobstats",
		Usage:     "store finished jobs' summaries in Slurm's AdminComment",
		ArgsUsage: "[PATH...]",
		Description: "It merges each GPU job's lines, from the site's records or from PATH, into the summary that jobstats and\n" +
			"reportseff read. A job that has a comment keeps it. Run it on one host, as root.",
		Flags: []cli.Flag{
			valueFlag("since", "take the jobs that ended since `TIME`: a date such as 2026-03-01, or a time ago (default 1d)"),
			valueFlag("wait", "store a job without a node's line once it has been over for `TIME` (default 1h)"),
			valueFlag("cluster", "take only the jobs of the cluster `NAME`"),
			valueFlag("mysql", "for Slurm 22.05: write to slurmdbd's database directly, with the client options in `FILE`"),
			switchFlag("dry-run", "list each job and its summary, and store nothing", "n"),
		},
		Action: runJobstats,
	}
}

func runJobstats(c *cli.Context) error {
	publisher, err := newPublisher(c)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if !c.Bool("dry-run") {
		publisher.Store, err = chooseStore(ctx, c.String("mysql"))
		if err != nil {
			return failure{err}
		}
	}
	counts := map[jobstats.Outcome]int{}
	publisher.Tell = func(result jobstats.Result) {
		counts[result.Outcome]++
		if c.Bool("dry-run") {
			printResult(c.App.Writer, result)
		}
	}
	damaged, err := publisher.Run(ctx)
	if damaged > 0 {
		wrapper.Warn("skipped %s", units.Plural(damaged, "damaged line"))
	}
	var outputErr error
	if len(counts) > 0 || err == nil {
		_, outputErr = fmt.Fprintln(c.App.Writer, countsSentence(counts, publisher.Since))
	}
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case err != nil:
		return failure{err}
	}
	return outputFailure(outputErr)
}

func newPublisher(c *cli.Context) (jobstats.Publisher, error) {
	now := time.Now()
	publisher := jobstats.Publisher{
		Ask:     slurmClient().Allocations,
		ByName:  c.String("mysql") == "",
		Cluster: c.String("cluster"),
		Since:   now.Add(-24 * time.Hour),
		Now:     now,
		Wait:    time.Hour,
	}
	leaveOthersHome()
	settings, err := loadSettings(c)
	paths := c.Args().Slice()
	if len(paths) == 0 {
		paths = []string{settings.SiteRecords()}
	}
	publisher.Read = func(ctx context.Context, since time.Time, visit func(*records.Line)) (records.Tally, error) {
		return records.Read(ctx, paths, since, visit)
	}
	sinceErr := parseFlag(c, "since", &publisher.Since, func(text string) (time.Time, error) { return fleet.ParseTime(text, now) })
	waitErr := parseFlag(c, "wait", &publisher.Wait, units.ParseDuration)
	return publisher, errors.Join(err, sinceErr, waitErr, refuseEmpty(c, "cluster", "mysql"))
}

// chooseStore refuses a sacctmgr that would spoil the comments, since no later run would replace them.
func chooseStore(ctx context.Context, mysqlOptions string) (func(context.Context, slurm.Allocation, string) error, error) {
	if mysqlOptions != "" {
		if _, err := os.Stat(mysqlOptions); err != nil {
			return nil, fmt.Errorf("--mysql: %w", err)
		}
		return slurm.Database{Options: mysqlOptions, Env: os.Environ()}.SetAdminComment, nil
	}
	release, err := slurmClient().ManagersRelease(ctx)
	if err == nil && release < slurm.KeepsCommentsCase {
		err = fmt.Errorf("the sacctmgr of Slurm %s turns a comment into lower case, which makes it unreadable; "+
			"before %s, give --mysql FILE to write to the database directly", release, slurm.KeepsCommentsCase)
	}
	return slurmClient().SetAdminComment, err
}

func printResult(out io.Writer, result jobstats.Result) {
	line := strings.TrimSpace(fmt.Sprintf("%s job %s: %s", result.Cluster, result.Job, result.Outcome))
	if result.Outcome == jobstats.Ready {
		summary, _ := json.Marshal(result.Summary) // it has been encoded before
		line += " as " + string(summary)
	}
	fmt.Fprintln(out, line)
}

// countsSentence is like "5 GPU jobs since 2026-03-01 12:00: 3 stored, 2 not finished".
func countsSentence(counts map[jobstats.Outcome]int, since time.Time) string {
	var parts []string
	total := 0
	for _, outcome := range jobstats.Outcomes {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprint(counts[outcome], " ", outcome))
			total += counts[outcome]
		}
	}
	period := "since " + since.Format("2006-01-02 15:04")
	if total == 0 {
		return "the records have no GPU job that ended " + period
	}
	return fmt.Sprintf("%s %s: %s", units.Plural(total, "GPU job"), period, strings.Join(parts, ", "))
}
