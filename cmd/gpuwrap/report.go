package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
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
		Description: "JOB is 123, 123_4, 123.2 or a local run's id. PATH is a job's archive, a trace file or a\n" +
			"directory of them. With no argument, it reports on your latest job.",
		Flags:  append(settingFlags("nsys"), jsonFlag(), &cli.StringFlag{Name: "html", Usage: "write one self-contained page to `FILE`"}),
		Action: runReport,
	}
}

func runReport(c *cli.Context) error {
	r, err := buildReport(c, c.Args().Slice()...)
	if err != nil {
		return err
	}
	var saving sync.WaitGroup
	defer saving.Wait()
	if dir := r.OwnArchive(); dir != "" && !slices.ContainsFunc(c.Args().Slice(), archive.NamesAStep) {
		// A full or read-only archive is no reason to withhold the report.
		saving.Go(func() { _ = writePage(r, filepath.Join(dir, archive.ReportFile)) })
	}
	if path := c.String("html"); c.IsSet("html") {
		if err := savePage(r, path); err != nil {
			return failure{fmt.Errorf("--html: %w", err)}
		}
	}
	if !c.Bool("json") {
		return asFailure(r.WriteText(c.App.Writer, wantsColour()))
	}
	warnUnread(r)
	return printJSON(c, r)
}

func writePage(r *report.Report, path string) error {
	return safefile.Write(path, func(file *os.File) error { return r.WriteHTML(file) })
}

// savePage guards against "--html a.sqlite b.sqlite", and writes through what is no plain file.
func savePage(r *report.Report, path string) error {
	if _, err := trace.Sniff(path); err == nil {
		return fmt.Errorf("%s is a trace, and is not overwritten; name a new file", path)
	}
	if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() {
		return writePage(r, path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(r.WriteHTML(file), file.Close())
}

func wantsColour() bool { return text.IsTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" }

func warnUnread(r *report.Report) {
	for _, problem := range r.Unread() {
		wrapper.Warn("%s", problem)
	}
}

// buildReport fails only if nothing at all can be read.
func buildReport(c *cli.Context, args ...string) (*report.Report, error) {
	settings, err := loadSettings(c)
	if err != nil {
		return nil, err
	}
	ctx, stop := interruptible()
	defer stop()
	selection, summarizer := selectArgs(args, settings), newSummarizer(settings)
	summarizer.Expect(selection)
	r := report.Build(ctx, selection, summarizer)
	if summarizer.Progress.Close(); summarizer.HasStored() {
		enforceQuota(settings)
	}
	switch {
	case ctx.Err() != nil:
		return nil, errInterrupted
	case r.Empty():
		return nil, failure{errors.New(cmp.Or(strings.Join(r.Unread(), "\n"), "there is no run to report on"))}
	}
	return r, nil
}

var errInterrupted = failure{errors.New("interrupted")}

// interruptible lets a conversion remove its temporary files on Ctrl-C. A
// second one ends the program outright.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func selectArgs(args []string, settings config.Config) archive.Selection {
	return archive.UserLayout(settings.Archive, os.Getenv).Select(args, os.Getenv("SLURM_CLUSTER_NAME"))
}

// newSummarizer shows its progress until that is closed.
func newSummarizer(settings config.Config) *summarize.Summarizer {
	return &summarize.Summarizer{Nsys: settings.Nsys, Env: nsys.RemoveInjection(os.Environ()), Progress: text.StartProgress(os.Stderr)}
}

func printJSON(c *cli.Context, value any) error {
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return asFailure(encoder.Encode(value))
}

func asFailure(err error) error {
	if err != nil {
		return failure{fmt.Errorf("writing the output: %w", err)}
	}
	return nil
}
