package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

const hour = 3600.0

var noon = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)

type change func(*records.Line)

// line is an hour from noon on one node, with one GPU at a quarter of its load, until it is changed.
func line(job string, changes ...change) records.Line {
	l := records.Line{
		Format: 1, Event: records.JobEnd, Job: job, User: "user1", Node: "n1", Cluster: "c", Account: "lab", Partition: "gpu",
		Start: noon, End: noon.Add(time.Hour), Seconds: hour, Energy: new(1000.0), EndedBy: records.ByEpilog,
		CPUs: new(4), CPUSeconds: new(2 * hour), CPUMeasuredSeconds: hour, MemoryLimit: new(int64(100)), PeakMemory: new(int64(10)),
	}
	withGPUs(1)(&l)
	for _, apply := range changes {
		apply(&l)
	}
	return l
}

func withGPUs(count int) change {
	return func(l *records.Line) {
		l.GPUCount = count
		l.GPUs = nil
		l.GPUUsage = nil
		for minor := range count {
			l.GPUs = append(l.GPUs, fmt.Sprint("GPU-", minor))
			l.GPUUsage = append(l.GPUUsage, records.GPUUse{
				Model: "H100", Minor: &minor, MeasuredSeconds: hour, MeanLoad: new(25.0), IdleSeconds: new(600.0),
				PeakMemory: new(int64(40)), TotalMemory: new(int64(80)),
			})
		}
	}
}

func onNode(node string) change { return func(l *records.Line) { l.Node = node } }

func ofAttempt(attempt int) change { return func(l *records.Line) { l.Attempt = attempt } }

func later(by time.Duration) change {
	return func(l *records.Line) {
		l.Start = l.Start.Add(by)
		l.End = l.End.Add(by)
	}
}

func onEachGPU(apply func(*records.GPUUse)) change {
	return func(l *records.Line) {
		for i := range l.GPUUsage {
			apply(&l.GPUUsage[i])
		}
	}
}

func asShards(l *records.Line) {
	l.Shared = true
	l.GPUUsage[0].Shared = true
}

func asSlice(l *records.Line) {
	l.Shared = true
	l.GPUs[0] = "MIG-" + l.Job
	l.GPUUsage[0].MIG = "1g.10gb"
}

func asReleased(l *records.Line) {
	*l = records.Line{
		Format: 1, Event: l.Event, Job: l.Job, User: l.User, Node: l.Node, GPUCount: l.GPUCount, GPUs: l.GPUs,
		Start: l.Start, End: l.End, Seconds: l.Seconds, Energy: l.Energy, Shared: l.Shared, EndedBy: l.EndedBy,
	}
}

func asJSON(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func buildWith(t *testing.T, options Options, lines ...records.Line) *Report {
	t.Helper()
	var content strings.Builder
	for _, l := range lines {
		content.WriteString(asJSON(l) + "\n")
	}
	r, err := Build(t.Context(), []string{WriteFile(t, t.TempDir()+"/lines.jsonl", content.String())}, options)
	Must(t, err)
	Equal(t, "damage", fmt.Sprint(r.Lines.Examples), "[]")
	return r
}

func build(t *testing.T, lines ...records.Line) *Report {
	t.Helper()
	return buildWith(t, Options{TopJobs: 100, Zone: time.UTC}, lines...)
}

// has checks some members of a value's JSON.
func has(t *testing.T, value any, want map[string]any) {
	t.Helper()
	var members map[string]json.RawMessage
	Must(t, json.Unmarshal([]byte(asJSON(value)), &members))
	for key, figure := range want {
		Equal(t, key, string(members[key]), asJSON(figure))
	}
}

func TestHeldTimeIsUsedIdleOrUnknown(t *testing.T) {
	r := build(t, line("1", withGPUs(3), func(l *records.Line) {
		l.GPUUsage[1].MeasuredSeconds = hour / 2
		l.GPUUsage[1].MeanLoad = new(100.0)
		l.GPUUsage[1].IdleSeconds = new(0.0)
		l.GPUUsage[2] = records.GPUUse{Model: "L4"}
	}))
	has(t, r.Jobs[0], map[string]any{
		"gpu_seconds": 3 * hour, "used_gpu_seconds": 0.75 * hour, "idle_gpu_seconds": 0.75 * hour, "unknown_gpu_seconds": 1.5 * hour,
		"standstill_gpu_seconds": 600, "gpu_utilization": 0.5, "cpu_efficiency": 0.5, "energy_joules": 1000, "unwatched_gpu_seconds": 1.5 * hour,
		"memory_efficiency": 0.1, "gpu_memory_efficiency": 0.5, "models": []string{"H100", "L4"},
	})
	has(t, r.Models[0], map[string]any{"model": "H100", "jobs": 1, "gpu_seconds": 2 * hour, "energy_joules": 667})
	has(t, r.Models[1], map[string]any{"model": "L4", "jobs": 1, "gpu_seconds": hour, "gpu_utilization": nil})
}

func TestTheUseOfAReleasedLineIsUnknown(t *testing.T) {
	r := build(t, line("1", withGPUs(2), asReleased))
	has(t, r.Jobs[0], map[string]any{
		"gpu_seconds": 2 * hour, "unknown_gpu_seconds": 2 * hour, "used_gpu_seconds": nil, "idle_gpu_seconds": nil,
		"gpu_utilization": nil, "cpu_efficiency": nil, "memory_efficiency": nil, "energy_joules": 1000,
	})
	has(t, r.Accounts[0], map[string]any{"account": "", "jobs": 1})
}

func TestSharedCardsAreLabelledAndNobodyIsBlamedForThem(t *testing.T) {
	r := build(t, line("1", asSlice), line("2", asShards), line("3", asShards, asReleased))
	has(t, r.Jobs[0], map[string]any{"job": "1", "mig_gpu_seconds": hour, "gpu_utilization": 0.25, "models": []string{"H100 MIG 1g.10gb"}})
	for _, job := range r.Jobs[1:] {
		has(t, job, map[string]any{"shared_gpu_seconds": hour, "gpu_utilization": nil, "idle_gpu_seconds": nil, "gpu_memory_efficiency": nil})
	}
	has(t, r.Total, map[string]any{"gpu_seconds": 3 * hour, "energy_joules": nil, "shared_energy_joules": 3000})
}

func TestAMissedEpilogIsLabelled(t *testing.T) {
	r := build(t, line("1"), line("2", func(l *records.Line) {
		l.EndedBy = "reboot"
		l.Energy = nil
	}))
	has(t, r.Total, map[string]any{"uncertain_end_gpu_seconds": hour, "energy_joules": 1000, "metered_gpu_seconds": hour})
}

func TestAJobsNodesAndAttemptsAreMerged(t *testing.T) {
	r := build(t,
		line("1", withGPUs(2)), line("1", onNode("n2"), later(time.Second), asReleased),
		line("1", ofAttempt(1), later(2*time.Hour)),
	)
	Equal(t, "jobs", len(r.Jobs), 1)
	has(t, r.Jobs[0], map[string]any{"gpu_seconds": 4 * hour, "nodes": 2, "gpus": 3, "attempts": 2, "start": noon, "end": noon.Add(3 * time.Hour)})
	has(t, r.Accounts[0], map[string]any{"account": "lab", "jobs": 1, "gpu_seconds": 4 * hour})
}

func TestAnIDThatIsUsedAgainIsAnotherJob(t *testing.T) {
	const months = 100 * 24 * time.Hour
	for name, c := range map[string]struct {
		second records.Line
		jobs   int64
	}{
		"on another cluster":          {line("1", func(l *records.Line) { l.Cluster = "d" }), 2},
		"by another user":             {line("1", later(time.Hour), func(l *records.Line) { l.User = "user2" }), 2},
		"much later":                  {line("1", later(months)), 2},
		"much later, after a requeue": {line("1", later(months), ofAttempt(1)), 1},
		"soon, in a released line":    {line("1", later(48*time.Hour), asReleased), 1},
	} {
		r := build(t, line("1"), c.second)
		Equal(t, name+": jobs", r.Total.Jobs, c.jobs)
		Equal(t, name+": GPU-seconds", r.Total.Held, 2*hour)
	}
}

func TestOfARepeatedLineTheFullerCopyCounts(t *testing.T) {
	full := line("1", withGPUs(20))
	logged := full
	logged.GPUs = full.GPUs[:16]
	logged.GPUUsage = full.GPUUsage[:16]
	has(t, build(t, logged).Total, map[string]any{"gpu_seconds": 20 * hour, "unknown_gpu_seconds": 4 * hour})
	for _, lines := range [][]records.Line{{logged, full, full}, {full, full, logged}} {
		r := build(t, lines...)
		has(t, r.Total, map[string]any{"gpu_seconds": 20 * hour, "unknown_gpu_seconds": 0})
		has(t, r.Lines, map[string]any{"counted": 1, "repeated": 2, "excluded": 0})
	}
}

func TestEndlessCopiesOfALineTakeNoRoom(t *testing.T) {
	var b bucket
	payload := (&holding{job: "1"}).encode(nil)
	for range 2*manyHoldings + 2 {
		b.add(payload)
	}
	Equal(t, "entries", len(b.entries), 2)
	Equal(t, "copies", b.copies, 2*manyHoldings)
}

func TestAJobOnTheEdgeOfThePeriodCountsInProportion(t *testing.T) {
	period := Period{Since: noon.Add(45 * time.Minute), Until: noon.Add(150 * time.Minute)}
	r := buildWith(t, Options{Period: period, TopJobs: 9, Zone: time.UTC},
		line("ends at the start", later(-15*time.Minute)), line("a quarter"), line("whole", later(time.Hour)),
		line("half", later(2*time.Hour)), line("starts at the end", later(150*time.Minute)))
	has(t, r.Lines, map[string]any{"counted": 3, "excluded": 2})
	has(t, r.Total, map[string]any{"gpu_seconds": 1.75 * hour, "energy_joules": 1750, "gpu_utilization": 0.25})
	has(t, r.Jobs[2], map[string]any{"job": "a quarter", "gpu_seconds": hour / 4, "start": noon})
}

func TestDaysAreThoseOfTheZone(t *testing.T) {
	r := buildWith(t, Options{Zone: time.FixedZone("", 11*3600+45*60)}, line("1"))
	Equal(t, "days", len(r.Days), 2)
	has(t, r.Days[0], map[string]any{"day": "2026-03-14", "gpu_seconds": hour / 4})
	has(t, r.Days[1], map[string]any{"day": "2026-03-15", "gpu_seconds": 3 * hour / 4})
}

func TestAFilterKeepsOnlyItsLines(t *testing.T) {
	other := line("2", func(l *records.Line) {
		l.Cluster = "x"
		l.User = "x"
		l.Account = "x"
		l.Partition = "x"
	})
	for _, only := range []Filter{{Cluster: "x"}, {User: "x"}, {Account: "x"}, {Partition: "x"}} {
		r := buildWith(t, Options{Only: only, TopJobs: 9, Zone: time.UTC}, line("1"), other)
		Equal(t, "jobs with "+asJSON(only), len(r.Jobs), 1)
		Equal(t, "the job with "+asJSON(only), r.Jobs[0].Job, "2")
	}
}

func TestFaultsAreSummedByGPUAndNode(t *testing.T) {
	xid := onEachGPU(func(u *records.GPUUse) { u.Faults = &records.Faults{XidErrors: 1, Xids: []int{79}} })
	hot := onEachGPU(func(u *records.GPUUse) { u.Faults = &records.Faults{ThermalThrottleSeconds: 60} })
	capped := onEachGPU(func(u *records.GPUUse) { u.Faults = &records.Faults{PowerThrottleSeconds: 60} })
	r := build(t, line("1", xid), line("1", xid), line("2", withGPUs(2), hot, later(time.Hour)), line("3", onNode("n2"), capped))
	Equal(t, "GPUs", len(r.FaultyGPUs), 2)
	has(t, r.FaultyGPUs[0], map[string]any{"gpu": "GPU-0", "repeated": true, "jobs": 2, "xid_errors": 1, "xids": []int{79}, "thermal_throttle_seconds": 60})
	has(t, r.FaultyGPUs[1], map[string]any{"gpu": "GPU-1", "repeated": false, "jobs": 1, "last": noon.Add(2 * time.Hour)})
	Equal(t, "nodes", len(r.FaultyNodes), 1)
	has(t, r.FaultyNodes[0], map[string]any{"node": "n1", "gpus": 2, "jobs": 2, "thermal_throttle_seconds": 120})
	has(t, r.Total, map[string]any{"power_capped_gpu_seconds": 60})
}

func TestAFaultThatSeveralSlicesSawCountsOnce(t *testing.T) {
	ecc := onEachGPU(func(u *records.GPUUse) { u.Faults = &records.Faults{ECCUncorrected: 1} })
	together := []records.Line{line("1", asSlice, ecc), line("2", asSlice, ecc, later(40*time.Minute))}
	r := build(t, together...)
	Equal(t, "GPUs", len(r.FaultyGPUs), 1)
	has(t, r.FaultyGPUs[0], map[string]any{"gpu": "nvidia0", "repeated": false, "ecc_uncorrected": 1})
	r = build(t, append(together, line("3", asSlice, ecc, later(80*time.Minute)))...)
	has(t, r.FaultyNodes[0], map[string]any{"repeated": true, "jobs": 2, "ecc_uncorrected": 2})
}

func TestASitesReportAddsUpWhateverTheOrder(t *testing.T) {
	lines := slices.Collect(testbed.SiteLines(Rounds(6000)))
	heldByUser := map[string]float64{}
	idleByJob := map[string]float64{}
	for _, l := range lines {
		heldByUser[l.User] += l.Seconds * float64(l.GPUCount)
		idleByJob[l.Job] += 0
		for _, use := range l.GPUUsage {
			if !use.Shared {
				idleByJob[l.Job] += use.MeasuredSeconds * (1 - *use.MeanLoad/100)
			}
		}
	}
	options := Options{TopJobs: 20, Zone: time.UTC}
	r := buildWith(t, options, lines...)
	isNear := func(a, b float64) bool { return math.Abs(a-b) < 0.1 }
	Equal(t, "jobs", r.Total.Jobs, int64(len(idleByJob)))
	Equal(t, "users", len(r.Users), len(heldByUser))
	for _, user := range r.Users {
		Equal(t, user.Name+" held what the lines say", isNear(user.Held, heldByUser[user.Name]), true)
	}
	mostIdle := slices.Sorted(maps.Values(idleByJob))
	slices.Reverse(mostIdle)
	Equal(t, "listed jobs", len(r.Jobs), 20)
	for i, job := range r.Jobs {
		Equal(t, fmt.Sprint("place ", i, " has the right idle time"), isNear(*job.Idle, mostIdle[i]), true)
	}
	var heldByDay float64
	for _, d := range r.Days {
		heldByDay += d.Held
	}
	Equal(t, "the days add up", isNear(heldByDay, r.Total.Held), true)

	lines = append(lines, lines[:100]...)
	rand.New(rand.NewPCG(3, 3)).Shuffle(len(lines), func(a, b int) { lines[a], lines[b] = lines[b], lines[a] })
	shuffled := buildWith(t, options, lines...)
	Equal(t, "repeated lines", shuffled.Lines.Repeated, 100)
	shuffled.Lines.Repeated = 0
	Equal(t, "the report is the same", asJSON(shuffled) == asJSON(r), true)
}

func TestAFilterCountsTheLinesThatLackItsName(t *testing.T) {
	lines := []records.Line{line("1"), line("2", asReleased), line("3", asReleased, func(l *records.Line) { l.User = "user2" })}
	for only, unnamed := range map[Filter]int{
		{Account: "lab"}: 2, {Cluster: "c"}: 2, {Partition: "gpu", User: "user1"}: 1, {User: "user1"}: 0,
	} {
		has(t, buildWith(t, Options{Only: only, Zone: time.UTC}, lines...).Lines, map[string]any{"excluded_unnamed": unnamed})
	}
}

func TestALineWithoutAUserIsNotRoots(t *testing.T) {
	r := build(t, line("1", func(l *records.Line) { l.User = "" }))
	has(t, r.Users[0], map[string]any{"user": "", "gpu_seconds": hour})
}

func TestAnUnconfinedJobDoesNotHideAnothersIdleCPUs(t *testing.T) {
	r := build(t, line("1", func(l *records.Line) { l.CPUSeconds = new(64 * hour) }), line("2", func(l *records.Line) { l.CPUSeconds = new(0.0) }))
	has(t, r.Total, map[string]any{"cpu_efficiency": 0.5})
}

func TestAJobSaysHowMuchOfItWasMeasured(t *testing.T) {
	measuredFor := func(measured, seconds float64) Job {
		return build(t, line("1", withGPUs(2), onEachGPU(func(u *records.GPUUse) { u.MeasuredSeconds = measured }), func(l *records.Line) {
			l.Seconds = seconds
			l.CPUSeconds = new(4 * measured)
			l.CPUMeasuredSeconds = measured
		})).Jobs[0]
	}
	has(t, measuredFor(36, 10*hour), map[string]any{
		"partly_measured": true, "cpu_coverage": 0.001, "gpu_coverage": 0.001, "unwatched_gpu_seconds": 2 * (10*hour - 36),
	})
	has(t, measuredFor(16, 20), map[string]any{"partly_measured": false, "cpu_coverage": 0.8, "cpu_efficiency": 1, "gpu_utilization": 0.25})
}

func TestAttemptsGoByTheirNumbers(t *testing.T) {
	const days = 10 * 24 * time.Hour
	for name, c := range map[string]struct {
		lines                 []records.Line
		jobs, attempts, nodes int
	}{
		"nodes that do not overlap": {[]records.Line{line("1"), line("1", onNode("n2"), later(2*time.Hour))}, 1, 1, 2},
		"the same, released":        {[]records.Line{line("1", asReleased), line("1", onNode("n2"), later(2*time.Hour), asReleased)}, 1, 2, 1},
		"one node twice":            {[]records.Line{line("1"), line("1", later(2*time.Hour))}, 1, 2, 1},
		"attempts that overlap":     {[]records.Line{line("1"), line("1", onNode("n2"), ofAttempt(1), later(time.Minute))}, 1, 2, 1},
		"a count that starts again": {[]records.Line{line("1", ofAttempt(2)), line("1", later(days))}, 2, 1, 1},
		"a released line after it":  {[]records.Line{line("1", ofAttempt(2)), line("1", later(days), asReleased)}, 1, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := build(t, c.lines...)
			Equal(t, "jobs", len(r.Jobs), c.jobs)
			has(t, r.Jobs[0], map[string]any{"attempts": c.attempts, "nodes": c.nodes, "gpus": c.nodes})
		})
	}
}

func withFaults(faults records.Faults) change {
	return onEachGPU(func(u *records.GPUUse) { u.Faults = &faults })
}

// asFoundLost is a card that was lost before the job, and so has given no sample and no UUID.
func asFoundLost(l *records.Line) {
	l.GPUs[0] = "GPU 0"
	l.GPUUsage[0] = records.GPUUse{Minor: new(0), Faults: &records.Faults{Lost: true}}
}

func TestWhatCountsAsARepeatedFault(t *testing.T) {
	type lines = []records.Line
	blip := withFaults(records.Faults{ThermalThrottleSeconds: 20})
	fall := withFaults(records.Faults{Lost: true, XidErrors: 1, Xids: []int{79}})
	ecc := withFaults(records.Faults{ECCUncorrected: 1, XidErrors: 1, Xids: []int{48}})
	next := later(2 * time.Hour)
	for name, c := range map[string]struct {
		lines      lines
		isRepeated bool
		jobs, lost int
	}{
		"long throttling":          {lines{line("1", withFaults(records.Faults{HardwareThrottleSeconds: 600}))}, true, 1, 0},
		"a blip on each card":      {lines{line("1", withGPUs(8), blip)}, false, 1, 0},
		"blips in two attempts":    {lines{line("1", blip), line("1", blip, ofAttempt(1), next)}, false, 1, 0},
		"the same on a slice":      {lines{line("1", asSlice, blip), line("1", asSlice, blip, ofAttempt(1), next)}, false, 1, 0},
		"a fall with its Xid":      {lines{line("1", fall)}, false, 1, 1},
		"an ECC error and its Xid": {lines{line("1", ecc)}, false, 1, 0},
		"two falls":                {lines{line("1", fall), line("2", fall, next)}, true, 2, 2},
		"a card that stays lost":   {lines{line("1", fall), line("2", asFoundLost, next), line("3", asFoundLost, next, next)}, true, 3, 1},
		"a fall between jobs":      {lines{line("1", asFoundLost), line("2", asFoundLost, next)}, true, 2, 1},
		"whole, and then sliced":   {lines{line("1", ecc), line("2", asSlice, ecc, next)}, true, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := build(t, c.lines...)
			want := map[string]any{"repeated": c.isRepeated, "jobs": c.jobs, "lost": c.lost}
			has(t, r.FaultyGPUs[0], want)
			has(t, r.FaultyNodes[0], want)
		})
	}
	has(t, build(t, line("1", asFoundLost)).Total, map[string]any{"unwatched_gpu_seconds": hour})
}

func TestACardDoesNotInheritTheFaultsOfTheOneItReplaced(t *testing.T) {
	xid := withFaults(records.Faults{XidErrors: 1, Xids: []int{31}})
	replaced := func(l *records.Line) { l.GPUs[0] = "GPU-new" }
	r := build(t, line("1", xid), line("2", xid, replaced, later(50*time.Hour)), line("3", asSlice, xid, later(52*time.Hour)))
	Equal(t, "GPUs", len(r.FaultyGPUs), 2)
	has(t, r.FaultyGPUs[0], map[string]any{"gpu": "GPU-new", "model": "H100", "xid_errors": 2})
	has(t, r.FaultyGPUs[1], map[string]any{"gpu": "GPU-0", "repeated": false})
}

func TestLongThrottlingIsListedBeforeBlips(t *testing.T) {
	blip := withFaults(records.Faults{ThermalThrottleSeconds: 2})
	r := build(t, line("1", blip), line("2", blip, later(time.Hour)), line("3", onNode("n3"), withFaults(records.Faults{ThermalThrottleSeconds: 3000})))
	has(t, r.FaultyGPUs[0], map[string]any{"node": "n3", "repeated": true})
	has(t, r.FaultyNodes[0], map[string]any{"node": "n3", "repeated": true})
}
