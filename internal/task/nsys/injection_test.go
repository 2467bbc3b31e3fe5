package nsys

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// prepared is what nsys 2025.6 sets, below a user's own preload.
var prepared = environ.List{
	"CUDA_INJECTION64_PATH=/n/tool.so", "NVTX_INJECTION64_PATH=/n/tool.so", "NSYS_PROFILING_SESSION_ID=7",
	"LD_PRELOAD=/own.so:/n/libnvperf_host.so:/n/proxy.so",
}

func expectSameVariables(t *testing.T, got, want environ.List) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the environment is %q, want %q", got, want)
	}
}

func TestWhatIsPreloaded(t *testing.T) {
	both := Libraries{Flush: "/flush.so", Guard: "/guard.so"}
	for _, c := range []struct {
		name, preload, cuda string
		plan                Injection
	}{
		{"by default", "/own.so:/guard.so", "/guard.so", Injection{Libraries: both}},
		{"everywhere", "/own.so:/n/proxy.so:/guard.so", "/guard.so", Injection{Libraries: both, Everywhere: true}},
		{"without gpuwrap's libraries", "/own.so", "/n/tool.so", Injection{}},
		{"everywhere without them", "/own.so:/n/libnvperf_host.so:/n/proxy.so", "/n/tool.so", Injection{Everywhere: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := environ.List{"LD_PRELOAD=/own.so", "HOME=/home"}
			c.plan.Prepared = prepared
			c.plan.SessionDir = "/session"
			traced := env.With(c.plan.Variables(env)...)
			Equal(t, "LD_PRELOAD", traced.Get(preloadVar), c.preload)
			Equal(t, "CUDA's library", CUDALibrary(traced), c.cuda)
			Equal(t, "NVTX's library", traced.Get(nvtxVar), c.cuda)
			Equal(t, "the session", SessionDirOf(traced), "/session")
			Equal(t, "a profiler is seen", OtherProfiler(traced), true)
			expectSameVariables(t, RemoveInjection(traced), env)
		})
	}
}

func TestTheUsersSanitizerOptionsWin(t *testing.T) {
	Equal(t, "options", asanOptions(environ.List{"ASAN_OPTIONS=a=1"}), "ASAN_OPTIONS=verify_asan_link_order=0:a=1")
}

func TestTheGuardLibraryIsToldWhatToLoad(t *testing.T) {
	set := Injection{Prepared: prepared, Libraries: Libraries{Flush: "/flush.so", Guard: "/guard.so"}}.Variables(nil)
	Equal(t, "for CUDA", set.Get("GPUWRAP_SESSION_CUDA"), "/n/tool.so")
	Equal(t, "for NVTX", set.Get("GPUWRAP_SESSION_NVTX"), "/n/tool.so")
	Equal(t, "the flush library", set.Get("GPUWRAP_SESSION_FLUSH"), "/flush.so")
	Equal(t, "on demand", set.Get("GPUWRAP_SESSION_DEFERRED"), "/n/libnvperf_host.so")
}

func TestApptainerCarriesTheSessionInside(t *testing.T) {
	env := environ.List{"LD_PRELOAD=/own.so", "APPTAINERENV_NSYS_PROFILING_SESSION_ID=mine"}
	injection := Injection{Prepared: prepared, Libraries: Libraries{Guard: "/lib/guard.so"}, SessionDir: "/work/tmp"}
	traced := env.With(ForApptainer("APPTAINER", env, injection.Variables(env), "/work/tmp")...)
	Equal(t, "the session inside", traced.Get("APPTAINERENV_GPUWRAP_SESSION"), "/work/tmp")
	Equal(t, "the preloads inside", traced.Get("APPTAINERENV_LD_PRELOAD"), "/lib/guard.so")
	Equal(t, "a variable of the user's", traced.Get("APPTAINERENV_NSYS_PROFILING_SESSION_ID"), "mine")
	binds := traced.Get("APPTAINER_MOUNT")
	Contains(t, binds, "type=bind,src=/work/tmp,dst=/work/tmp", "type=bind,src=/lib,dst=/lib", "type=bind,src=/n,dst=/n")
	Equal(t, "the number of binds", strings.Count(binds, "type=bind"), 3)
	expectSameVariables(t, RemoveInjection(traced), env)
}

func TestTheUsersMountsStay(t *testing.T) {
	got := ApptainerBinds("SINGULARITY", environ.List{"SINGULARITY_MOUNT=type=bind,src=/data,dst=/mnt"}, "/a")
	Equal(t, "the variable", got, "SINGULARITY_MOUNT=type=bind,src=/a,dst=/a\ntype=bind,src=/data,dst=/mnt")
}
