package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const hostile = "</td><script>document.title='run'</script><img src=x onerror=alert(1)>\"'\x1b[2J"

func rankTraces(t *testing.T) (paths []string) {
	for rank := range 4 {
		paths = append(paths, Capture(t, fmt.Sprintf("ranks/rank%d.sqlite", rank)))
	}
	return paths
}

// With GPUWRAP_TEST_PICTURE set, this test takes the README's picture.
func TestThePageWorksOffline(t *testing.T) {
	u := newUser(t)
	Must(t, WriteJob(u.path("job"), "train", 4, rankTraces(t)...))
	u.gpuwrap("report job").Exits(0)
	b := OpenBrowser(t, "file://"+u.path("job/report.html"))
	Contains(t, b.Eval("document.querySelector('h1').textContent"), "for rank 2: node gpu0000")
	Equal(t, "accounts", b.Eval("document.querySelectorAll('#accounts .bar').length"), "4")
	Equal(t, "heat maps of four ranks", b.Eval("[...document.images].filter(image => image.naturalHeight == 4).length"), "2")
	Equal(t, "charts", b.Eval("document.querySelectorAll('svg').length"), "7")
	Equal(t, "it scrolls sideways", b.Eval("document.documentElement.scrollWidth > innerWidth"), "false")
	const clickMeanAndCheck = `{
		const table = document.getElementById('%s')
		table.tHead.rows[0].cells[2].click()
		const means = [...table.tBodies[0].rows].map(row => +row.cells[2].dataset.v)
		means.length > 3 && String(means) == means.toSorted((a, b) => %s)
	}`
	for _, table := range []string{"kernels", "nvtx"} {
		for _, order := range []string{"b - a", "a - b"} {
			Equal(t, table+" are sorted by "+order, b.Eval(fmt.Sprintf(clickMeanAndCheck, table, order)), "true")
		}
	}
	checkEvidence(t, b)
	Equal(t, "requests", len(b.Requests), 1)
	Equal(t, "complaints", fmt.Sprint(b.Complaints), "[]")
	if path := os.Getenv("GPUWRAP_TEST_PICTURE"); path != "" {
		// The page shows the files' paths, so they get short ones.
		var names []string
		for _, trace := range rankTraces(t) {
			names = append(names, filepath.Base(trace))
			WriteFile(t, u.path(filepath.Base(trace)), Content(t, trace))
		}
		u.gpuwrap("report --html traces.html", names...).Exits(0)
		OpenBrowser(t, "file://"+u.path("traces.html")).Screenshot(path)
	}
}

// checkEvidence uses the first finding's view of the steps as a person would.
func checkEvidence(t *testing.T, b *Browser) {
	t.Helper()
	Equal(t, "the first card repeats the headline", b.Eval("document.querySelector('.finding h3').textContent.includes('other ranks wait')"), "false")
	Equal(t, "marked windows", b.Eval("document.querySelectorAll('svg rect.window').length >= 7"), "true")
	b.Eval("view = document.querySelector('.finding .evidence'); canvas = view.querySelector('canvas'); whole = +view.dataset.shown")
	Equal(t, "ranks side by side", b.Eval("JSON.parse(view.dataset.parts).length"), "2")
	Contains(t, b.Eval("view.querySelector('.legend').textContent"), "GEMM", "idle: host outside CUDA")
	const colours = "new Set(new Uint32Array(canvas.getContext('2d').getImageData(200, 0, canvas.width - 200, canvas.height).data.buffer)).size > 10"
	Equal(t, "it has drawn", b.Eval(colours), "true")
	Equal(t, "zooming in", b.Eval("view.querySelector('button').click(); Math.round(whole / view.dataset.shown)"), "2")
	Equal(t, "zooming out", b.Eval("view.querySelectorAll('button')[2].click(); whole == view.dataset.shown"), "true")
	const pointAtAll = `{
		const seen = new Set(), box = canvas.getBoundingClientRect()
		for (let y = 25; y < box.height; y += 17) for (let x = 160; x < box.width; x += 40) {
			canvas.dispatchEvent(new PointerEvent('pointermove', {clientX: box.left + x, clientY: box.top + y}))
			seen.add(view.querySelector('.detail').textContent.split(':')[0])
		}
		[...seen].join()
	}`
	Contains(t, b.Eval(pointAtAll), "(GEMM)", "data (range)")
	const overflowing = "[...document.querySelectorAll('th, td')].filter(cell => cell.scrollWidth > cell.clientWidth + 1).length"
	Equal(t, "cells that run into the next", b.Eval(overflowing), "0")
}

func TestNamesStayText(t *testing.T) {
	u := newUser(t)
	renameKernels := "UPDATE StringIds SET value = " + sqlText(hostile) + " WHERE value LIKE 'nvjet%';"
	renameRanges := "UPDATE NVTX_EVENTS SET text = " + sqlText(hostile) + " WHERE text = 'data';"
	path := Edit(t, "train/starved.sqlite", renameKernels+renameRanges)
	Must(t, WriteJob(u.path("job"), hostile, 1, path))
	printed := u.gpuwrap("report job --html page.html").Exits(0).Out.String()
	Equal(t, "control characters when piped", strings.Contains(printed, "\x1b"), false)
	Equal(t, "it fits a screen", strings.Count(printed, "\n") <= 58, true)
	onTerminal, _ := StartOnTerminal(t, u.command("gpuwrap", "report", "job"))
	screen := onTerminal.Exits(0).Await("NVTX ranges").Out.String()
	Contains(t, screen, "\x1b[1;31mThe GPU waits")
	Equal(t, "the name's control sequence reached the terminal", strings.Contains(screen, "\x1b[2J"), false)

	b := OpenBrowser(t, "file://"+u.path("page.html"))
	Equal(t, "scripts", b.Eval("document.scripts.length"), "1")
	Equal(t, "planted images", b.Eval("document.querySelectorAll('[onerror]').length"), "0")
	Contains(t, b.Eval("document.getElementById('nvtx').textContent"), "<script>document.title='run'</script>")
	Equal(t, "complaints", len(b.Complaints), 0)
}

func sqlText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func TestThePageOf4096RanksIsSmall(t *testing.T) {
	u := newUser(t)
	Must(t, WriteJob(u.path("job"), "large", 4096, rankTraces(t)...))
	Equal(t, "it fits a screen", strings.Count(u.gpuwrap("report job").Exits(0).Out.String(), "\n") <= 72, true)
	page := Content(t, u.path("job/report.html"))
	t.Log(len(page), "bytes")
	Equal(t, "it is under 5 MB", len(page) < 5e6, true)
	beforeClasses, _, _ := strings.Cut(page, `id="classes"`)
	Equal(t, "accounts", strings.Count(beforeClasses, `class="bar"`), 4096)
}

func TestDiffAndTheGuardOnInputs(t *testing.T) {
	u := newUser(t)
	healthy := Capture(t, "train/healthy.sqlite")
	starved := Capture(t, "train/starved.sqlite")
	before := Content(t, healthy)
	printed := u.gpuwrap("diff", starved, healthy).Exits(0).Out.String()
	Contains(t, printed, "A step takes 72.7 ms in A and 21.1 ms in B", "Only in A", "[input-starved]")
	Contains(t, u.gpuwrap("diff", healthy).Exits(125).Err.String(), "two jobs or traces")
	Contains(t, u.gpuwrap("diff", healthy, "nothing").Exits(1).Err.String(), "nothing is neither")
	Contains(t, u.gpuwrap("report --html", healthy, starved).Exits(1).Err.String(), "is not overwritten")
	Equal(t, "the input is unchanged", Content(t, healthy) == before, true)
}
