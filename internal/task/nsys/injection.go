package nsys

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
)

// The variables that gpuwrap's libraries read. wrapper/preload has the other side of this protocol.
const (
	sessionVar   = "GPUWRAP_SESSION"           // the SessionDir
	addedVar     = "GPUWRAP_SESSION_VARIABLES" // the names to unset to leave the session
	preloadedVar = "GPUWRAP_SESSION_PRELOAD"   // the entries to take out of LD_PRELOAD then
	nsysCUDAVar  = "GPUWRAP_SESSION_CUDA"      // nsys's library for a process that starts CUDA
	nsysNVTXVar  = "GPUWRAP_SESSION_NVTX"      // nsys's library for a process that calls NVTX
	flushVar     = "GPUWRAP_SESSION_FLUSH"     // the flush library
	deferredVar  = "GPUWRAP_SESSION_DEFERRED"  // the libraries to load only if CUPTI asks for them
)

// The variables through which CUDA, NVTX and the loader are told of a profiler.
const (
	cudaVar    = "CUDA_INJECTION64_PATH"
	nvtxVar    = "NVTX_INJECTION64_PATH"
	preloadVar = "LD_PRELOAD"
)

// Libraries holds the paths of gpuwrap's own libraries, or "" for one that is not to be used.
// Flush is loaded by Guard.
type Libraries struct{ Flush, Guard string }

// Injection says how a workload is put under nsys.
type Injection struct {
	// Prepared holds the variables that nsys set: Session.Injected.
	Prepared   environ.List
	Libraries  Libraries
	SessionDir SessionDir
	// Everywhere has nsys enter every process at its start, and not only those
	// that start CUDA or call NVTX.
	Everywhere bool
}

// Variables returns what to set on top of env.
func (in Injection) Variables(env environ.List) environ.List {
	own := splitPreload(env.Get(preloadVar))
	set := in.Prepared.Without(preloadVar).With(sessionVar + "=" + string(in.SessionDir))
	var preloaded, deferred []string
	for _, path := range splitPreload(in.Prepared.Get(preloadVar)) {
		switch {
		case slices.Contains(own, path):
			// The user's own preloads stay where they are.
		case in.Libraries.Guard != "" && strings.HasPrefix(filepath.Base(path), "libnvperf_"):
			deferred = append(deferred, path)
		case in.Everywhere:
			preloaded = append(preloaded, path)
		}
	}
	if in.Libraries.Guard != "" {
		// Constructors run from the last entry to the first, and the guard's must precede nsys's.
		preloaded = append(preloaded, in.Libraries.Guard)
		set = set.With(in.guardVariables(deferred)...)
	}
	if len(preloaded) > 0 {
		set = set.With(asanOptions(env))
	}
	added := set.Without(env.Names()...).Names()
	set = set.With(addedVar+"="+strings.Join(added, " "), preloadedVar+"="+strings.Join(preloaded, ":"))
	if all := slices.Concat(own, preloaded); len(all) > 0 {
		set = set.With(preloadVar + "=" + strings.Join(all, ":"))
	}
	return set
}

// guardVariables has CUDA and NVTX load the guard library where they would load nsys's.
func (in Injection) guardVariables(deferred []string) (set environ.List) {
	redirect := func(variable, keptIn string) {
		if library := in.Prepared.Get(variable); library != "" {
			set = append(set, variable+"="+in.Libraries.Guard, keptIn+"="+library)
		}
	}
	redirect(cudaVar, nsysCUDAVar)
	redirect(nvtxVar, nsysNVTXVar)
	if in.Libraries.Flush != "" {
		set = append(set, flushVar+"="+in.Libraries.Flush)
	}
	if len(deferred) > 0 {
		set = append(set, deferredVar+"="+strings.Join(deferred, ":"))
	}
	return set
}

// asanOptions keeps ASan from ending a program in which a library was preloaded ahead of it.
func asanOptions(env environ.List) string {
	const setting = "ASAN_OPTIONS=verify_asan_link_order=0"
	if own := env.Get("ASAN_OPTIONS"); own != "" {
		return setting + ":" + own
	}
	return setting
}

func splitPreload(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ':' || r == ' ' })
}

// RemoveInjection takes out of env whatever an outer gpuwrap's Variables put in.
func RemoveInjection(env environ.List) environ.List {
	if env.Get(sessionVar) == "" {
		return env
	}
	ours := splitPreload(env.Get(preloadedVar))
	kept := slices.DeleteFunc(splitPreload(env.Get(preloadVar)), func(path string) bool { return slices.Contains(ours, path) })
	env = env.Without(append(strings.Fields(env.Get(addedVar)), addedVar, preloadedVar, preloadVar)...)
	if len(kept) > 0 {
		env = env.With(preloadVar + "=" + strings.Join(kept, ":"))
	}
	return env
}

// SessionDirOf returns the directory of the gpuwrap session that env belongs to, or "".
func SessionDirOf(env environ.List) SessionDir { return SessionDir(env.Get(sessionVar)) }

// OtherProfiler reports whether env already hands CUDA programs to a profiler.
func OtherProfiler(env environ.List) bool {
	return env.Get("NSYS_PROFILING_SESSION_ID") != "" || env.Get(cudaVar) != ""
}

// CUDALibrary returns the library that CUDA loads as its profiler in a process with
// this environment, or "".
func CUDALibrary(env environ.List) string { return env.Get(cudaVar) }
