package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/reportfile"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/asuser"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func jsonFlag() cli.Flag {
	return switchFlag("json", "print JSON")
}

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:      "report",
		Usage:     "show what a job was given and used, and what its traces hold",
		ArgsUsage: "[JOB|PATH...]",
		Description: "JOB is any id that squeue or sacct prints, such as 123, 123_4, 123_[1-4], 123+1 or 123.2; or 123:4\n" +
			"(its fourth run), a run's label or a local run's id. PATH is a job's archive, a trace file, or a\n" +
			"directory, tar or zip file of them. With no argument, it reports on your latest job.\n" +
			"Root may name any user's job, which is then read as that user.",
		Flags: append(settingFlags("nsys"), jsonFlag(), valueFlag("html", "write one self-contained page to `FILE`"),
			userFlag(), &cli.BoolFlag{Name: pageForRoot, Hidden: true}, &cli.BoolFlag{Name: forRoot, Hidden: true}),
		Action: runReport,
	}
}

func runReport(c *cli.Context) error {
	if err := refuseEmpty(c, "html"); err != nil {
		return err
	}
	leaveOthersHome()
	switch {
	case c.IsSet("user"):
		return asNamedUser(c, reportAsCaller)
	case c.Bool(forRoot):
		return withHint(reportAsCaller(c), otherArchiveHint)
	case os.Geteuid() == 0:
		return reportForRoot(c)
	}
	return reportAsCaller(c)
}

func reportAsCaller(c *cli.Context) error {
	if !c.Args().Present() {
		// Whoever has just submitted a job would take the one before it for that.
		warnOfPending(markPending(c.Context, nil))
	}
	r, cleanUp, err := buildReport(c, c.IsSet("html") || c.Bool(pageForRoot), c.Args().Slice()...)
	if err != nil {
		return err
	}
	defer cleanUp()
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() { reportfile.KeepInArchive(r, c.Args().Slice()) })
	if err := savePage(c, r); err != nil {
		return failure{fmt.Errorf("--html: %w", err)}
	}
	// A closed pipe ends the program at its first write, so nothing may be left to remove by then.
	if !c.Bool("json") {
		var page bytes.Buffer
		_ = render.Text(&page, r, wantsColour()) // a buffer takes anything
		cleanUp()
		_, err = page.WriteTo(c.App.Writer)
		return outputFailure(err)
	}
	cleanUp()
	warnAll(r.Unread())
	return printJSON(c, r)
}

func savePage(c *cli.Context, r *report.Report) error {
	switch {
	case c.Bool(pageForRoot):
		return render.HTML(os.NewFile(asuser.PageDescriptor, "the page"), r)
	case c.IsSet("html"):
		return reportfile.Save(c.String("html"), r)
	}
	return nil
}

func wantsColour() bool { return text.IsTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" }

// buildReport fails only if nothing at all can be read. Otherwise the caller calls cleanUp, which removes what was unpacked.
func buildReport(c *cli.Context, isForAPage bool, args ...string) (r *report.Report, cleanUp func(), err error) {
	settings, err := loadSettings(c)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := interruptible()
	defer stop()
	selection := selectArgs(args, settings)
	if err := explainAbsence(ctx, selection, args, c.Bool(forRoot)); err != nil {
		return nil, nil, failure{nothingRead{err}}
	}
	newOutcomes().Add(ctx, &selection.Contents)
	selection.AddUnrecorded(ctx, slurmClient())
	summarizer := newSummarizer(settings)
	summarizer.LooseExcerpts = isForAPage
	summarizer.Progress.Doing("unpacking")
	cleanUp = selection.Unpack(ctx, os.Getenv("TMPDIR"))
	summarizer.Progress.Doing("")
	summarizer.Expect(selection)
	// Letting the heap double between collections would break the bound on memory. Thousands of runs have no such bound, and need the speed.
	const manyRuns = 1000
	if len(selection.Runs) < manyRuns {
		debug.SetGCPercent(40)
	}
	r = report.Build(ctx, selection, summarizer)
	summarizer.Progress.Close()
	if summarizer.HasStored() {
		enforceQuota(settings)
	}
	if ctx.Err() != nil {
		cleanUp()
		return nil, nil, errInterrupted
	}
	if err := r.Err(); err != nil {
		cleanUp()
		return nil, nil, failure{nothingRead{err}}
	}
	if c.IsSet("nsys") {
		r.AddToCommands("--nsys " + text.ShellWord(settings.Nsys))
	}
	// Only a job that ended badly is likely to have been requeued.
	if len(r.Jobs) == 1 && r.Runs[0].Bundle == "" && r.Jobs[0].State != string(archive.Running) && r.Jobs[0].Outcome() != "completed" {
		markPending(ctx, r.Jobs)
	}
	return r, cleanUp, nil
}

func slurmClient() slurm.Client { return slurm.Client{Env: os.Environ()} }

// markPending is report.MarkPending for the caller's jobs on this cluster.
func markPending(ctx context.Context, jobs []report.Job) (others []slurm.Listed) {
	client := slurmClient()
	return report.MarkPending(jobs, client.Waiting(ctx, os.Getuid()), client.Serves)
}

// warnOfPending names pending jobs that have no record, and so may or may not use gpuwrap.
func warnOfPending(waiting []slurm.Listed) {
	const mostNamed = 4
	for _, listed := range waiting[:min(len(waiting), mostNamed)] {
		wrapper.Warn("job %s is pending (%s)", text.Printable(text.Clip(listed.Name(), 40)), text.Printable(text.Clip(listed.Reason, 60)))
	}
	if len(waiting) > mostNamed {
		wrapper.Warn("and %d more, which squeue lists", len(waiting)-mostNamed)
	}
}

func newOutcomes() *archive.Outcomes {
	return &archive.Outcomes{Scheduler: slurmClient(), Pause: time.Sleep}
}

// explainAbsence asks Slurm where the jobs stand, if none of those that were named has a record. It returns nil if Slurm does not say.
func explainAbsence(ctx context.Context, selection archive.Selection, args []string, isForRoot bool) error {
	const mostAsked = 2
	if len(selection.Runs)+len(selection.Files)+len(selection.Damaged) > 0 || len(args) > mostAsked {
		return nil
	}
	var reasons []error
	for _, arg := range args {
		id, step, _ := archive.ParseJob(arg)
		standing, isKnown := slurmClient().Standing(ctx, id)
		// A job that has begun may have records of other steps, and another user's has them in another archive.
		// Root lacks the variables with which the user may have chosen one.
		mayHaveRecords := standing.State != slurm.Pending && (step != "" || standing.UID != os.Getuid() || isForRoot)
		if !isKnown || mayHaveRecords {
			return nil
		}
		reasons = append(reasons, errors.New(standing.String()))
	}
	return errors.Join(reasons...)
}

// nothingRead is the error of a report that has found no job or trace.
type nothingRead struct{ error }

var errInterrupted = failure{errors.New("interrupted")}

// interruptible lets a conversion remove its temporary files on Ctrl-C. A
// second one ends the program outright.
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Under nohup it is to go on.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func selectArgs(args []string, settings config.Config) archive.Selection {
	args, unknown := resolveSLUIDs(context.Background(), args)
	if len(args) == 0 && len(unknown) > 0 {
		return archive.Selection{Contents: archive.Contents{Problems: unknown}}
	}
	selection := userLayout(settings).Select(args, os.Getenv("SLURM_CLUSTER_NAME"))
	selection.Problems = append(selection.Problems, unknown...)
	return selection
}

// resolveSLUIDs leaves out those that Slurm does not know.
func resolveSLUIDs(ctx context.Context, args []string) (resolved []string, unknown []error) {
	for _, arg := range args {
		if usual, err := resolveSLUID(ctx, arg); err == nil {
			resolved = append(resolved, usual)
		} else {
			unknown = append(unknown, err)
		}
	}
	return resolved, unknown
}

// resolveSLUID returns the id that the archive knows a job by. Any other argument stays as it is.
func resolveSLUID(ctx context.Context, arg string) (string, error) {
	id, run, namesRun := strings.Cut(arg, ":")
	name, _ := slurm.ParseJobName(id)
	if _, err := os.Stat(arg); err == nil || !name.IsSLUID() {
		return arg, nil
	}
	name, err := slurmClient().Resolve(ctx, name)
	if namesRun {
		return name.String() + ":" + run, err
	}
	return name.String(), err
}

// newSummarizer starts a progress bar, which the caller closes.
func newSummarizer(settings config.Config) *summarize.Summarizer {
	return &summarize.Summarizer{Nsys: settings.Nsys, Env: nsys.RemoveInjection(os.Environ()), Progress: text.StartProgress(os.Stderr)}
}

func printJSON(c *cli.Context, value any) error {
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return outputFailure(encoder.Encode(value))
}

// outputFailure is for an error, or nil, from writing to stdout.
func outputFailure(err error) error {
	if err != nil {
		return failure{fmt.Errorf("writing the output: %w", err)}
	}
	return nil
}
