package fleetview

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var measured = fleet.Figures{
	Held: 36000, Used: new(9000.0), Idle: new(18000.0), Unknown: 9000, Shared: 9000, Utilization: new(1.0 / 3), Energy: new(7.2e6), Metered: 27000,
}

// reportWith gives one name to everything.
func reportWith(name string, figures fleet.Figures) *fleet.Report {
	share := fleet.Share{Jobs: 1, Figures: figures}
	faults := fleet.Faults{Repeated: true, Jobs: 2, XidErrors: 3, Xids: []int{48, 79}}
	return &fleet.Report{
		Only:        fleet.Filter{User: name},
		Lines:       fleet.Lines{Counted: 1, Damaged: 3, Examples: []records.Damage{{Path: name, Line: 2, Reason: name}}},
		Total:       share,
		Users:       []fleet.User{{Name: name, Share: share}},
		Accounts:    []fleet.Account{{Name: name, Share: share}},
		Partitions:  []fleet.Partition{{Name: name, Share: share}},
		Models:      []fleet.Model{{Name: name, Share: share}},
		Days:        []fleet.Day{{Date: "2026-03-14", Figures: figures}},
		Jobs:        []fleet.Job{{Job: name, Cluster: name, User: name, Account: name, Models: []string{name}, GPUs: 2, Nodes: 2, Figures: figures}},
		FaultyGPUs:  []fleet.FaultyGPU{{Node: name, GPU: name, Model: name, Faults: faults}, {Node: "once", GPU: "once"}},
		FaultyNodes: []fleet.FaultyNode{{Node: name, Faults: faults}},
	}
}

func textOf(t *testing.T, r *fleet.Report, only Topic) string {
	var out strings.Builder
	Must(t, Text(&out, r, TextOptions{Only: only, Rows: 10}))
	return out.String()
}

// wordsOf leaves out the alignment.
func wordsOf(text string) string { return strings.Join(strings.Fields(text), " ") }

func csvOf(t *testing.T, r *fleet.Report, only Topic) (rows []map[string]string) {
	var out strings.Builder
	Must(t, CSV(&out, r, only))
	cells, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	Must(t, err)
	for _, values := range cells[1:] {
		row := map[string]string{}
		for i, heading := range cells[0] {
			row[heading] = values[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestTheTextHasEachTableAndItsCaveats(t *testing.T) {
	Contains(t, wordsOf(textOf(t, reportWith("x", measured), "")),
		"1 job held 10.0 GPU-hours: 25% used, 50% idle, 25% unknown",
		"Energy 2.0 kWh, for the 75% of the time",
		"By user USER JOBS HELD USED IDLE UNKNOWN LOAD CPU kWh NOTE x 1 10.0 2.5 5.0 2.5 33% unknown 2.0+ 25% shared",
		"By account", "By partition", "By GPU model", "2 nodes, 25% shared",
		"x x 2 3 48,79", "1 GPU had a fault only once",
		"left out 3 damaged lines: x:2: x and 2 more")
	byDay := textOf(t, reportWith("x", measured), Days)
	Contains(t, wordsOf(byDay), "2026-03-14 10.0")
	Equal(t, "another table is shown too", strings.Contains(byDay, "By user"), false)
}

func TestUnknownIsNeverShownAsZero(t *testing.T) {
	r := reportWith("", fleet.Figures{Held: 20, Unknown: 20, Unwatched: 20})
	r.FaultyGPUs = nil
	shown := wordsOf(textOf(t, r, ""))
	Contains(t, shown, "their use is unknown", "(unknown) 1 0.0056 unknown unknown 0.0056 unknown unknown unknown", "were not watched")
	Equal(t, "it claims that there were no faults", strings.Contains(shown, "none was seen"), false)
	user := csvOf(t, r, Users)[0]
	Equal(t, "held", user["gpu_seconds"], "20")
	Equal(t, "used", user["used_gpu_seconds"], "")
	Equal(t, "charts, with none of load or energy", len(chartsOf(r.Days)), 1)
}

func TestOneCSVHoldsAllTables(t *testing.T) {
	var tables []string
	rows := csvOf(t, reportWith("x", measured), "")
	for _, row := range rows {
		tables = append(tables, row["table"])
	}
	Equal(t, "tables", strings.Join(tables, " "), "total user account partition model day job faulty-gpu faulty-gpu faulty-node")
	Equal(t, "the account's name", rows[2]["account"], "x")
	Equal(t, "the account's user", rows[2]["user"], "")
	Equal(t, "the job's idle time", rows[6]["idle_gpu_seconds"], "18000")
	Equal(t, "the GPU's Xids", rows[7]["xids"], "48 79")
}

func TestASpreadsheetFindsNoFormula(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1":      "'=1+1",
		"+1":        "'+1",
		"-1":        "'-1",
		"@SUM(A1)":  "'@SUM(A1)",
		"  =1":      "'  =1",
		"\t=1":      `\t=1`,
		"\r=1":      `\r=1`,
		"a\n=1":     `a\n=1`,
		"a;=1":      "a;'=1",
		`a",=1`:     `a",=1`,
		"gpu-large": "gpu-large",
	} {
		job := csvOf(t, reportWith(name, measured), Jobs)[0]
		for _, column := range []string{"job", "cluster", "user", "account", "models"} {
			Equal(t, column, job[column], want)
		}
	}
}

func TestNamesStayTextInEachForm(t *testing.T) {
	r := reportWith("<b>\x1b[2J\u202e\u009b", measured)
	var page, sheet strings.Builder
	Must(t, HTML(&page, r, 10))
	Must(t, CSV(&sheet, r, ""))
	for form, shown := range map[string]string{"text": textOf(t, r, ""), "page": page.String(), "CSV": sheet.String()} {
		Equal(t, form+" has control characters", strings.ContainsAny(shown, "\x1b\u202e\u009b"), false)
		Contains(t, shown, `\x1b[2J`)
	}
	Equal(t, "the page has the markup", strings.Contains(page.String(), "<b>"), false)
}

func TestALongPeriodHasABarForSeveralDays(t *testing.T) {
	var days []fleet.Day
	for i := range 1000 {
		days = append(days, fleet.Day{Date: time.Date(2024, 1, 1+i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), Figures: measured})
	}
	held := chartsOf(days)[0]
	Equal(t, "the title", held.Title, "GPU-hours in each 3 days")
	Equal(t, "bars", len(held.Bars), 334)
	Equal(t, "the first", held.Bars[0].Hover, "2024-01-01: used 7.5, idle 15.0, unknown 7.5")
	Equal(t, "the top of its stack", held.Bars[0].Layers[2].Y, 0)
}

func TestAnEmptyTableOfFaultsSaysWhy(t *testing.T) {
	for _, topic := range []Topic{FaultyGPUs, FaultyNodes} {
		r := &fleet.Report{Total: fleet.Share{Jobs: 1, Figures: measured}}
		Contains(t, textOf(t, r, topic), "none was seen\n")
		r.Total.Unwatched = r.Total.Held / 2
		Contains(t, textOf(t, r, topic), "none was seen, but 50% of the time")
		r.Total.Unwatched = r.Total.Held
		Contains(t, textOf(t, r, topic), "unknown, as no GPU was watched")
		r.Total.Unwatched = 0
		r.FaultyGPUs = []fleet.FaultyGPU{{}}
		r.FaultyNodes = []fleet.FaultyNode{{}}
		Contains(t, textOf(t, r, topic), "had a fault only once")
		Equal(t, "it claims that there were no faults", strings.Contains(textOf(t, r, topic), "none was seen"), false)
	}
}

func TestWhatTheFiguresLackIsSaid(t *testing.T) {
	r := reportWith("x", measured)
	r.Jobs[0].PartlyMeasured = true
	r.Lines.Unnamed = 2
	Contains(t, textOf(t, r, Jobs), "partly measured", "The filter left out 2 lines")
	Contains(t, strings.Join(Warnings(r), "\n"), "The filter left out 2 lines")
}
