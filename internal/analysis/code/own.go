// Package code finds the user's own lines in stacks, and sums up where a job's time went.
package code

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Place is what a stack comes down to for its owner.
type Place struct {
	// Own is the innermost frame in the user's own code, or nil if there is none.
	Own *job.Frame
	// Call is the library's function that Own has called, or nil if that is not written in Python.
	Call *job.Frame
}

// Locate finds the user's line in a stack, which has its innermost frame first.
func Locate(frames []job.Frame) Place {
	for i := range frames {
		if !IsOwn(frames[i]) {
			continue
		}
		place := Place{Own: &frames[i]}
		if i > 0 {
			place.Call = &frames[i-1]
		}
		return place
	}
	return Place{}
}

// IsOwn reports whether a frame is in the user's code, and not in Python's or an installed package's.
func IsOwn(frame job.Frame) bool {
	for _, mark := range []string{"/site-packages/", "/dist-packages/", "/lib/python3", "<frozen "} {
		if strings.Contains(frame.File, mark) {
			return false
		}
	}
	return true
}
