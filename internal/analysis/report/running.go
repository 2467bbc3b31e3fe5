package report

import "github.com/gpuwrap/gpuwrap/internal/stored/job"

// IsPending reports whether the trace is a window of a running task that has not been saved yet. Nothing of it is lost.
func (t Trace) IsPending() bool { return t.Cause != nil && *t.Cause == job.CauseCapturing }
