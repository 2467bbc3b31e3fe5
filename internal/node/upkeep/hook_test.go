package upkeep

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const hookVariables = "SLURM_JOB_ID=7 SLURM_JOB_UID=7001 SLURMD_NODENAME=n1"

// logOfHook runs steps as a hook with these site settings, and returns what it logged.
func logOfHook(ctx context.Context, t *testing.T, variables, settings string, steps func(context.Context, Hook)) string {
	var mu sync.Mutex
	var lines []string
	log := Log{Prefix: "prolog", Sink: func(line string) {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, line)
	}}
	runHook(ctx, log, Getenv(variables), WriteFile(t, t.TempDir()+"/site.toml", settings), steps)
	mu.Lock()
	defer mu.Unlock()
	return strings.Join(lines, "\n")
}

func TestAHookGetsItsJobAndTheSettingsThatAreValid(t *testing.T) {
	var got Hook
	logged := logOfHook(t.Context(), t, hookVariables, "lease_limit = '2h'\nspool_limt = 1", func(_ context.Context, hook Hook) { got = hook })
	Equal(t, "user", got.Job.UID, 7001)
	Equal(t, "node", got.Node.Name, "n1")
	Equal(t, "lease_limit", got.Node.Config.LeaseLimit, 2*time.Hour)
	Contains(t, logged, "prolog: job 7: ", "spool_limt")
}

func TestAHookOutsideSlurmTakesNoStep(t *testing.T) {
	logged := logOfHook(t.Context(), t, "", "", func(context.Context, Hook) { t.Error("a step ran") })
	Contains(t, logged, "SLURM_JOB_ID is not set")
}

func TestABugInAHookIsOnlyLogged(t *testing.T) {
	logged := logOfHook(t.Context(), t, hookVariables, "", func(context.Context, Hook) { panic("a bug") })
	Equal(t, "the log", logged, "prolog: job 7: internal error: a bug")
}

func TestAHookEndsWithItsContextWhateverItsStepsDo(t *testing.T) {
	hang := func(context.Context, Hook) { <-t.Context().Done() }
	late, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	Contains(t, logOfHook(late, t, hookVariables, "", hang), "gave up after")

	signalled, signal := context.WithCancel(t.Context())
	signal()
	Contains(t, logOfHook(signalled, t, hookVariables, "", hang), "ended by a signal")
}

func TestLeavingEndsBeforeTheDeadline(t *testing.T) {
	end := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(t.Context(), end)
	defer cancel()
	ctx, cancel = Leaving(ctx, time.Minute)
	defer cancel()
	deadline, _ := ctx.Deadline()
	Equal(t, "the time that is left over", end.Sub(deadline), time.Minute)
}

func TestALogLineIsOneBoundedLine(t *testing.T) {
	var got string
	log := Log{Prefix: "p", Sink: func(line string) { got = line }}
	log.Warn(errors.New("a\nb\x1b"))
	Equal(t, "a line with control characters", got, `p: a\nb\x1b`)
	log.Note("%s", strings.Repeat("x", 10*maxMessage))
	Equal(t, "the length of a long line", len([]rune(got)), len("p: ")+maxMessage)
}
