package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// writeSiteLines gives one user a hostile name.
func writeSiteLines(u *user, count int) {
	var lines strings.Builder
	for line := range SiteLines(count) {
		if line.User == "user1" {
			line.User = hostile
		}
		Must(u.t, json.NewEncoder(&lines).Encode(line))
	}
	WriteFile(u.t, u.path("site.jsonl"), lines.String())
}

func TestFleetCountsALogAndTheFilesOnce(t *testing.T) {
	u := newUser(t)
	writeSiteLines(u, 1000)
	alone := u.gpuwrap("fleet --csv site.jsonl").Exits(0).Out.String()
	Contains(t, alone, "\nuser,user0,")
	const asALog = `sed 's/^/Mar 14 09:01:03 n1 gpuwrap[812]: /; a Mar 14 09:01:04 n1 sshd[9]: Accepted' site.jsonl | tac | gzip`
	Equal(t, "the log gives the same", u.shell(asALog+" | gpuwrap fleet --csv -").Exits(0).Out.String() == alone, true)
	Equal(t, "both give the same", u.shell("gpuwrap fleet --csv site.jsonl <("+asALog+")").Exits(0).Out.String() == alone, true)
	u.leavesNothing()
}

func TestFleetSaysWhoMayReadTheRecords(t *testing.T) {
	u := newUser(t)
	Must(t, os.Chmod(WriteFile(t, u.path("records/n1/2026-03-14.jsonl"), ""), 0))
	// In a user namespace with no mapping, not even root may pass over a file's mode.
	refusal := u.shell("unshare --user gpuwrap fleet records").Exits(1).Err.String()
	Contains(t, refusal, "cannot read records/n1/2026-03-14.jsonl: permission denied", "for root")
}

// With GPUWRAP_TEST_FLEET_PICTURE set, this test takes a picture of the page.
func TestTheFleetsPageWorksOffline(t *testing.T) {
	u := newUser(t)
	writeSiteLines(u, 5000)
	printed := u.gpuwrap("fleet site.jsonl --html fleet.html").Exits(0).Out.String()
	Equal(t, "control characters in the text", strings.Contains(printed, "\x1b"), false)
	b := OpenBrowser(t, "file://"+u.path("fleet.html"))
	Contains(t, printed, b.Eval("document.querySelector('h1').textContent"))
	Equal(t, "tables", b.Eval("[...document.querySelectorAll('table')].map(table => table.id).join()"),
		"user,account,partition,model,job,faulty-gpu,faulty-node")
	const drawnCharts = "[...document.querySelectorAll('svg')].filter(svg => [...svg.querySelectorAll('rect')].some(r => r.getBBox().height > 100)).length"
	Equal(t, "charts with bars", b.Eval(drawnCharts), "3")
	Equal(t, "the first user's bar is drawn", b.Eval("document.querySelector('#user i.idle').offsetWidth > 50"), "true")
	Equal(t, "it scrolls sideways", b.Eval("document.documentElement.scrollWidth > innerWidth"), "false")
	Equal(t, "scripts", b.Eval("document.scripts.length"), "1")
	Contains(t, b.Eval("document.getElementById('user').textContent"), "<script>document.title='run'</script>")
	if path := os.Getenv("GPUWRAP_TEST_FLEET_PICTURE"); path != "" {
		b.Screenshot(path)
	}
	const sortByUsed = `{
		const table = document.getElementById('job')
		const heading = [...table.tHead.rows[0].cells].find(cell => cell.textContent == 'USED')
		heading.click()
		const used = [...table.tBodies[0].rows].map(row => +row.cells[heading.cellIndex].dataset.v)
		used.length == 1000 && String(used) == used.toSorted((a, b) => b - a)
	}`
	Equal(t, "jobs are sorted by their used time", b.Eval(sortByUsed), "true")
	Equal(t, "requests", len(b.Requests), 1)
	Equal(t, "complaints", fmt.Sprint(b.Complaints), "[]")
}
