package nsys

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/environ"
)

const directivesVar = "NSYS_CONFIG_DIRECTIVES"

// workloadVariables are the settings that nsys reads in each traced process.
func workloadVariables(options Options) environ.List {
	variables := logConfig(options.Env).With("NSYS_INJECTION_STORAGE_SIZE_LIMIT=" + strconv.FormatInt(options.StorageLimit, 10))
	// At cuInit nsys would fill 50 buffers of 10 MiB. It adds one whenever CUPTI has none free.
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

// logConfig keeps nsys from looking for nvlog.config in the home, which may hang.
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
	hooks := s.Injected.Get("QUADD_INJECTION_PROXY")
	if hooks != "" && hooks != "NVTX" {
		return true
	}
	for _, path := range filepath.SplitList(s.Injected.Get("LD_PRELOAD")) {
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
