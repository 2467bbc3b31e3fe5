package sampler

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// kind is what a process is known to be, by its command line or its stack.
type kind int

const (
	unknown kind = iota
	shell
	// launcher starts the user's program.
	launcher
	// service serves the user's program, and what it starts does too.
	service
	// utility is a small program of the kind that job scripts run around the user's own.
	utility
	// forkServer forks children for Python's multiprocessing.
	forkServer
	// pooled is a loader's, a pool's or a compiler's worker.
	pooled
	rayWorker
)

// signs are what has been seen of a process that tells its role. They start afresh at an exec.
type signs struct {
	kind          kind
	isNamedPython bool
	// isOffspring means that it runs its parent's program, by a fork or through multiprocessing.
	isOffspring bool

	// marks are its own, and inherited were its parent's when it was first reviewed.
	marks, inherited marks
	isReviewed       bool
	rank             *int

	usesCUDA       bool
	threadsChecked int

	// These two are from any of its main thread's stacks so far.
	wasSpawnedByTorch, callsCollectives bool
	// These two are from the latest.
	spawnsRanks, waitsForChildren bool
}

// isSettled means that nothing in its command line or environment could change its role.
func (s *signs) isSettled() bool {
	return s.isReviewed && (s.kind == pooled || s.kind == shell || s.kind == utility || s.kind == service)
}

// marks are the variables by which launchers tell ranks apart.
type marks struct{ rank, localRank, mpiRank string }

func markNames() []string { return []string{"RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"} }

func marksIn(variables []string) marks {
	var found marks
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		switch name {
		case "RANK":
			found.rank = strings.Clone(value)
		case "LOCAL_RANK":
			found.localRank = strings.Clone(value)
		case "OMPI_COMM_WORLD_RANK", "PMI_RANK":
			found.mpiRank = strings.Clone(value)
		}
	}
	return found
}

// noteMarks keeps what it knew if it finds none, as a process that renames itself writes over its first environment.
func (s *signs) noteMarks(found marks) {
	if found == (marks{}) || found == s.marks {
		return
	}
	s.marks = found
	if rank, err := strconv.Atoi(cmp.Or(found.rank, found.mpiRank)); err == nil && rank >= 0 {
		s.rank = &rank
	}
}

// hasOwnMarks means that it was launched as a rank, or has declared itself one.
func (s *signs) hasOwnMarks() bool {
	return s.isReviewed && s.marks != (marks{}) && s.marks != s.inherited
}

func isOneOf(word string, words ...string) bool { return slices.Contains(words, word) }

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func (s *signs) noteCommand(arguments []string, stat proc.Stat) {
	program := path.Base(arguments[0])
	s.isNamedPython = strings.HasPrefix(program, "python")
	s.isOffspring = stat.Forked || slices.Contains(arguments, "--multiprocessing-fork")
	found := kindOfProgram(program)
	if s.isNamedPython {
		found = kindOfPython(scriptOf(arguments))
	}
	switch {
	case s.kind != unknown && found != service:
	case stat.Forked && (found == forkServer || found == rayWorker):
		// It has only its parent's command line.
	default:
		s.kind = found
	}
}

func kindOfProgram(name string) kind {
	switch {
	case isOneOf(name, "sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "ash", "-sh", "-bash"):
		return shell
	case isOneOf(name, "mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "mpiexec.hydra", "hydra_pmi_proxy", "srun",
		"apptainer", "singularity", "starter", "starter-suid", "appinit", "sinit", "gpuwrap", "nsys", "ncu", "pdsh",
		"timeout", "time", "env", "xargs", "make", "flock", "uv", "pixi", "micromamba"),
		hasAnyPrefix(name, "Apptainer runtime", "Singularity runtime"):
		return launcher
	case isOneOf(name, "raylet", "gcs_server", "torch_shm_manager", "wandb-core", "squashfuse", "squashfuse_ll", "fuse-overlayfs",
		"fuse2fs", "nsys-launcher", "nsys-tee", "nsys-idle", "signal-canary", "gpuwrap-gpu"),
		hasAnyPrefix(name, "ray-dashboard", "ray::DashboardAgent", "ray::RuntimeEnvAgent", "wandb-service"):
		return service
	case strings.HasPrefix(name, "ray::"):
		return rayWorker
	case isOneOf(name, "sleep", "tee", "cat", "tail", "head", "grep", "sed", "awk", "gawk", "sort", "ts", "date", "watch", "top", "ps",
		"cp", "mv", "rm", "mkdir", "ls", "find", "du", "tar", "gzip", "unzip", "rsync", "scp", "ssh", "curl", "wget", "git",
		"nvidia-smi", "squeue", "scontrol", "hostname"):
		return utility
	}
	return unknown
}

// scriptOf returns the script, the module or the code that a Python was asked to run.
func scriptOf(arguments []string) string {
	for i := 1; i < len(arguments); i++ {
		switch word := arguments[i]; {
		case word == "-W" || word == "-X":
			i++
		case strings.HasPrefix(word, "-m") && len(word) > 2:
			return word[2:]
		case !strings.HasPrefix(word, "-"):
			return word
		}
	}
	return ""
}

func kindOfPython(script string) kind {
	contains := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(script, part) })
	}
	switch {
	case contains("/ray/_private/workers/"):
		return rayWorker
	case contains("multiprocessing.resource_tracker import", "loky.backend.resource_tracker import",
		"/ray/_private/", "/ray/dashboard/", "/ray/autoscaler/"),
		isOneOf(path.Base(script), "tensorboard", "ray.util.client.server"):
		return service
	case contains("multiprocessing.forkserver import"):
		return forkServer
	case contains("torch/_inductor/compile_worker", "loky.backend.popen_loky"):
		return pooled
	case isOneOf(path.Base(script), "torchrun", "accelerate", "accelerate-launch", "deepspeed", "ds", "horovodrun", "conda", "mamba", "ray"),
		hasAnyPrefix(script, "torch.distributed.run", "torch.distributed.launch", "deepspeed.launcher.", "accelerate.commands.", "ray.scripts."):
		return launcher
	}
	return unknown
}

// noteStack reports whether the main thread's new stack has changed any sign.
func (s *signs) noteStack(frames []job.Frame) bool {
	if s.kind == pooled {
		return false
	}
	before := *s
	s.spawnsRanks = false
	s.waitsForChildren = len(frames) > 0 && isWaitForChild(frames[0])
	for _, frame := range frames {
		isIn := func(file string) bool { return strings.HasSuffix(frame.File, file) }
		switch frame.Function {
		case "_bootstrap":
			if isIn("multiprocessing/process.py") {
				// In a forked child, the frames outside this one are its parent's.
				return *s != before
			}
		case "_worker_loop", "worker", "_process_worker":
			if isIn("data/_utils/worker.py") || isIn("multiprocessing/pool.py") || isIn("futures/process.py") || isIn("process_executor.py") {
				s.notePool(frame)
			}
		case "_run_server":
			if isIn("multiprocessing/managers.py") {
				s.kind = service
			}
		case "_wrap":
			s.wasSpawnedByTorch = s.wasSpawnedByTorch || isIn("torch/multiprocessing/spawn.py")
		case "start_processes", "join":
			s.spawnsRanks = s.spawnsRanks || isIn("torch/multiprocessing/spawn.py")
			s.waitsForChildren = s.waitsForChildren || s.spawnsRanks || isIn("multiprocessing/process.py")
		case "init_process_group", "barrier", "all_reduce", "all_gather", "broadcast":
			s.callsCollectives = s.callsCollectives || isIn("torch/distributed/distributed_c10d.py")
		}
	}
	return *s != before
}

// notePool settles a loader's worker for good. A pool's worker may yet start CUDA, and so be a rank.
func (s *signs) notePool(frame job.Frame) {
	s.isOffspring = true
	if frame.Function == "_worker_loop" {
		s.kind = pooled
	}
}

func isWaitForChild(frame job.Frame) bool {
	return strings.HasSuffix(frame.File, "/subprocess.py") && isOneOf(frame.Function, "wait", "_wait", "_try_wait")
}
