package nsys

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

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

func TestStorageSumsTheCaptureFiles(t *testing.T) {
	const files = "nvidia/nsight_systems/quadd_session_1/injection_files/"
	const busy = firstChunk + 100_000
	dir := Tree(t, map[string]string{
		files + "1_storage.dat": strings.Repeat("x", firstChunk),
		files + "2_storage.dat": strings.Repeat("x", busy),
		files + "other":         "not a capture file",
	})
	storage := sessionWith(Options{Dir: dir}).Storage()
	Equal(t, "the events", storage.Events, firstChunkUsed+100_000)
	Equal(t, "the disk", storage.Disk, firstChunk+busy)
	Equal(t, "the largest file", storage.Largest, busy)
}
