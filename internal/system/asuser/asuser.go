// Package asuser runs one of gpuwrap's commands for root, as another user.
//
// That user can take the process over, by its settings or with a debugger. So it gets
// nothing of root's, and what it prints is bounded and made harmless for a terminal.
package asuser

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf16"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// PageDescriptor is where the command may write a second document, beside its output.
const PageDescriptor = 3

// Self is the running program. The path works even if the user cannot enter the program's directory.
const Self = "/proc/self/exe"

const (
	maxDocument = 256 << 20
	maxWarnings = 1 << 20
)

// passedOn are the variables that say where Slurm and nsys are, and how times are shown.
var passedOn = []string{"PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME", "TZ"}

// Find looks a user up by name or by number.
func Find(name string) (*user.User, error) {
	if account, err := user.Lookup(name); err == nil {
		return account, nil
	}
	if account, err := user.LookupId(name); err == nil {
		return account, nil
	}
	return nil, fmt.Errorf("this host knows no user %q", name)
}

// Answer is what the command has written, and how it ended.
type Answer struct {
	Output, Warnings, Page string
	Status                 int
}

// Run starts a program as a user, in the root directory. env comes from Environment. A program that exits is no error, whatever its status.
func Run(ctx context.Context, account *user.User, env environ.List, program string, args ...string) (Answer, error) {
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return Answer{}, err
	}
	// This file has no name, so neither side opens a path that the other has chosen.
	descriptor, err := unix.MemfdCreate("page", unix.MFD_CLOEXEC)
	if err != nil {
		return Answer{}, fmt.Errorf("making room for the page: %w", err)
	}
	pageFile := os.NewFile(uintptr(descriptor), "the page")
	defer pageFile.Close()

	output := subprocess.Buffer{Limit: maxDocument}
	page := subprocess.Buffer{Limit: maxDocument}
	warnings := subprocess.Buffer{Limit: maxWarnings}
	command := subprocess.Command{
		Path: program, Args: args, Env: env, Dir: "/",
		Stdout: &output, Stderr: &warnings, Files: []*os.File{pageFile},
		User:     &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid), Groups: subprocess.GroupsOf(account)},
		Isolated: true,
	}
	var answer Answer
	err = command.Run(ctx)
	if exit, hasEnded := errors.AsType[*exec.ExitError](err); hasEnded && exit.Exited() {
		answer.Status = exit.ExitCode()
	} else if err != nil {
		return Answer{}, err
	}
	if _, err := io.Copy(&page, io.NewSectionReader(pageFile, 0, maxDocument+1)); err != nil {
		return Answer{}, err
	}
	if output.Overflowed || page.Overflowed {
		return Answer{}, fmt.Errorf("the output is over %s", units.Size(maxDocument))
	}
	answer.Output = harmless(output.String())
	answer.Warnings = harmless(warnings.String())
	answer.Page = harmless(page.String())
	return answer, nil
}

// Environment is the user's own few variables, and those of the caller's that do no harm.
func Environment(account *user.User, callers environ.List) environ.List {
	env := environ.List{"HOME=" + account.HomeDir, "USER=" + account.Username, "LOGNAME=" + account.Username}
	for _, name := range passedOn {
		if value, isSet := callers.Lookup(name); isSet {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// harmless escapes all that a terminal would not simply print. It uses JSON's notation, so JSON keeps its meaning.
func harmless(text string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	for _, r := range text {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}
