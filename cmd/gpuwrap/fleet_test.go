package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// fleetLine is an hour on two GPUs, in the middle of a month.
func fleetLine(job int, month string) string {
	return fmt.Sprintf(`{"format":1,"event":"job-end","job":"%d","user":"user1","node":"n1","gpu_count":2,`+
		`"start":"%[2]s-15T10:00:00Z","end":"%[2]s-15T11:00:00Z","seconds":3600,"ended_by":"epilog"}`+"\n", job, month)
}

// fleetJSON has the keys that scripts rely on.
type fleetJSON struct {
	Schema int
	Users  []struct {
		User    string
		Seconds float64 `json:"gpu_seconds"`
	}
	Jobs []map[string]any
}

func (h *home) fleet(args ...string) (r fleetJSON) {
	h.t.Helper()
	Must(h.t, json.Unmarshal([]byte(h.run(append([]string{"fleet", "--json"}, args...)...).exits(0).stdout), &r))
	return r
}

func TestFleetReadsTheSitesRecords(t *testing.T) {
	h := newHome(t)
	WriteFile(t, siteFile, "record_dir = '"+h.path("local")+"'")
	Contains(t, h.run("fleet").exits(exitFailed).stderr, h.path("local")+" does not exist", "journalctl -t gpuwrap _UID=0")

	WriteFile(t, h.path("local/n1/2026-03-15.jsonl"), fleetLine(1, "2026-03"))
	r := h.fleet()
	Equal(t, "the schema", r.Schema, 1)
	Equal(t, "users", fmt.Sprint(r.Users), "[{user1 7200}]")
	for key, want := range map[string]any{"job": "1", "user": "user1", "gpu_seconds": 7200.0, "gpu_utilization": nil, "cpu_efficiency": nil} {
		got, hasKey := r.Jobs[0][key]
		Equal(t, key+" is there", hasKey, true)
		Equal(t, key, got, want)
	}

	WriteFile(t, siteFile, "record_dir = '"+h.path("local")+"'\nshared_record_dir = '"+h.path("shared")+"'")
	WriteFile(t, h.path("shared/n2/2026-03-15.jsonl"), fleetLine(2, "2026-03"))
	Equal(t, "the job in the shared directory", h.fleet().Jobs[0]["job"], "2")
}

func TestFleetsFlagsChooseWhatIsShown(t *testing.T) {
	h := newHome(t)
	var lines strings.Builder
	for job := range 1200 {
		lines.WriteString(fleetLine(job, fmt.Sprintf("2025-%02d", 1+job%12)))
	}
	WriteFile(t, h.path("log"), lines.String())
	for args, jobs := range map[string]int{
		"log": 1000, "log --top 3": 3, "log --top all": 1200, "log --period 2025-02": 100,
		"log --since 2025-02 --until 2025-04": 200, "log --user user2": 0,
	} {
		Equal(t, "jobs of "+args, len(h.fleet(strings.Fields(args)...).Jobs), jobs)
	}
	Contains(t, h.run("fleet", "log").exits(0).stdout, "1,200 jobs held 2,400 GPU-hours", "and 1,190 more")
	Contains(t, h.run("fleet", "log", "--csv", "--by", "users").exits(0).stdout, "user,jobs,gpu_seconds,", "\nuser1,1200,8640000,")
	Contains(t, h.run("fleet", "log", "--user", "user2").exits(0).stdout, "No GPU job was found", "1,200 not asked for")
}

func TestFleetTellsOfDamageBesideItsJSON(t *testing.T) {
	h := newHome(t)
	WriteFile(t, h.path("day.jsonl"), "junk\n"+fleetLine(1, "2026-03"))
	result := h.run("fleet", "--json", "day.jsonl").exits(0)
	Contains(t, result.stderr, "1 damaged line", "day.jsonl:1: it is not a job's record")
	Contains(t, result.stdout, `"damaged": 1`, `"job": "1"`)
	Contains(t, h.run("fleet", "--csv", WriteFile(t, h.path("empty"), "")).exits(0).stderr, "no GPU job was found")
}

func TestFleetsPageReplacesAPageButNoRecords(t *testing.T) {
	h := newHome(t)
	WriteFile(t, h.path("a.jsonl"), fleetLine(1, "2026-03"))
	WriteFile(t, h.path("b.jsonl"), fleetLine(2, "2026-03"))
	Contains(t, h.run("fleet", "--html", "a.jsonl", "b.jsonl").exits(exitFailed).stderr, "is not overwritten")
	Equal(t, "the records", Content(t, h.path("a.jsonl")), fleetLine(1, "2026-03"))
	h.run("fleet", "--html", "page.html", "a.jsonl").exits(0)
	h.run("fleet", "--html", "page.html", "a.jsonl", "b.jsonl").exits(0)
	Contains(t, Content(t, h.path("page.html")), "2 jobs held")
}

func TestFleetRefusesAWrongCommandLine(t *testing.T) {
	h := newHome(t)
	for args, want := range map[string]string{
		"--since soon":                    "--since:",
		"--period 30d":                    "--period:",
		"--since 2026-03 --until 2026-03": "use --period",
		"--period 2026 --since 2026-03":   "choose one",
		"--json --csv":                    "choose one",
		"--json --by user":                "--json has every table",
		"--by colour":                     "not one of user, account",
		"--html=":                         "--html needs a value",
		"--user=":                         "--user needs a value",
		"--top 0":                         "--top:",
	} {
		Contains(t, h.run(strings.Fields("fleet "+args)...).exits(exitRefused).stderr, want)
	}
	Contains(t, h.run("fleet", "nowhere").exits(exitFailed).stderr, "cannot read nowhere: no such file")
}
