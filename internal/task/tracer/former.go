package tracer

// Setback is the former name of Reason.
type Setback = Reason
