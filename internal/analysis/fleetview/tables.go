package fleetview

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const nameWidth = 48

// table is what the text and the page both show of a topic.
type table struct {
	Topic Topic
	Title string
	// Headings are as text.NewTable takes them.
	Headings []string
	Rows     []row
	Remarks  []string
}

type row struct {
	Cells []cell
	// Figures is nil in a table of faults.
	Figures *fleet.Figures
}

type cell struct {
	Text string
	// SortBy is a number's value, and is -1 if that is unknown.
	SortBy float64
}

func nameCell(name string) cell { return cell{Text: text.Clip(cmp.Or(name, "(unknown)"), nameWidth)} }

func countCell[N int | int64](count N) cell {
	return cell{Text: units.Count(int64(count)), SortBy: float64(count)}
}

func figureCell(figure *float64, words func(float64) string) cell {
	if figure == nil {
		return cell{Text: unknown, SortBy: -1}
	}
	return cell{Text: words(*figure), SortBy: *figure}
}

// cellUnlessZero is for a column that is dropped if no row has anything in it.
func cellUnlessZero(figure float64, words func(float64) string) cell {
	if figure == 0 {
		return cell{}
	}
	return figureCell(&figure, words)
}

var figureHeadings = []string{">HELD", ">USED", ">IDLE", ">UNKNOWN", ">LOAD", ">CPU", ">kWh", "NOTE"}

// figureRow adds the cells of figureHeadings to the first ones.
func figureRow(f *fleet.Figures, remarks []string, cells ...cell) row {
	energy := figureCell(f.Energy, func(joules float64) string { return number(joules / joulesPerKWh) })
	if f.Energy != nil && f.Metered < f.Held {
		energy.Text += "+"
	}
	cells = append(cells, figureCell(&f.Held, hours), figureCell(f.Used, hours), figureCell(f.Idle, hours), figureCell(&f.Unknown, hours),
		figureCell(f.Utilization, percent), figureCell(f.CPUEfficiency, percent), energy,
		cell{Text: strings.Join(append(remarks, labels(*f)...), ", ")})
	return row{Cells: cells, Figures: f}
}

// newTable has at most limit rows, and says how many more there are.
func newTable[T any](topic Topic, title string, headings []string, items []T, limit int, newRow func(*T) row) table {
	t := table{Topic: topic, Title: title, Headings: headings}
	for i := range min(len(items), limit) {
		t.Rows = append(t.Rows, newRow(&items[i]))
	}
	if more := len(items) - len(t.Rows); more > 0 {
		t.Remarks = []string{"and " + units.Count(int64(more)) + " more; --json and --csv list all"}
	}
	return t
}

func shareTable[T any](topic Topic, title string, items []T, limit int, parts func(*T) (string, *fleet.Share)) table {
	headings := append([]string{strings.ToUpper(string(topic)), ">JOBS"}, figureHeadings...)
	return newTable(topic, title, headings, items, limit, func(item *T) row {
		name, share := parts(item)
		return figureRow(&share.Figures, nil, nameCell(name), countCell(share.Jobs))
	})
}

// tablesOf returns a table for each topic, which may have no rows.
func tablesOf(r *fleet.Report, limit int) []table {
	return []table{
		shareTable(Users, "By user", r.Users, limit, func(u *fleet.User) (string, *fleet.Share) { return u.Name, &u.Share }),
		shareTable(Accounts, "By account", r.Accounts, limit, func(a *fleet.Account) (string, *fleet.Share) { return a.Name, &a.Share }),
		shareTable(Partitions, "By partition", r.Partitions, limit, func(p *fleet.Partition) (string, *fleet.Share) { return p.Name, &p.Share }),
		shareTable(Models, "By GPU model", r.Models, limit, func(m *fleet.Model) (string, *fleet.Share) { return m.Name, &m.Share }),
		newTable(Days, "By day", append([]string{"DAY"}, figureHeadings...), r.Days, limit, func(d *fleet.Day) row {
			return figureRow(&d.Figures, nil, cell{Text: d.Date})
		}),
		jobTable(r, limit),
		faultyGPUTable(r, limit),
		faultyNodeTable(r, limit),
	}
}

// clusterCells returns a way to show an item's cluster, which shows nothing unless there are several.
func clusterCells[T any](items []T, clusterOf func(*T) string) func(*T) cell {
	seen := map[string]bool{"": true}
	for i := range items {
		seen[clusterOf(&items[i])] = true
	}
	return func(item *T) cell {
		if len(seen) <= 2 {
			return cell{}
		}
		return nameCell(clusterOf(item))
	}
}

func jobTable(r *fleet.Report, limit int) table {
	headings := append([]string{"CLUSTER", "JOB", "USER", "ENDED", ">GPUS"}, figureHeadings...)
	cluster := clusterCells(r.Jobs, func(j *fleet.Job) string { return j.Cluster })
	title := "Jobs with the most idle time"
	if r.Total.Idle == nil {
		title = "Jobs that held the most"
	}
	t := newTable(Jobs, title, headings, r.Jobs, limit, func(j *fleet.Job) row {
		var remarks []string
		if j.Nodes > 1 {
			remarks = append(remarks, units.Plural(j.Nodes, "node"))
		}
		if j.Attempts > 1 {
			remarks = append(remarks, units.Plural(j.Attempts, "attempt"))
		}
		if j.PartlyMeasured {
			remarks = append(remarks, "partly measured")
		}
		return figureRow(&j.Figures, remarks, cluster(j), nameCell(j.Job), nameCell(j.User), cell{Text: j.End.Format(time.DateOnly)}, countCell(j.GPUs))
	})
	t.Remarks = nil
	if more := r.Total.Jobs - int64(len(t.Rows)); more > 0 {
		t.Remarks = []string{"and " + units.Count(more) + " more; --top sets how many are listed"}
	}
	return t
}

var faultHeadings = []string{">JOBS", ">XID ERRORS", "XIDS", ">ECC", ">LOST", ">THERMAL", ">HARDWARE", "LAST"}

// faultRow adds the cells of faultHeadings to the first ones.
func faultRow(f fleet.Faults, first ...cell) row {
	count := func(n int64) cell { return cellUnlessZero(float64(n), func(float64) string { return units.Count(n) }) }
	var xids []string
	for _, xid := range f.Xids {
		xids = append(xids, strconv.Itoa(xid))
	}
	return row{Cells: append(first, countCell(f.Jobs), count(f.XidErrors), cell{Text: text.Clip(strings.Join(xids, ","), nameWidth)},
		count(f.ECCUncorrected), count(f.Lost), cellUnlessZero(f.ThermalThrottle, lengthOf), cellUnlessZero(f.HardwareThrottle, lengthOf),
		cell{Text: f.Last.Format(time.DateOnly)})}
}

func faultyGPUTable(r *fleet.Report, limit int) table {
	repeated := slices.DeleteFunc(slices.Clone(r.FaultyGPUs), func(g fleet.FaultyGPU) bool { return !g.Repeated })
	cluster := clusterCells(repeated, func(g *fleet.FaultyGPU) string { return g.Cluster })
	headings := append([]string{"CLUSTER", "NODE", "GPU"}, faultHeadings...)
	t := newTable(FaultyGPUs, "GPUs with repeated errors or throttling", headings, repeated, limit, func(g *fleet.FaultyGPU) row {
		return faultRow(g.Faults, cluster(g), nameCell(g.Node), nameCell(g.GPU))
	})
	t.Remarks = append(t.Remarks, faultRemarks(r.Total, "GPU", len(r.FaultyGPUs), len(repeated))...)
	return t
}

func faultyNodeTable(r *fleet.Report, limit int) table {
	repeated := slices.DeleteFunc(slices.Clone(r.FaultyNodes), func(n fleet.FaultyNode) bool { return !n.Repeated })
	cluster := clusterCells(repeated, func(n *fleet.FaultyNode) string { return n.Cluster })
	headings := append([]string{"CLUSTER", "NODE", ">GPUS"}, faultHeadings...)
	t := newTable(FaultyNodes, "Nodes with repeated errors or throttling", headings, repeated, limit, func(n *fleet.FaultyNode) row {
		return faultRow(n.Faults, cluster(n), nameCell(n.Node), countCell(n.GPUs))
	})
	t.Remarks = append(t.Remarks, faultRemarks(r.Total, "node", len(r.FaultyNodes), len(repeated))...)
	return t
}

// faultRemarks says what a table of faults leaves out, or why it is empty.
func faultRemarks(total fleet.Share, noun string, faulty, repeated int) []string {
	const worthSaying = 0.01
	switch {
	case faulty > repeated:
		return []string{units.Plural(faulty-repeated, noun) + " had a fault only once, and --json and --csv list those too"}
	case faulty > 0 || total.Jobs == 0:
		return nil
	case total.Unwatched >= total.Held:
		return []string{"unknown, as no GPU was watched for every kind of fault"}
	case total.Unwatched >= worthSaying*total.Held:
		return []string{"none was seen, but " + percent(total.Unwatched/total.Held) + " of the time was not fully watched"}
	}
	return []string{"none was seen"}
}
