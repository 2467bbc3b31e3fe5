package text

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestProgressIsDrawnRedrawnAndErased(t *testing.T) {
	for _, c := range []struct {
		name string
		work time.Duration
		want string
	}{
		{"short work", 400 * time.Millisecond, ""},
		{"long work", 800 * time.Millisecond, "gpuwrap: reading, 0 s" + eraseLine + "gpuwrap: reading, 1 s" + eraseLine},
	} {
		// In a bubble the clock is simulated, and Sleep takes no real time.
		synctest.Test(t, func(t *testing.T) {
			var screen strings.Builder
			progress := startProgress(&screen)
			time.Sleep(c.work)
			progress.Close()
			progress.Close()
			Equal(t, "the output of "+c.name, screen.String(), c.want)
		})
	}
}

func TestProgressLine(t *testing.T) {
	report := WriteFile(t, t.TempDir()+"/report", strings.Repeat("x", 100))
	export := WriteFile(t, t.TempDir()+"/export", strings.Repeat("x", 400))
	progress := startProgress(io.Discard)
	defer progress.Close()

	progress.Expect(report)
	progress.Expect(report + ".missing")
	progress.Share(report, export)(100)
	Equal(t, "after a quarter of the export", progress.line(), "gpuwrap: reading, 25%")
	progress.Doing("converting a\x1b")
	Equal(t, "during a slow step", progress.line(), `gpuwrap: converting a\x1b, 25%`)
	progress.Phase("writing", 10)
	Equal(t, "in a new phase", progress.line(), "gpuwrap: writing, 0%")
	progress.Add(20)
	Equal(t, "past the total", progress.line(), "gpuwrap: writing, 99%")
}

func TestNoProgressWithoutATerminal(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/log")
	Must(t, err)
	defer file.Close()
	progress := StartProgress(file)
	Equal(t, "the Progress", progress, nil)

	// Callers use it without a check.
	progress.Phase("writing", 1)
	progress.Doing("converting")
	progress.Expect(file.Name())
	progress.Add(1)
	progress.Close()
	Equal(t, "there is a counter", progress.Share(file.Name(), file.Name()) != nil, false)
}
