package findings

import (
	"fmt"
	"math"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// hostWorkFix says what to do about a line that keeps the GPU waiting. It is "" where the stacks add nothing to the usual advice.
func (w *Worker) hostWorkFix(c *culprit) string {
	if c == nil {
		return ""
	}
	_, isHelped := c.helpersLine()
	switch {
	case isHelped && c.helpers.Threads:
		return threadsFix(c.helpers)
	case isHelped && c.Wait != code.ForProgram:
		return w.workersFix(c)
	case !c.IsOwn():
		return ""
	case c.Wait == code.ForLoaderStart:
		return "The DataLoader starts and ends its workers again and again. Keep them with persistent_workers=True, or make the epochs longer."
	case c.Wait == code.ForLoader:
		return "Have the loader keep up: raise num_workers while the task has CPUs free, and else --cpus-per-task too, or make each sample cheaper."
	case c.InLoader:
		return w.noWorkersFix(c.Line)
	case c.Wait.IsForHelpers():
		return "Ask for that result earlier, so that it is ready when the loop needs it, or take the wait out of the loop."
	}
	return ownLineFix(c.Line)
}

func ownLineFix(line code.Line) string {
	switch {
	case line.Activity == code.Checkpoints:
		return "Save checkpoints less often, or in the background (torch.distributed.checkpoint.async_save)."
	case line.Activity == code.Compiling:
		return "The code is compiled again and again. Keep shapes fixed or pass dynamic=True; TORCH_LOGS=recompiles says what changes."
	case line.Activity == code.Loading:
		return "Prepare the next batch while the GPU works: move that line into a DataLoader's workers (num_workers) or a prefetching thread."
	case stateOf(line) == stacks.Disk:
		return "That line waits for storage. Put its files on local disk, and do it ahead of time in a thread or worker, or less often."
	case stateOf(line) == stacks.Asleep:
		return "That line sleeps or waits. Take it out of the loop, do it less often, or give it to a thread or worker while the GPU goes on."
	}
	return "That line computes on the CPU. Make it cheaper or rarer, move its work to the GPU, or do it ahead of time in worker processes."
}

func (w *Worker) noWorkersFix(line code.Line) string {
	const problem = "The DataLoader has no workers (num_workers=0), so the GPU waits while each batch is made. "
	switch {
	case stateOf(line) != stacks.Running:
		return problem + "Workers would help, and need little CPU, as that line mostly waits: set num_workers=4 or more."
	case w.Run == nil:
		return problem + "Set num_workers, with a --cpus-per-task to match."
	case w.cpusEach() < 2:
		return problem + fmt.Sprintf("Workers need CPUs, and the task has none to spare: use --cpus-per-task=%d with num_workers=3.", 4*w.ranksInRun())
	}
	return problem + fmt.Sprintf("Workers would help, as CPUs are free: set num_workers=%d.", w.cpusEach()-1)
}

func threadsFix(threads *code.Helpers) string {
	// Threads that wait for the GIL are asleep, so only about one of any number is seen to run.
	const holdsTheGIL = 0.6
	if threads.Running < holdsTheGIL && 2*threads.Running < threads.Busy {
		return "More threads would help, as these mostly sleep or wait for data. Prefetch with several, or make that line wait less."
	}
	return "More threads would not help Python code, since they share the GIL. Use worker processes instead, or make that line cheaper."
}

// workersFix says whether more worker processes would help.
func (w *Worker) workersFix(c *culprit) string {
	more := "add workers"
	if c.Wait == code.ForLoader {
		more = "raise num_workers"
	}
	workers := c.helpers
	switch {
	case 2*workers.Disk >= workers.Busy:
		return fmt.Sprintf("More workers would help until the storage is at its limit, as they mostly wait for it: %s, "+
			"and put the data on local disk.", more)
	case 2*workers.Running < workers.Busy:
		return fmt.Sprintf("More workers would help, as they mostly sleep or wait for data, and need little CPU: %s, "+
			"or make that line wait less.", more)
	case w.Run == nil:
		return fmt.Sprintf("The workers compute: %s while the task has CPUs free, or make that line cheaper.", more)
	}
	// A thread that waits for a CPU counts as running, so the workers can want more CPUs than there are.
	cpus := w.Run.Limits.CPUs
	wanted := max(workers.Running*float64(w.ranksInRun()), cpusUsed(w.Run))
	if wanted >= 0.8*float64(cpus) {
		return fmt.Sprintf("More workers would not help: the task's CPUs are used up (it has %d). Make that line cheaper, or use --cpus-per-task=%d.",
			cpus, max(2*cpus, int(math.Ceil(wanted))+w.ranksInRun()))
	}
	return fmt.Sprintf("More workers would help, as the task keeps only %.1f of its %s busy: %s, or make that line cheaper.",
		wanted, units.Plural(cpus, "CPU"), more)
}

func (w *Worker) ranksInRun() int { return max(w.siblings, 1) }

// cpusEach is a rank's share of its task's CPUs.
func (w *Worker) cpusEach() int { return w.Run.Limits.CPUs / w.ranksInRun() }
