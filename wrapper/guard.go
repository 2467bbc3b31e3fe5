package wrapper

import "fmt"

// catchPanic returns a step's panic as an error.
func catchPanic(step func()) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error: %v", fault)
		}
	}()
	step()
	return nil
}

// guarded keeps a bug in gpuwrap from taking the workload down with the wrapper.
func guarded(step func()) {
	if err := catchPanic(step); err != nil {
		Warn("%v; the workload is not affected", err)
	}
}
