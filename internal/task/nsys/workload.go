package nsys

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
)

const (
	directivesVar = "NSYS_CONFIG_DIRECTIVES"
	// hooksVar lists what nsys's preloaded proxy is to set up.
	hooksVar = "QUADD_INJECTION_PROXY"
)

// workloadVariables are the settings that nsys reads in each traced process.
func workloadVariables(options Options) environ.List {
	variables := logConfig(options.Env).With("NSYS_INJECTION_STORAGE_SIZE_LIMIT=" + strconv.FormatInt(options.StorageLimit, 10))
	// By default nsys fills 50 buffers of 10 MiB at cuInit. Two suffice, as it adds one whenever CUPTI has none free.
	const buffers = "CUPTINumBuffers"
	if own := options.Env.Get(directivesVar); !strings.Contains(own, buffers) {
		variables = variables.With(directivesVar + "=" + strings.TrimPrefix(own+";"+buffers+"=2", ";"))
	}
	if options.NVTXRange != "" {
		// Without it, only a range named by a registered string opens the window.
		variables = variables.With("NSYS_NVTX_PROFILER_REGISTER_ONLY=0")
	}
	return variables
}

// addNVTXForMarks adds NVTX to a --trace of CUDA without it, since the flush
// library writes its marks through NVTX. It reports whether it has added it.
func addNVTXForMarks(collection []option) bool {
	at := slices.IndexFunc(collection, func(o option) bool { return o.name == "--trace" })
	if at < 0 {
		return false
	}
	apis := collection[at].value()
	// Most other APIs are traced through NVTX, and so turn it on by themselves.
	isOther := func(api string) bool { return !strings.HasPrefix(api, "cuda") && api != "osrt" }
	if !strings.Contains(apis, "cuda") || slices.ContainsFunc(strings.Split(apis, ","), isOther) {
		return false
	}
	collection[at] = setting("--trace", apis+",nvtx")
	return true
}

// withoutNVTX takes out of nsys's variables those that would trace the workload's NVTX.
func withoutNVTX(injected environ.List) environ.List {
	hooks := strings.Split(injected.Get(hooksVar), ",")
	hooks = slices.DeleteFunc(hooks, func(hook string) bool { return hook == "NVTX" || hook == "" })
	injected = injected.Without(nvtxVar, hooksVar)
	if len(hooks) > 0 {
		injected = injected.With(hooksVar + "=" + strings.Join(hooks, ","))
	}
	return injected
}

// logConfig keeps nsys from looking for nvlog.config in the home directory, which may hang.
func logConfig(env environ.List) environ.List {
	const name = "NVLOG_CONFIG_FILE"
	if env.Get(name) != "" {
		return nil
	}
	return environ.List{name + "=" + os.DevNull}
}

// NeedsProxy reports whether the session traces something that nsys can see only
// if it is preloaded. CUDA and NVTX load it by themselves.
func (s *Session) NeedsProxy() bool {
	hooks := s.Injected.Get(hooksVar)
	if hooks != "" && hooks != "NVTX" {
		return true
	}
	for _, path := range filepath.SplitList(s.Injected.Get(preloadVar)) {
		name := filepath.Base(path)
		if strings.HasPrefix(name, "libToolsInjection") && !strings.HasPrefix(name, "libToolsInjectionProxy") {
			return true
		}
	}
	return slices.ContainsFunc(s.collection, option.needsProxy)
}

func (o option) needsProxy() bool {
	switch o.name {
	case "--trace":
		selfLoading := []string{"cuda", "cuda-hw", "cuda-sw", "nvtx", "none"}
		return slices.ContainsFunc(strings.Split(o.value(), ","), func(api string) bool { return !slices.Contains(selfLoading, api) })
	case "--cudabacktrace", "--python-functions-trace", "--dask":
		return o.value() != "none" && o.value() != "false"
	}
	return false
}
