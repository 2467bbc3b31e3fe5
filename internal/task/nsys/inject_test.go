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
			Equal(t, "CUDA's library", traced.Get(cudaVar), c.cuda)
			Equal(t, "NVTX's library", traced.Get(nvtxVar), c.cuda)
			Equal(t, "after leaving", strings.Join(slices.Sorted(slices.Values(RemoveInjection(traced))), " "), "HOME=/home LD_PRELOAD=/own.so")
		})
	}
}

func TestTheUsersSanitizerOptionsWin(t *testing.T) {
	Equal(t, "options", asanOptions(environ.List{"ASAN_OPTIONS=a=1"}), "ASAN_OPTIONS=verify_asan_link_order=0:a=1")
}
