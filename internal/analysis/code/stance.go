package code

import (
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Stance is what a stack says of a thread that may be standing still.
type Stance struct {
	Place
	Wait Wait
	// Anchor is the position of the innermost frame that is not part of a wait, or of a look at a file.
	// The frames within it come and go while the thread polls.
	Anchor int
	// Compiles means that it is in a compiler, and Serves that it is in a server's loop.
	Compiles, Serves bool
	// Watches means that it is a heartbeat or the like, whose work is not the job's.
	Watches bool
}

// StanceOf takes a stack with its innermost frame first.
func StanceOf(frames []job.Frame) Stance {
	current := Current(frames)
	own := findOwn(current, installedProgram(frames))
	called := libraryFrames(current[:own])
	stance := Stance{Place: placeAt(current, own), Wait: waitOf(called)}
	if anyIs(called, pattern{"torch/distributed/", "init_process_group new_group destroy_process_group"}) {
		stance.Wait = ForRanks
	}
	for stance.Anchor < min(own, len(current)-1) && isPartOfPoll(current[stance.Anchor]) {
		stance.Anchor++
	}
	all := libraryFrames(current)
	compiling := activityRules()[0]
	stance.Compiles = anyIs(all, compiling.libraries...) || slices.ContainsFunc(current, func(frame job.Frame) bool {
		return frame.Function != "compile_wrapper" && hasAny("compile compiling compilation recompile autotune", wordsOf(frame.Function))
	})
	// multiprocessing has a server of its own, for passing descriptors.
	stance.Serves = anyIs(all, pattern{"", "serve_forever wait_for_termination"}, pattern{"socket.py", "accept"},
		pattern{"uvicorn/", "run"}, pattern{"tornado/", "start"}, pattern{"aiohttp/web.py", "run_app"}, pattern{"gradio/", "block_thread"},
		pattern{"ray/serve/", "run wait_for_interrupt"}) && !anyIs(all, pattern{"multiprocessing/resource_sharer.py", ""})
	if stance.Own != nil {
		name := stance.Own.Function
		words := wordsOf(name)
		passesMetricsOn := hasAny("log report push export upload flush send", words) && hasAny("metrics stats", words)
		stance.Watches = namesWatcher(name) || hasAny("reporter logger", words) || passesMetricsOn
	}
	return stance
}

func isPartOfPoll(frame job.Frame) bool {
	file := libraryPath(frame.File)
	if frozen, isFrozen := strings.CutPrefix(frame.File, "<frozen "); isFrozen {
		file = frozen
	}
	const modules = `selectors threading queue multiprocess subprocess concurrent/futures joblib/parallel.py filelock
		genericpath posixpath os.py os> pathlib glob fnmatch _weakrefset ` + dataLoader
	return slices.ContainsFunc(strings.Fields(modules), func(module string) bool { return strings.HasPrefix(file, module) })
}
