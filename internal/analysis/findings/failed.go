package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// fullGPU is the share of its memory from which a GPU counts as full.
const fullGPU = 0.95

func describeFailure(e Ending, files Files) *Finding {
	s := *e.culprit
	if s.blame == vanishedTask {
		s.addLastSample(files)
	}
	f := failed.on(s.rank(), s.member.Manifest.Node, Warning)
	f.PID = s.PID
	f.CostNS = int64(s.member.Elapsed())
	place := code.Locate(s.Frames)
	f.Where = place.Own
	f.Call = place.Call

	alike, victims, later := e.countOthers()
	summary := s.subject() + " failed"
	isVictim := s.blame == lostPeer && s.Exception != ""
	if alike+victims > 0 && !isVictim {
		summary += " first"
	}
	summary += " on " + f.Node + s.placePhrase(place) + ": " + s.manner()
	if s.member.ByNode {
		// Each node has been told the same status, whichever caused it.
		summary = "The job failed: " + s.manner()
		if len(e.members) > 1 {
			f.Node = ""
		}
		alike = 0
		victims = 0
		later = 0
	}
	f.Summary = strings.TrimSuffix(summary, ".") + "."
	if isVictim {
		f.Summary += " It had probably lost another rank."
		victims = 0
	}
	if s.member.hidesFailure() {
		f.Summary += " Its script went on, and ended with status 0."
	}
	f.Fix = s.remedy(e.outcome)
	memory := gpuMemorySentence(e, s)
	if isGPUMemoryError(s.Failure) || memory != "" && mayComeOfFullGPU(s.Failure) {
		f.Summary += " The GPU's memory was full."
		f.Fix = "Hold less on the GPU: use a smaller batch with gradient accumulation, 16-bit precision, activation checkpointing or " +
			"sharding, or ask for a GPU with more memory. --mem does not help, as that is the host's."
	}
	evidence := []string{s.story(), memory, othersSentence(alike, victims, later), s.survivedSentence()}
	f.Evidence = text.Printable(strings.Join(slices.DeleteFunc(evidence, func(sentence string) bool { return sentence == "" }), " "))
	f.Summary = text.Printable(f.Summary)
	return f
}

// addLastSample says where the first rank of a vanished task was.
func (s *suspect) addLastSample(files Files) {
	snapshot := files.LastStacks(s.member.Run)
	if snapshot == nil {
		return
	}
	if at := slices.IndexFunc(snapshot.Processes, isLivingRank); at >= 0 {
		s.Frames = snapshot.Processes[at].MainThread().Frames
		s.SeenAt = snapshot.Processes[at].SeenAt
	}
}

func isLivingRank(p stacks.Process) bool { return p.Role == stacks.RoleRank && !p.Ended }

func (s suspect) subject() string {
	switch {
	case s.Helper && s.Rank != nil:
		return fmt.Sprint("A worker of rank ", s.rank())
	case s.Helper:
		return fmt.Sprint("A worker of task ", s.rank())
	case s.Rank != nil:
		return fmt.Sprint("Rank ", s.rank())
	}
	return fmt.Sprint("Task ", s.rank())
}

// placePhrase gives a library's line where a traceback has none of the user's. A sample is only where the process was some time before.
func (s suspect) placePhrase(place code.Place) string {
	if len(s.Frames) == 0 || place.Own == nil && !s.SeenAt.IsZero() {
		return ""
	}
	frame := cmp.Or(place.Own, &s.Frames[0]).String()
	if s.SeenAt.IsZero() {
		return ", at " + frame
	}
	return ", last seen at " + frame
}

// manner says how the process ended.
func (s suspect) manner() string {
	switch {
	case s.blame == vanishedTask:
		return "it was killed without a word, by SIGKILL or with its node"
	case s.member.Ray != nil && s.member.Ray.Failure != "":
		firstLine, _, _ := strings.Cut(s.member.Ray.Failure, "\n")
		return "Ray's cluster failed: " + text.Clip(firstLine, 200)
	}
	return mannerOf(s.Failure)
}

func mannerOf(f job.Failure) string {
	var message string
	if f.Message != "" {
		message = ": " + text.Clip(f.Message, 200)
	}
	status := fmt.Sprint("exit status ", f.Code)
	signal := unix.SignalName(syscall.Signal(f.Code - 128))
	switch {
	case f.Exception != "":
		return cmp.Or(f.Relayed, f.Exception) + message
	case f.Signal != "":
		return "killed by " + f.Signal
	case f.Exited:
		return status + ", from sys.exit" + message
	case f.Code == 126:
		return status + ", which a shell gives for a command that cannot be run"
	case f.Code == 127:
		return status + ", which a shell gives for a command that was not found"
	case signal != "":
		return status + ", which a shell gives for a command that was killed by " + signal
	}
	return status
}

// story gives the facts that the summary has no room for.
func (s suspect) story() string {
	after := units.Duration(max(s.At.Sub(s.member.StartedAt), 0))
	if s.member.ByNode {
		return "It ran without gpuwrap, so only Slurm's word on its end is known."
	}
	if s.blame == vanishedTask {
		return fmt.Sprintf("The record of task %d breaks off after %s, with no exit status.", s.member.Task, after)
	}
	story := fmt.Sprintf("That was %s into task %d of step %s (%s).", after, s.member.Task, s.member.Step, s.member.Program)
	switch {
	case s.Relayed != "":
		story += " A worker raised it, and the main process raised it again as " + s.Exception + "."
	case s.Exited && s.Exception != "":
		story += fmt.Sprintf(" The exception was caught, and its handler called sys.exit(%d).", s.Code)
	case !s.SeenAt.IsZero():
		story += " The line is that of the last sample, " + units.Duration(max(s.At.Sub(s.SeenAt), 0)) + " before the end."
	}
	if s.blame == lostPeer && s.Exception != "" {
		story += " Such an error usually means that another rank had gone or stood still, but none has recorded a failure of its own."
	}
	return story
}

// survivedSentence names the last failure in the task that is not blamed, as its parent may have failed for it after all.
func (s suspect) survivedSentence() string {
	for _, f := range slices.Backward(s.member.Failures) {
		if f.PID == s.PID || !f.At.Before(s.At) || blameOf(f) > bareEnd {
			continue
		}
		other := suspect{Failure: f}
		return fmt.Sprintf("%s earlier, process %d of that task had failed%s: %s.", units.Duration(s.At.Sub(f.At)), f.PID,
			other.placePhrase(code.Locate(f.Frames)), strings.TrimSuffix(mannerOf(f), "."))
	}
	return ""
}

func (s suspect) remedy(outcome job.Outcome) string {
	switch {
	case outcome.State == slurm.NodeFail:
		return "Slurm says that a node failed. Run the job again, and tell the admins."
	case s.blame == vanishedTask || s.Signal == "SIGKILL" && s.Exception == "":
		return "Look in the job's output for who killed it. Lack of memory, scancel JOB.STEP and a launcher's clean-up all send SIGKILL."
	case s.Exception == "KeyboardInterrupt" || s.Signal == "SIGINT":
		return "It was interrupted, as by Ctrl-C. If that was meant, there is nothing to mend."
	case s.blame == lostPeer && s.Exception != "":
		return "Look for a rank that left early or made other collective calls than the rest; gpuwrap stacks shows where each was last. " +
			"If there is none, suspect the network."
	case s.Exception != "":
		return "Mend that error; its whole traceback is in the job's output."
	case slices.Contains([]string{"SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT"}, s.Signal):
		return "It crashed in compiled code. In Python, PYTHONFAULTHANDLER=1 prints the exact line; otherwise use gdb or a core file."
	case s.Signal != "":
		return "Find what sends that signal, such as sbatch's --signal, and handle it in the program."
	}
	return "Look in the job's output for the reason."
}

// countOthers counts the ranks that failed just as the culprit did, those that it took with it, and the unrelated runs that failed.
func (e Ending) countOthers() (alike, victims, later int) {
	culprit := *e.culprit
	laterGroups := map[string]bool{}
	for _, m := range e.members {
		if !m.hasFailed() {
			continue
		}
		if m.Group != culprit.member.Group {
			laterGroups[m.Group] = true
			continue
		}
		for rank, s := range ranksOf(m) {
			isCulprit := m.Run == culprit.member.Run && (rank == culprit.rank() || s.Rank == nil)
			switch {
			case isCulprit:
			case isAlike(s.Failure, culprit.Failure):
				alike++
			default:
				victims++
			}
		}
	}
	return alike, victims, len(laterGroups)
}

// ranksOf returns the most telling failure of each of a run's ranks. A task whose processes have no RANK is one rank.
func ranksOf(m Member) map[int]suspect {
	suspects := suspectsOf(m)
	hasRank := func(s suspect) bool { return s.Rank != nil && s.blame != messenger }
	if slices.ContainsFunc(suspects, hasRank) {
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return !hasRank(s) })
	}
	ranks := map[int]suspect{}
	for _, s := range suspects {
		if known, isKnown := ranks[s.rank()]; !isKnown || s.blame < known.blame {
			ranks[s.rank()] = s
		}
	}
	return ranks
}

func isAlike(a, b job.Failure) bool {
	samePlace := slices.Equal(a.Frames[:min(len(a.Frames), 1)], b.Frames[:min(len(b.Frames), 1)])
	return a.Exception == b.Exception && a.Code == b.Code && a.Exited == b.Exited && samePlace
}

func othersSentence(alike, victims, later int) string {
	var sentences []string
	if alike > 0 {
		sentences = append(sentences, units.Plural(alike, "other rank")+" ended in the same way.")
	}
	if victims > 0 {
		sentences = append(sentences, "It took "+units.Plural(victims, "other rank")+" with it, as its victims.")
	}
	if later > 0 {
		sentences = append(sentences, units.Plural(later, "other run")+" of the job did not succeed either.")
	}
	return strings.Join(sentences, " ")
}

// isGPUMemoryError knows the words of PyTorch, CuPy, JAX, TensorFlow and CUDA's libraries. Ray's OutOfMemoryError is about the host.
func isGPUMemoryError(f job.Failure) bool {
	exception := cmp.Or(f.Relayed, f.Exception)
	if strings.HasSuffix(exception, "OutOfMemoryError") && !strings.HasPrefix(exception, "ray.") {
		return true
	}
	return mentions(f.Message, "CUDA out of memory", "CUDA error: out of memory", "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY",
		"_STATUS_ALLOC_FAILED", "RESOURCE_EXHAUSTED: Out of memory", "Cuda failure 2 ") || mentions(exception, "ResourceExhaustedError")
}

// mayComeOfFullGPU is false for an ordinary exception, since frameworks fill the GPU with their caches in healthy runs too.
func mayComeOfFullGPU(f job.Failure) bool {
	return f.Exception == "" || mentions(strings.ToLower(f.Exception+f.Message), "cuda", "cublas", "cudnn", "nccl", "memory", "alloc")
}

// gpuMemorySentence is "" unless NVML saw one of the culprit's GPUs full. Another task may have sampled it.
func gpuMemorySentence(e Ending, s suspect) string {
	for _, m := range e.members {
		if m.Group != s.member.Group {
			continue
		}
		for _, usage := range m.GPUUsage {
			isOwn := slices.ContainsFunc(s.member.Limits.GPUs, func(gpu job.GPU) bool { return gpu.UUID == usage.UUID })
			peak := usage.Stats[job.Memory].Peak
			if isOwn && usage.MemoryBytes > 0 && peak >= fullGPU*float64(usage.MemoryBytes) {
				return fmt.Sprintf("The GPU's memory was full at its peak: %s held %s of %s.",
					usage.Label(), units.Size(int64(peak)), units.Size(usage.MemoryBytes))
			}
		}
	}
	return ""
}
