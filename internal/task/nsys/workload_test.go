package nsys

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func sessionWith(options Options) *Session {
	return &Session{options: options, collection: parseHelp(profileHelp).collection(options)}
}

func TestWhichOptionsNeedTheProxy(t *testing.T) {
	for _, c := range []struct {
		name, args string
		want       bool
	}{
		{"the defaults", "", false},
		{"CUDA alone", "-t cuda", false},
		{"CUDA in software, and NVTX", "--trace=cuda-sw,nvtx", false},
		{"no backtraces", "--cudabacktrace=none", false},
		{"NCCL", "-tcuda,nccl", true},
		{"cuBLAS", "--trace cublas", true},
		{"backtraces", "--cudabacktrace=all", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			Equal(t, "NeedsProxy", sessionWith(Options{Extra: strings.Fields(c.args)}).NeedsProxy(), c.want)
		})
	}
}

func TestBufferCountJoinsTheUsersDirectives(t *testing.T) {
	for _, c := range []struct{ name, own, want string }{
		{"no directives", "", "CUPTINumBuffers=2"},
		{"another directive", "A=1", "A=1;CUPTINumBuffers=2"},
		{"a count of the user's", "CUPTINumBuffers=8", "CUPTINumBuffers=8"},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := environ.List{directivesVar + "=" + c.own}
			Equal(t, "the directives", env.With(workloadVariables(Options{Env: env})...).Get(directivesVar), c.want)
		})
	}
}
