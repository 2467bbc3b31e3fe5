package limits

// Listing is what "gpuwrap env" shows. A limit that does not exist, or is unknown, is nil.
type Listing struct {
	CPUs        Figure     `json:"cpus"`
	Bound       bool       `json:"bound"`
	MemoryLimit *Figure    `json:"memory_limit_bytes"`
	Memory      *Figure    `json:"memory_share_bytes"`
	GPUs        *Figure    `json:"gpus"`
	Variables   []Variable `json:"variables"`
	Warnings    []string   `json:"warnings"`
}

// List gathers a task's limits and the variables of its plan. unread is the error of ReadKernel, if any.
func (t Task) List(plan EnvPlan, unread error) Listing {
	listing := Listing{
		CPUs:      t.Share.CPUs,
		Bound:     t.Share.Bound,
		Variables: plan.Variables,
		Warnings:  append([]string{}, t.Share.Warnings...),
	}
	for _, err := range []error{unread, plan.NotAdjusted} {
		if err != nil {
			listing.Warnings = append(listing.Warnings, err.Error())
		}
	}
	if t.Share.Memory.Value > 0 {
		listing.MemoryLimit = &t.Share.MemoryLimit
		listing.Memory = &t.Share.Memory
	}
	if t.GPUs >= 0 {
		listing.GPUs = &Figure{Value: int64(t.GPUs), Source: "Slurm"}
	}
	return listing
}

// AskNVMLIfNeeded counts the GPUs where Slurm has not said how many there are. If that fails, they stay unknown.
func (l *Listing) AskNVMLIfNeeded(count func() (int, error)) {
	if l.GPUs != nil {
		return
	}
	if gpus, err := count(); err == nil {
		l.GPUs = &Figure{Value: int64(gpus), Source: "NVML"}
	}
}
