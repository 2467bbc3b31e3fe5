package report

// SweepRow is one element of an array, or one of several runs, beside the others.
type SweepRow struct{}

func (r *Report) sweep() []SweepRow { return nil }
