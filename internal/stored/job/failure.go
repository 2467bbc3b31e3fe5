package job

import "time"

// Failure is the end of one of the task's processes by an exception, a signal or a status other than 0.
type Failure struct {
	PID int       `json:"pid"`
	At  time.Time `json:"at"`
}

// Termination is the first SIGTERM that the wrapper got.
type Termination struct {
	At time.Time `json:"at"`
}
