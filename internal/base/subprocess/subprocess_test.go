package subprocess

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func shell(script string) Command {
	return Command{Path: "/bin/sh", Args: []string{"-c", script}}
}

func outputOf(t *testing.T, command Command) string {
	t.Helper()
	output, err := command.Output(t.Context())
	Must(t, err)
	return string(output)
}

func TestNothingOfTheEnvironmentIsInherited(t *testing.T) {
	t.Setenv("SECRET", "kept")
	command := shell(`echo "[$SECRET$GIVEN]"`)
	Equal(t, "with no Env", outputOf(t, command), "[]\n")
	command.Env = []string{"GIVEN=given"}
	Equal(t, "with one", outputOf(t, command), "[given]\n")
}

func TestInputOutputAndStatus(t *testing.T) {
	var both bytes.Buffer
	command := shell("read line; echo $line; pwd >&2; exit 3")
	command.Dir = "/"
	command.Stdin = strings.NewReader("in\n")
	command.Stdout = &both
	command.Stderr = &both
	Fails(t, command.Run(t.Context()), "exit status 3")
	Equal(t, "output", both.String(), "in\n/\n")
	Fails(t, Command{Path: "/no/such/program"}.Run(t.Context()), "no such file")
}

func TestOnlyAForegroundProgramSharesTheProcessGroup(t *testing.T) {
	ours := strconv.Itoa(syscall.Getpgrp()) + "\n"
	command := shell("read -r _ _ _ _ group _ </proc/$$/stat; echo $group")
	Equal(t, "by default it is in ours", outputOf(t, command) == ours, false)
	command.Foreground = true
	Equal(t, "in the foreground", outputOf(t, command), ours)
}

func TestTheEndOfTheContextKillsTheWholeGroup(t *testing.T) {
	reader, writer, err := os.Pipe()
	Must(t, err)
	defer reader.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = bufio.NewReader(reader).ReadString('\n')
		cancel()
	}()
	command := shell("/bin/sleep 600 & echo started; wait")
	command.Stdout = writer
	Equal(t, "it was given up on", errors.Is(command.Run(ctx), ErrNoAnswer), true)

	// The pipe ends only once the sleep has.
	Must(t, writer.Close())
	_, err = io.ReadAll(reader)
	Must(t, err)
}

func TestWhatAProgramLeavesBehindIsNotWaitedFor(t *testing.T) {
	pid, err := strconv.Atoi(strings.TrimSpace(outputOf(t, shell("/bin/sleep 600 & echo $!"))))
	Must(t, err)
	Equal(t, "killing the process that is left", syscall.Kill(pid, syscall.SIGKILL), nil)
}

func TestAnExpendableProgramIsTheKernelsFirstChoice(t *testing.T) {
	command := shell("until read -r score </proc/$$/oom_score_adj; [ $score = 1000 ]; do :; done; echo $score")
	command.Expendable = true
	Equal(t, "its score", outputOf(t, command), "1000\n")
}

func TestADetachedProgramLeadsItsOwnSession(t *testing.T) {
	command := shell("read -r pid _ _ _ _ session _ </proc/$$/stat; echo $pid $session >ids; /bin/mv ids written")
	command.Dir = t.TempDir()
	Must(t, command.Detach())
	Eventually(t, "its file", func() bool { return len(Glob(command.Dir, "written")) > 0 })
	ids := strings.Fields(Content(t, command.Dir+"/written"))
	Equal(t, "its session", ids[1], ids[0])
}
