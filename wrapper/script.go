package wrapper

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// The plugin wraps whatever Slurm starts, and much of that is a script whose work is done by an
// srun or under the wrapper word. Those have wrappers of their own, to which this one gives way.

// A process that takes less than one part in idleRatio of a CPU only waits.
const idleRatio = 10

// scriptWatch follows how much a command does by itself. But for hasWrapperInside, it belongs to the sampling loop.
type scriptWatch struct {
	lookedAt time.Time
	// cpu is what each of the command's own processes had used at the last look.
	cpu map[int]time.Duration
	// awaited holds the sruns and wrappers of that look.
	awaited          []int
	hasWrapperInside atomic.Bool
}

// look returns the time since the last look, unless the command has spent it waiting for runs inside it.
func (s *scriptWatch) look(living []proc.Stat, now time.Time) (ownWork time.Duration) {
	elapsed := now.Sub(s.lookedAt)
	s.lookedAt = now
	own := child.OutsideWrappers(living)
	s.hasWrapperInside.Store(len(own) < len(living))
	waits := len(own) < len(living)
	works := false
	before := s.cpu
	s.cpu = make(map[int]time.Duration, len(own))
	names := make(map[int]string, len(own))
	for _, stat := range own {
		names[stat.PID] = stat.Name
		if stat.Name == "srun" {
			// mpirun starts only its daemons with srun, and gpuwrap's subcommands only their questions.
			parent := command{argv: []string{names[stat.Parent]}}
			waits = waits || !parent.isMPILauncher() && !parent.isOneOf("gpuwrap")
			continue
		}
		s.cpu[stat.PID] = stat.CPU
		works = works || idleRatio*(stat.CPU-before[stat.PID]) > elapsed
	}
	// A process's time includes that of the children that it has reaped, so the end of a run looks like work.
	anyEnded := s.noteAwaited(living)
	if anyEnded || waits && !works {
		return 0
	}
	return elapsed
}

// noteAwaited reports whether a run inside has ended since the last look.
func (s *scriptWatch) noteAwaited(living []proc.Stat) (anyEnded bool) {
	var awaited []int
	for _, stat := range living {
		_, isOwn := s.cpu[stat.PID]
		if !isOwn && (stat.Name == "srun" || stat.Name == "gpuwrap") && !slices.Contains(awaited, stat.Parent) {
			awaited = append(awaited, stat.PID)
		}
	}
	anyEnded = slices.ContainsFunc(s.awaited, func(pid int) bool { return !slices.Contains(awaited, pid) })
	s.awaited = awaited
	return anyEnded
}

// noticeProcesses takes each list of the workload's processes. It belongs to the sampling loop.
func (w *wrapping) noticeProcesses(living []proc.Stat) {
	w.noticeSrun(living)
	if w.plugin == nil || len(living) == 0 {
		return
	}
	if w.script.lookedAt.IsZero() {
		w.script.lookedAt = w.record.startedAt()
	}
	ownWork := w.script.look(living, time.Now())
	w.record.change(func(run *job.Run) {
		noted := *run.Plugin
		noted.OwnWork += ownWork
		noted.HasWaited = noted.HasWaited || ownWork == 0
		run.Plugin = &noted
	})
	w.setLive(ownWork > 0 || w.tracesAnyOf(living))
}

// tracesAnyOf reports whether one of these processes has started CUDA under this wrapper's nsys.
func (w *wrapping) tracesAnyOf(living []proc.Stat) bool {
	tracing := w.record.snapshot().Tracing
	return tracing != nil && slices.ContainsFunc(tracing.Processes, func(traced job.GPUProcess) bool {
		return slices.ContainsFunc(living, func(stat proc.Stat) bool { return stat.PID == traced.PID })
	})
}

// mayStartOtherRuns reads the command for a mention of srun or gpuwrap. It serves
// for what only one wrapper can have, and which cannot be handed over later.
func (w *wrapping) mayStartOtherRuns() bool {
	if w.plugin == nil {
		return false
	}
	if w.isBatchScript() {
		script, _ := safefile.Read(w.command.path, maxScriptSize)
		return callsLauncher(string(script))
	}
	return w.command.isOneOf("sh", "bash", "dash", "zsh") && callsLauncher(strings.Join(w.argv[1:], "\n"))
}

func callsLauncher(script string) bool {
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()`\"'=/", r) }
	for line := range strings.Lines(script) {
		code, _, _ := strings.Cut(" "+strings.TrimSpace(line), " #")
		words := strings.FieldsFunc(code, isSeparator)
		// Without its dashes, gpuwrap is a subcommand or the archive's directory.
		if slices.Contains(words, "srun") || slices.Contains(words, "gpuwrap") && slices.Contains(words, "--") {
			return true
		}
	}
	return false
}

// precedence puts the wrappers that are nearer to the work first, when several could sample one GPU.
func (w *wrapping) precedence() peers.Precedence {
	switch {
	case w.plugin == nil:
		return peers.First
	case w.task.InStep():
		return peers.Second
	}
	return peers.Last
}
