// Package inject builds the environment that puts a workload under nsys, with
// gpuwrap's two libraries added, and reads what those libraries report back.
// Their source, and the other side of this protocol, is in wrapper/preload.
package inject

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/environ"
)

// The variables that the libraries read.
const (
	sessionVar   = "GPUWRAP_SESSION"           // the directory of the Signs
	addedVar     = "GPUWRAP_SESSION_VARIABLES" // the names to unset to leave the session
	preloadedVar = "GPUWRAP_SESSION_PRELOAD"   // the entries to take out of LD_PRELOAD then
	chainVar     = "GPUWRAP_SESSION_CUDA"      // what the flush library loads when CUDA starts
)

// The variables through which CUDA and the loader are told of a profiler.
const (
	cudaVar    = "CUDA_INJECTION64_PATH"
	preloadVar = "LD_PRELOAD"
)

// Libraries are the paths of gpuwrap's own; "" for one that is not to be used.
type Libraries struct{ Flush, Guard string }

// Variables returns what to set on top of env. prepared is what nsys set.
func Variables(env, prepared environ.List, libraries Libraries, signs Signs) environ.List {
	own := splitPreload(env.Get(preloadVar))
	before := slices.DeleteFunc(splitPreload(prepared.Get(preloadVar)), func(path string) bool { return slices.Contains(own, path) })
	set := prepared.Without(preloadVar).With(sessionVar + "=" + string(signs))
	if nsysCUDA := prepared.Get(cudaVar); libraries.Flush != "" && nsysCUDA != "" {
		// nsys 2025.6 preloads CUPTI's companions, which cost every shell and
		// helper of the job 220 MB. Only a process that starts CUDA needs them.
		var chain, kept []string
		for _, path := range before {
			if strings.HasPrefix(filepath.Base(path), "libnvperf_") {
				chain = append(chain, path)
			} else {
				kept = append(kept, path)
			}
		}
		before = append([]string{libraries.Flush}, kept...)
		set = set.With(cudaVar+"="+libraries.Flush, chainVar+"="+strings.Join(append(chain, nsysCUDA), ":"))
	}
	if libraries.Guard != "" {
		// Constructors run from the last entry to the first, and the guard's must precede nsys's.
		before = append(before, libraries.Guard)
	}
	added := slices.DeleteFunc(set.Names(), func(name string) bool { _, had := env.Lookup(name); return had })
	set = set.With(addedVar+"="+strings.Join(added, " "), preloadedVar+"="+strings.Join(before, ":"))
	// The user's own come first: a sanitizer, for one, insists on it.
	if all := slices.Concat(own, before); len(all) > 0 {
		set = set.With(preloadVar + "=" + strings.Join(all, ":"))
	}
	return set
}

func splitPreload(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ':' || r == ' ' })
}

// Remove takes out of env whatever an outer gpuwrap's Variables put in.
func Remove(env environ.List) environ.List {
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

// Outer returns the signs of the gpuwrap session that env belongs to, if any.
func Outer(env environ.List) Signs { return Signs(env.Get(sessionVar)) }

// OtherProfiler reports whether env already hands CUDA programs to a profiler.
func OtherProfiler(env environ.List) bool {
	return env.Get("NSYS_PROFILING_SESSION_ID") != "" || env.Get(cudaVar) != ""
}

// Reaches returns the library through which a process with this environment
// would be traced, or "".
func Reaches(env environ.List) string { return env.Get(cudaVar) }
