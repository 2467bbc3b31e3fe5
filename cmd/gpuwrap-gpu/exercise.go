package main

// #cgo LDFLAGS: -ldl
// void gw_exercise(void);
import "C"

// exercise is the workload of "gpuwrap doctor --trace". It does not return.
func exercise() { C.gw_exercise() }
