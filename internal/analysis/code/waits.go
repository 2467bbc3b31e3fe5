package code

import (
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Wait is what a library's call waits for. It is "" for one that does its own work, or waits for a device or a timer.
type Wait string

// What a thread can wait for.
const (
	ForLoader      Wait = "loader"       // the next batch from a DataLoader's workers
	ForLoaderStart Wait = "loader-start" // those workers' start or end
	ForPool        Wait = "pool"         // of processes or threads
	ForProcess     Wait = "process"      // its end, or its data in a queue or pipe
	ForProgram     Wait = "program"      // one that subprocess runs
	ForThread      Wait = "thread"       // its end, its data in a queue, or its signal
	ForRay         Wait = "ray"
	ForRanks       Wait = "ranks" // in a collective
)

// IsForHelpers reports whether others do the work meanwhile, on the waiting thread's behalf.
func (w Wait) IsForHelpers() bool { return w != "" && w != ForRanks && w != ForLoaderStart }

// pattern matches the frames of some functions in the library files that begin with a path. No functions means all.
type pattern struct{ path, functions string }

// libraryFrame is a frame with the path that libraryPath gives it.
type libraryFrame struct{ path, function string }

func libraryFrames(frames []job.Frame) []libraryFrame {
	converted := make([]libraryFrame, 0, len(frames))
	for _, frame := range frames {
		if frame.File != BuiltIn {
			converted = append(converted, libraryFrame{libraryPath(frame.File), frame.Function})
		}
	}
	return converted
}

// is never matches a module's own lines, which run as it is imported.
func (f libraryFrame) is(patterns ...pattern) bool {
	return f.function != "<module>" && slices.ContainsFunc(patterns, func(p pattern) bool {
		return strings.HasPrefix(f.path, p.path) && (p.functions == "" || hasWord(p.functions, f.function))
	})
}

func anyIs(frames []libraryFrame, patterns ...pattern) bool {
	return slices.ContainsFunc(frames, func(f libraryFrame) bool { return f.is(patterns...) })
}

const (
	dataLoader  = "torch/utils/data/dataloader.py"
	collectives = `all_reduce all_gather all_gather_into_tensor all_gather_object all_to_all all_to_all_single barrier monitored_barrier
		broadcast broadcast_object_list gather gather_object scatter scatter_object_list reduce reduce_scatter reduce_scatter_tensor send recv`
)

// waitOf takes the library's frames below the user's line, innermost first.
func waitOf(called []libraryFrame) Wait {
	switch {
	case len(called) == 0:
		return ""
	case anyIs(called, pattern{dataLoader, "_shutdown_workers _reset"}),
		anyIs(called, pattern{dataLoader, "_get_iterator"}) && anyIs(called, pattern{"multiprocessing/", ""}):
		return ForLoaderStart
	case anyIs(called, pattern{dataLoader, "_get_data _try_get_data"}):
		return ForLoader
	case anyIs(called, pattern{"torch/distributed/distributed_c10d.py", collectives}, pattern{"horovod/", "synchronize allreduce"},
		pattern{"torch/nn/parallel/distributed.py", "_sync_buffers _sync_module_buffers"}):
		return ForRanks
	case anyIs(called, pattern{"ray/_private/worker.py", "get wait get_objects"}):
		return ForRay
	case !isParked(called[0]):
		return ""
	case anyIs(called, pattern{"threading.py", "_wait _enter"}) && anyIs(called, pattern{"multiprocessing/synchronize.py", ""}):
		return ForRanks // a Barrier
	case anyIs(called, pattern{"multiprocessing/pool.py", ""}, pattern{"multiprocess/pool.py", ""}, pattern{"concurrent/futures/", ""},
		pattern{"joblib/", ""}, pattern{"distributed/", ""}, pattern{"dask/", ""}, pattern{"asyncio/", ""}):
		return ForPool
	case anyIs(called, pattern{"subprocess.py", ""}):
		return ForProgram
	case anyIs(called, pattern{"multiprocess", ""}):
		return ForProcess
	}
	return ForThread
}

// isParked reports whether a thread whose innermost frame this is waits for another thread or process.
func isParked(innermost libraryFrame) bool {
	// The package multiprocess is a copy of multiprocessing.
	innermost.path = strings.Replace(innermost.path, "multiprocess/", "multiprocessing/", 1)
	return innermost.is(
		pattern{"threading.py", "wait join _wait_for_tstate_lock _shutdown"},
		pattern{"queue.py", "get put join"},
		pattern{"selectors.py", "select"},
		pattern{"socket.py", "accept"},
		pattern{"subprocess.py", "wait _wait _try_wait communicate _communicate"},
		pattern{"multiprocessing/connection.py", "_recv _send"},
		pattern{"multiprocessing/popen_", "poll wait"},
		pattern{"multiprocessing/queues.py", "get put"},
		pattern{"multiprocessing/synchronize.py", "__enter__ wait"},
		pattern{"joblib/parallel.py", "_retrieve retrieve"},
	)
}

// isPoolWorker reports whether a stack is that of a loader's or a pool's worker, whose every line of the user's is part of a task.
func isPoolWorker(frames []libraryFrame) bool {
	return anyIs(frames,
		pattern{"torch/utils/data/_utils/worker.py", "_worker_loop"},
		pattern{"multiprocessing/pool.py", "worker"},
		pattern{"multiprocess/pool.py", "worker"},
		pattern{"concurrent/futures/", "_worker _process_worker"},
		pattern{"joblib/", "_process_worker"},
		pattern{"distributed/threadpoolexecutor.py", "_worker"},
	)
}

// namesCollective reports whether the user's own function is called as a collective is.
func namesCollective(function string) bool {
	squeezed := strings.ToLower(strings.ReplaceAll(function, "_", ""))
	return hasWord("allreduce allgather reducescatter alltoall barrier", squeezed)
}

// namesWatcher reports whether a function's name says that it sleeps beside the job, and wakes now and then.
func namesWatcher(function string) bool {
	return slices.ContainsFunc(wordsOf(function), func(word string) bool {
		return hasWord("heartbeat heart beat keepalive watchdog watcher watch monitor ticker idle idler", word)
	})
}

func usesDistributed(frames []job.Frame) bool {
	return anyIs(libraryFrames(frames), pattern{"torch/nn/parallel/distributed.py", "forward __init__"},
		pattern{"torch/distributed/distributed_c10d.py", "init_process_group"})
}
