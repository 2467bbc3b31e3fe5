package findings

// Traits is what a kind of finding declares about how it is shown. Nothing else may go by its id.
type Traits struct {
	// NoteShowsEvidence means that the summary is too vague to stand alone, so even a short note includes the evidence.
	NoteShowsEvidence bool
	// NeedsTrace means that it is found only in a trace's steady state. A job without one has not fixed it.
	NeedsTrace bool
	// LeadsIfLargest marks a note that the verdict must not pass over for a smaller warning.
	LeadsIfLargest bool
	// RunOrder, unless 0, marks a finding on how the run went. As warnings, those come before all others, lowest first.
	RunOrder int
}

// kind is what all findings with one id have in common.
type kind struct {
	id     string
	traits Traits
}

// ids lists every declared kind.
var ids []string

func declare(id string, traits Traits) kind {
	ids = append(ids, id)
	return kind{id, traits}
}

// The kinds of finding. docs/findings.md describes each.
var (
	outOfMemory = declare("out-of-memory", Traits{RunOrder: 1})
	gpuErrors   = declare("gpu-errors", Traits{RunOrder: 2})
	hang        = declare("hang", Traits{RunOrder: 3})
	failed      = declare("failed", Traits{RunOrder: 4})
	timeLimit   = declare("time-limit", Traits{RunOrder: 5})
	slowdown    = declare("slowdown", Traits{RunOrder: 6})

	straggler            = declare("straggler", Traits{NeedsTrace: true})
	inputStarved         = declare("input-starved", Traits{NeedsTrace: true})
	hostSync             = declare("host-sync", Traits{NeedsTrace: true})
	launchBound          = declare("launch-bound", Traits{NeedsTrace: true})
	pageableCopy         = declare("pageable-copy", Traits{NeedsTrace: true})
	allocChurn           = declare("alloc-churn", Traits{NeedsTrace: true})
	noTensorCores        = declare("no-tensor-cores", Traits{NeedsTrace: true})
	exposedCommunication = declare("exposed-communication", Traits{NeedsTrace: true})
	fullPrecision        = declare("full-precision", Traits{NeedsTrace: true})
	unfusedKernels       = declare("unfused-kernels", Traits{NeedsTrace: true})
	exposedCopy          = declare("exposed-copy", Traits{NeedsTrace: true})
	smallGrid            = declare("small-grid", Traits{NeedsTrace: true})
	smallCollectives     = declare("small-collectives", Traits{NeedsTrace: true})
	unexplainedIdle      = declare("unexplained-idle", Traits{NeedsTrace: true, NoteShowsEvidence: true, LeadsIfLargest: true})

	throttling      = declare("throttling", Traits{})
	idleGPU         = declare("idle-gpu", Traits{})
	tooFewCPUs      = declare("too-few-cpus", Traits{NoteShowsEvidence: true})
	tooManyCPUs     = declare("too-many-cpus", Traits{NoteShowsEvidence: true})
	nearMemoryLimit = declare("near-memory-limit", Traits{NoteShowsEvidence: true})
	memoryLeak      = declare("memory-leak", Traits{NoteShowsEvidence: true})
	tooMuchMemory   = declare("too-much-memory", Traits{NoteShowsEvidence: true})

	startupOnly       = declare("startup-only", Traits{})
	foreignProcesses  = declare("foreign-processes", Traits{})
	noCounters        = declare("no-counters", Traits{})
	noCUDA            = declare("no-cuda", Traits{})
	rankWithoutCUDA   = declare("rank-without-cuda", Traits{})
	leftOut           = declare("left-out", Traits{})
	outsideAllocation = declare("outside-allocation", Traits{})
	tracesPruned      = declare("traces-pruned", Traits{})
)

// on starts a finding of this kind, for its rule to word.
func (k kind) on(rank int, node, severity string) *Finding {
	return &Finding{ID: k.id, Traits: k.traits, Severity: severity, Rank: rank, Node: node}
}
