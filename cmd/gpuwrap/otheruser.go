package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/reportfile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/owner"
	"github.com/gpuwrap/gpuwrap/internal/system/asuser"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

// These hidden flags are for the report that root starts as a user. pageForRoot stands for --html.
const (
	forRoot     = "for-root"
	pageForRoot = "page-for-root"
)

const (
	otherUserHint    = "for another user's jobs and labels, give --user NAME"
	otherArchiveHint = "the job may still be running, may not have used gpuwrap, or may have had a GPUWRAP_ARCHIVE of its own; to look there, set that and give --user NAME"
)

// leaveOthersHome keeps root from taking a user's settings and archive for its own. su and sudo -E leave it that user's variables.
func leaveOthersHome() {
	if os.Geteuid() != 0 {
		return
	}
	root, err := user.LookupId("0")
	if err != nil {
		root = &user.User{Username: "root", HomeDir: "/root"}
	}
	// An empty variable counts as unset, and these names are valid, so Setenv cannot fail.
	for _, own := range [][2]string{{"HOME", root.HomeDir}, {"XDG_CONFIG_HOME", ""}, {"XDG_STATE_HOME", ""}} {
		name := own[0]
		if dir := os.Getenv(name); dir != own[1] && owner.OfPath(dir) != 0 {
			wrapper.Warn("ignoring %s, as %s is not root's", name, text.Printable(dir))
			_ = os.Setenv(name, own[1])
		}
	}
	if named, err := user.Lookup(os.Getenv("USER")); err == nil && named.Uid != "0" {
		_ = os.Setenv("USER", root.Username)
	}
}

func userFlag() cli.Flag {
	return valueFlag("user", "as root: read the jobs of the user `NAME`, as that user", "u")
}

// asNamedUser carries out a command as --user says. action is the command itself.
func asNamedUser(c *cli.Context, action cli.ActionFunc) error {
	account, err := asuser.Find(c.String("user"))
	switch {
	case err != nil:
		return fmt.Errorf("--user: %w", err)
	case account.Uid == strconv.Itoa(os.Geteuid()):
		return action(c)
	case os.Geteuid() != 0:
		return errors.New("--user: only root may read another user's jobs")
	}
	var archives []string
	for _, name := range []string{"GPUWRAP_ARCHIVE", "GPUWRAP_RAW_ARCHIVE"} {
		if template := os.Getenv(name); template != "" {
			archives = append(archives, name+"="+template)
		}
	}
	return repeatAs(c, account, archives...)
}

// namesOnlyJobs reports whether there are arguments, and each is one of Slurm's jobs and no path.
func namesOnlyJobs(args []string) bool {
	for _, arg := range args {
		info, err := os.Stat(arg)
		isPath := err == nil && (!info.IsDir() || archive.IsArchive(arg))
		if _, isJob := jobIn(arg); isPath || !isJob {
			return false
		}
	}
	return len(args) > 0
}

// jobIn reads a job's name, alone or with a run's as in 123:4.
func jobIn(arg string) (slurm.JobName, bool) {
	if name, err := slurm.ParseJobName(arg); err == nil {
		return name, true
	}
	// A list of elements, as in 123_[1-9:2], may have a colon of its own.
	id, _, _ := strings.Cut(arg, ":")
	if list, _, isList := strings.Cut(arg, "]:"); isList {
		id = list + "]"
	}
	name, err := slurm.ParseJobName(id)
	return name, err == nil
}

// reportForRoot decides as whom the arguments are read.
func reportForRoot(c *cli.Context) error {
	args := c.Args().Slice()
	for _, arg := range args {
		// In a user's archive, a job's id is also a path, though root has not meant it as one.
		_, isJob := jobIn(arg)
		if uid := owner.OfPath(arg); uid != 0 && isJob && !namesOnlyJobs([]string{arg}) {
			return reportAs(c, uid, arg)
		}
	}
	if namesOnlyJobs(args) {
		return reportOnJobs(c)
	}
	if slices.ContainsFunc(args, mayBeAJobOrLabel) {
		return withHint(reportAsCaller(c), otherUserHint)
	}
	return reportAsCaller(c)
}

func mayBeAJobOrLabel(arg string) bool {
	_, err := os.Lstat(arg)
	return err != nil && !strings.Contains(arg, "/")
}

// withHint adds to the error of a report that has found nothing.
func withHint(err error, hint string) error {
	if !hasReadNothing(err) {
		return err
	}
	return failure{fmt.Errorf("%w\n%s", err, hint)}
}

// reportOnJobs looks in root's own archive, and then for the jobs' owner.
func reportOnJobs(c *cli.Context) error {
	// The report itself tells of anything wrong with the settings.
	settings, err := config.ForUser(siteFile, os.Getenv, func(error) {})
	if err != nil {
		return reportAsCaller(c)
	}
	// Where all users have one archive, root must not look there before it knows whose job it is.
	hasOwnArchive := strings.Contains(settings.Archive, "{home}") || strings.Contains(settings.Archive, "{user}")
	var notOwn error
	if hasOwnArchive {
		notOwn = reportAsCaller(c)
		if !hasReadNothing(notOwn) {
			return notOwn
		}
	}
	uid, err := findOwner(c, settings)
	switch {
	case err != nil:
		return failure{errors.Join(notOwn, err)}
	case uid == 0 && hasOwnArchive:
		return notOwn
	case uid == 0:
		return reportAsCaller(c)
	}
	return reportAs(c, uid, c.Args().First())
}

func reportAs(c *cli.Context, uid int, job string) error {
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return failure{fmt.Errorf("job %s belongs to user %d, whom this host does not know; ask on a login host, or name its path with a slash", job, uid)}
	}
	wrapper.Warn("reading as %s, whose job it is", account.Username)
	return repeatAs(c, account)
}

func hasReadNothing(err error) bool {
	failed, _ := errors.AsType[failure](err)
	_, isNothing := errors.AsType[nothingRead](failed.error)
	return isNothing
}

// findOwner fails unless some of the jobs have a known owner, and that is the same for all of them.
func findOwner(c *cli.Context, settings config.Config) (uid int, err error) {
	sources := owner.Sources{Slurm: slurmClient(), StateDir: settings.StateDir, Records: settings.SiteRecords()}
	firstKnown := ""
	for _, arg := range c.Args().Slice() {
		name, _ := jobIn(arg)
		found, isKnown := sources.Find(c.Context, name)
		switch {
		case isKnown && firstKnown == "":
			firstKnown = arg
			uid = found
		case isKnown && found != uid:
			return 0, fmt.Errorf("jobs %s and %s belong to different users; report on one user's at a time", firstKnown, arg)
		}
	}
	if firstKnown == "" {
		return 0, fmt.Errorf("neither Slurm nor the records in %s say whose job %s is; name its owner with --user NAME",
			sources.Records, c.Args().First())
	}
	return uid, nil
}

// repeatAs runs the same command as a user, and passes on what that writes. The variables are like NAME=VALUE.
func repeatAs(c *cli.Context, account *user.User, variables ...string) error {
	ctx, stop := interruptible()
	answer, err := asuser.Run(ctx, account, append(asuser.Environment(account, os.Environ()), variables...), asuser.Self, argumentsForUser(c)...)
	wasInterrupted := ctx.Err() != nil
	stop()
	if wasInterrupted {
		return errInterrupted
	}
	if err != nil {
		return failure{fmt.Errorf("reading as %s: %w", account.Username, err)}
	}
	var warnings []string
	for line := range strings.Lines(answer.Warnings) {
		warnings = append(warnings, strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "gpuwrap: "))
	}
	if answer.Status != 0 {
		return userFailure(account, answer.Status, warnings)
	}
	defer warnAll(warnings)
	if c.IsSet("html") {
		if err := reportfile.SaveForRoot(c.String("html"), answer.Page); err != nil {
			return failure{fmt.Errorf("--html: %w", err)}
		}
	}
	_, err = io.WriteString(c.App.Writer, answer.Output)
	return outputFailure(err)
}

func userFailure(account *user.User, status int, warnings []string) error {
	if len(warnings) == 0 {
		return failure{fmt.Errorf("reading as %s: exit status %d", account.Username, status)}
	}
	err := errors.New(strings.Join(warnings, "\n"))
	if status == exitRefused {
		return err
	}
	return failure{err}
}

// argumentsForUser is the command line without --user, for a process that has another working directory.
func argumentsForUser(c *cli.Context) []string {
	args := []string{c.Command.Name}
	if c.Command.Name == "report" {
		args = append(args, "--"+forRoot)
	}
	for _, name := range []string{"json", "all"} {
		if c.Bool(name) {
			args = append(args, "--"+name)
		}
	}
	if c.IsSet("nsys") {
		args = append(args, "--nsys="+anchored(c.String("nsys")))
	}
	if c.IsSet("html") {
		args = append(args, "--"+pageForRoot)
	}
	args = append(args, "--")
	for _, arg := range c.Args().Slice() {
		args = append(args, anchored(arg))
	}
	return args
}

// anchored makes a path absolute. A job, a label or a program's bare name stays as it is.
func anchored(arg string) string {
	_, err := os.Lstat(arg)
	isPath := (err == nil || strings.Contains(arg, "/")) && !namesOnlyJobs([]string{arg})
	if path, err := filepath.Abs(arg); isPath && err == nil {
		return path
	}
	return arg
}
