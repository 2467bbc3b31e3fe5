package nsys

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var someFlags = flags{"-t": "--trace", "--trace": "--trace", "--gpu-metrics-devices": "--gpu-metrics-devices", frequencyOption: frequencyOption}

func sessionWith(options Options) *Session {
	return &Session{options: options, collection: someFlags.collection(options)}
}

func TestWhichOptionsNeedTheProxy(t *testing.T) {
	for args, want := range map[string]bool{
		"": false, "-t cuda": false, "--trace=cuda-sw,nvtx": false, "--cudabacktrace=none": false,
		"-tcuda,nccl": true, "--trace cublas": true, "--cudabacktrace=all": true,
	} {
		Equal(t, args, sessionWith(Options{Extra: strings.Fields(args)}).NeedsProxy(), want)
	}
}

func TestBufferCountJoinsTheUsersDirectives(t *testing.T) {
	for own, want := range map[string]string{"": "CUPTINumBuffers=2", "A=1": "A=1;CUPTINumBuffers=2", "CUPTINumBuffers=8": ""} {
		variables := workloadVariables(Options{Env: environ.List{directivesVar + "=" + own}})
		Equal(t, "what is set over "+own, variables.Get(directivesVar), want)
	}
}

func TestGPUMetricsCountTowardTheWindowsSize(t *testing.T) {
	for _, c := range []struct {
		name      string
		options   Options
		megabytes int64
	}{
		{"none", Options{GPUs: 4}, 0},
		{"one GPU", Options{Counters: true, GPUs: 1}, 5},
		{"four", Options{Counters: true, GPUs: 4}, 20},
		{"the user's rate", Options{Counters: true, GPUs: 1, Extra: []string{frequencyOption, "20000"}}, 102},
		{"the user's own request", Options{GPUs: 1, Extra: []string{"--gpu-metrics-devices=0"}}, 51},
	} {
		c.options.Dir = t.TempDir()
		Must(t, os.WriteFile(filepath.Join(c.options.Dir, "nsys-report.qdstrm"), nil, 0o600))
		s := sessionWith(c.options)
		Equal(t, c.name+", in ten seconds", s.metricsSize(10*time.Second)/1e6, c.megabytes)
		s.opened = time.Now().Add(-time.Hour)
		Equal(t, c.name+" fill a window in an hour", s.Storage().Events > 80<<20, c.megabytes > 0)
	}
}
