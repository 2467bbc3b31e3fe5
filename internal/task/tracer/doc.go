// Package tracer opens and closes the windows of one nsys session. A window is a
// stretch of the run that nsys records, and saves as one file.
//
// At each tick a Tracer surveys the workload (survey.go, gpus.go), and looks at the
// session, the node and the clock for events (events.go). The function decide, in
// states.go, turns its state and an event into actions, which window.go and save.go
// carry out. All of that runs in one goroutine. Only the memory guard has another.
package tracer
