package wrapper

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAWindowIsRetakenOnlyWithinTheQuota(t *testing.T) {
	for _, c := range []struct {
		quota      int64
		keep, want bool
	}{{quota: 700, want: true}, {quota: 699}, {quota: 1, keep: true, want: true}, {quota: 0, want: true}} {
		w := &wrapping{settings: config.Default(), env: environ.List{"HOME=" + t.TempDir()}}
		w.settings.TraceQuota = c.quota
		w.settings.Keep = c.keep
		windows := []job.Window{{Index: 0}, {Index: 1}}
		w.record = &record{run: job.Run{Manifest: job.Manifest{Cluster: "c", Job: "7"}, Tracing: &job.Tracing{Windows: windows}}}
		w.workspace = newWorkspace(w.record, w.settings, w.env)
		for i, size := range []int{300, 100} {
			WriteFile(t, filepath.Join(w.workspace.publisher.runDir, windows[i].Stem()+job.ReportExt), strings.Repeat("x", size))
		}
		Equal(t, fmt.Sprintf("room with %+v", c), w.hasRoomToRetake(), c.want)
	}
}
