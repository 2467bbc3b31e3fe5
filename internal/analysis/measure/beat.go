package measure

// beats finds a worker's steps from the repetition of its kernels.
type beats struct{}

func (b *beats) add(start, nameHash int64) {}

func (b *beats) addWork(e *sweepEvent) {}

// stepTime returns nil if the steady state shows no steps.
func (b *beats) stepTime(steady *Account) *int64 { return nil }
