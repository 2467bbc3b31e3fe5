package records

import "strings"

// lineParser reads a Line many times faster than encoding/json, and allocates nothing for a usual one.
// It takes any order of keys and any spacing. What it takes, it reads exactly as encoding/json
// does; at anything odd it gives up, and leaves the verdict to encoding/json.
type lineParser struct {
	tokenizer
	lineOrder, useOrder, faultsOrder keyOrder
	startDay, endDay                 knownDay
	leads                            map[string]string

	// These hold the last Line and all that it points to.
	line   Line
	gpus   []string
	usage  []GPUUse
	faults []Faults
	floats []float64
	counts []int
	sizes  []int64
}

// member is a key of an object, and the way to read its value.
type member[T any] struct {
	key  string
	read func(*lineParser, *T)
}

// keyOrder remembers what came after each member last time, as the next line most likely has the same order and spacing.
// A member's place is its index plus one, and place 0 is the start of the object.
type keyOrder [32]successor

// successor is a member, and all the text that led from the value before it to its own, such as `,"job":`.
type successor struct {
	index int
	lead  string
}

var lineMembers = []member[Line]{
	{"format", func(p *lineParser, l *Line) { l.Format = int(p.integer()) }},
	{"event", func(p *lineParser, l *Line) { l.Event = p.string() }},
	{"job", func(p *lineParser, l *Line) { l.Job = p.string() }},
	{"user", func(p *lineParser, l *Line) { l.User = p.string() }},
	{"uid", func(p *lineParser, l *Line) { l.UID = int(p.integer()) }},
	{"node", func(p *lineParser, l *Line) { l.Node = p.string() }},
	{"gpu_count", func(p *lineParser, l *Line) { l.GPUCount = int(p.integer()) }},
	{"gpus", (*lineParser).readGPUs},
	{"start", func(p *lineParser, l *Line) { l.Start = p.time(&p.startDay) }},
	{"end", func(p *lineParser, l *Line) { l.End = p.time(&p.endDay) }},
	{"seconds", func(p *lineParser, l *Line) { l.Seconds = p.float() }},
	{"energy_joules", func(p *lineParser, l *Line) { l.Energy = storeIn(&p.floats, p.float()) }},
	{"shared", func(p *lineParser, l *Line) { l.Shared = p.boolean() }},
	{"ended_by", func(p *lineParser, l *Line) { l.EndedBy = p.string() }},
	{"cluster", func(p *lineParser, l *Line) { l.Cluster = p.string() }},
	{"attempt", func(p *lineParser, l *Line) { l.Attempt = int(p.integer()) }},
	{"partition", func(p *lineParser, l *Line) { l.Partition = p.string() }},
	{"account", func(p *lineParser, l *Line) { l.Account = p.string() }},
	{"cpus", func(p *lineParser, l *Line) { l.CPUs = storeIn(&p.counts, int(p.integer())) }},
	{"memory_limit_bytes", func(p *lineParser, l *Line) { l.MemoryLimit = storeIn(&p.sizes, p.integer()) }},
	{"cpu_seconds", func(p *lineParser, l *Line) { l.CPUSeconds = storeIn(&p.floats, p.float()) }},
	{"cpu_measured_seconds", func(p *lineParser, l *Line) { l.CPUMeasuredSeconds = p.float() }},
	{"peak_memory_bytes", func(p *lineParser, l *Line) { l.PeakMemory = storeIn(&p.sizes, p.integer()) }},
	{"unknown", func(p *lineParser, l *Line) { l.Unknown = p.string() }},
	{"gpu_usage", (*lineParser).readUsage},
}

var useMembers = []member[GPUUse]{
	{"model", func(p *lineParser, u *GPUUse) { u.Model = p.string() }},
	{"mig", func(p *lineParser, u *GPUUse) { u.MIG = p.string() }},
	{"minor", func(p *lineParser, u *GPUUse) { u.Minor = storeIn(&p.counts, int(p.integer())) }},
	{"shared", func(p *lineParser, u *GPUUse) { u.Shared = p.boolean() }},
	{"measured_seconds", func(p *lineParser, u *GPUUse) { u.MeasuredSeconds = p.float() }},
	{"mean_load_percent", func(p *lineParser, u *GPUUse) { u.MeanLoad = storeIn(&p.floats, p.float()) }},
	{"peak_load_percent", func(p *lineParser, u *GPUUse) { u.PeakLoad = storeIn(&p.floats, p.float()) }},
	{"idle_seconds", func(p *lineParser, u *GPUUse) { u.IdleSeconds = storeIn(&p.floats, p.float()) }},
	{"mean_memory_bytes", func(p *lineParser, u *GPUUse) { u.MeanMemory = storeIn(&p.sizes, p.integer()) }},
	{"peak_memory_bytes", func(p *lineParser, u *GPUUse) { u.PeakMemory = storeIn(&p.sizes, p.integer()) }},
	{"total_memory_bytes", func(p *lineParser, u *GPUUse) { u.TotalMemory = storeIn(&p.sizes, p.integer()) }},
	{"faults", (*lineParser).readFaults},
	{"unknown", func(p *lineParser, u *GPUUse) { u.Unknown = p.string() }},
}

var faultsMembers = []member[Faults]{
	{"xid_errors", func(p *lineParser, f *Faults) { f.XidErrors = int(p.integer()) }},
	{"xids", (*lineParser).readXids},
	{"ecc_uncorrected", func(p *lineParser, f *Faults) { f.ECCUncorrected = int(p.integer()) }},
	{"lost", func(p *lineParser, f *Faults) { f.Lost = p.boolean() }},
	{"power_throttle_seconds", func(p *lineParser, f *Faults) { f.PowerThrottleSeconds = p.float() }},
	{"thermal_throttle_seconds", func(p *lineParser, f *Faults) { f.ThermalThrottleSeconds = p.float() }},
	{"hardware_throttle_seconds", func(p *lineParser, f *Faults) { f.HardwareThrottleSeconds = p.float() }},
	{"unwatched", (*lineParser).readUnwatched},
}

// parse reads the object that text starts with, and returns nil if it gives up.
// The Line is valid until the next call, and its strings are parts of text.
func (p *lineParser) parse(text string) (line *Line, length int) {
	p.tokenizer = tokenizer{text: text}
	p.line = Line{}
	p.faults = p.faults[:0]
	p.floats = p.floats[:0]
	p.counts = p.counts[:0]
	p.sizes = p.sizes[:0]
	readObject(p, lineMembers, &p.lineOrder, &p.line)
	if p.hasGivenUp {
		return nil, 0
	}
	return &p.line, p.at
}

// storeIn returns a pointer to value, in memory that the next line uses again.
func storeIn[T any](store *[]T, value T) *T {
	*store = append(*store, value)
	return &(*store)[len(*store)-1]
}

func readObject[T any](p *lineParser, members []member[T], order *keyOrder, into *T) {
	var seen uint32
	next := &order[0]
	for {
		if (next.lead == "" || !p.take(next.lead)) && !findSuccessor(p, members, next, seen == 0) {
			return
		}
		index := next.index
		// encoding/json merges the values of a repeated key.
		if seen&(1<<index) != 0 {
			p.giveUp()
		}
		seen |= 1 << index
		if p.skipSpace() != 'n' || !p.take("null") {
			members[index].read(p, into)
		}
		next = &order[index+1]
	}
}

// findSuccessor moves to the value of the next known member, and notes the way. It returns false at the object's end.
func findSuccessor[T any](p *lineParser, members []member[T], next *successor, isFirst bool) bool {
	start := p.at
	more := isFirst && p.open('{', '}') || !isFirst && p.next('}')
	hasSkipped := false
	for ; more; more = p.next('}') {
		index := findMember(p, members)
		if index < 0 {
			p.skipValue(0)
			hasSkipped = true
			continue
		}
		p.skipSpace()
		*next = successor{index: index}
		if !hasSkipped && !p.hasGivenUp {
			next.lead = p.lasting(p.text[start:p.at])
		}
		return true
	}
	return false
}

// lasting returns a copy of a lead. Optional keys make a few leads take turns, so the copies are kept.
func (p *lineParser) lasting(lead string) string {
	const mostKept = 256
	kept, isKnown := p.leads[lead]
	if !isKnown {
		kept = strings.Clone(lead)
		if len(p.leads) == 0 || len(p.leads) == mostKept {
			p.leads = map[string]string{}
		}
		p.leads[kept] = kept
	}
	return kept
}

// findMember takes a key and its colon. It returns -1 for a key that a later release has added.
func findMember[T any](p *lineParser, members []member[T]) int {
	name := p.key()
	for i := range members {
		if members[i].key == name {
			return i
		}
	}
	// encoding/json ignores the case of keys, so any other might be a known one.
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		p.giveUp()
	}
	return -1
}

func (p *lineParser) readGPUs(l *Line) {
	p.gpus = p.gpus[:0]
	for more := p.open('[', ']'); more; more = p.next(']') {
		p.gpus = append(p.gpus, p.string())
	}
	l.GPUs = p.gpus
}

func (p *lineParser) readUsage(l *Line) {
	p.usage = p.usage[:0]
	for more := p.open('[', ']'); more; more = p.next(']') {
		readObject(p, useMembers, &p.useOrder, storeIn(&p.usage, GPUUse{}))
	}
	l.GPUUsage = p.usage
}

func (p *lineParser) readFaults(u *GPUUse) {
	u.Faults = storeIn(&p.faults, Faults{})
	readObject(p, faultsMembers, &p.faultsOrder, u.Faults)
}

func (p *lineParser) readXids(f *Faults) {
	for more := p.open('[', ']'); more; more = p.next(']') {
		f.Xids = append(f.Xids, int(p.integer()))
	}
}

func (p *lineParser) readUnwatched(f *Faults) {
	for more := p.open('[', ']'); more; more = p.next(']') {
		f.Unwatched = append(f.Unwatched, p.string())
	}
}
