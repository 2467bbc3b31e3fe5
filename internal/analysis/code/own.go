// Package code finds the user's own lines in stacks, and sums up where a job's time went.
//
// Locate takes one stack. A Reading takes a run's whole recording, in which it can follow a thread that waits to those it waits for.
package code

import (
	"path"
	"slices"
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
// The frames that a forked process has from its parent are passed over.
func Locate(frames []job.Frame) Place {
	current := Current(frames)
	return placeAt(current, findOwn(current, installedProgram(frames)))
}

func placeAt(frames []job.Frame, own int) Place {
	if own == len(frames) {
		return Place{}
	}
	place := Place{Own: &frames[outOfComprehension(frames, own)]}
	if own > 0 {
		place.Call = &frames[own-1]
	}
	// A decorator's name says nothing, so the call is the function that it wraps.
	for i := own - 1; i >= 0; i-- {
		if !isDecorator(frames[i]) {
			place.Call = &frames[i]
			break
		}
	}
	return place
}

// outOfComprehension keeps a line's time together, where a comprehension or a lambda in it has a frame of its own.
func outOfComprehension(frames []job.Frame, at int) int {
	for at+1 < len(frames) && hasWord("<genexpr> <listcomp> <dictcomp> <setcomp> <lambda>", frames[at].Function) &&
		frames[at+1].File == frames[at].File && frames[at+1].Line == frames[at].Line {
		at++
	}
	return at
}

func isDecorator(frame job.Frame) bool {
	return hasWord("wrapper wrapped wrapped_fn inner _fn decorate_context auto_init_wrapper _wrapped_call_impl _call_impl", frame.Function)
}

// Current cuts off the frames that a process of multiprocessing has from its parent, or from its own start.
func Current(frames []job.Frame) []job.Frame {
	for i, frame := range frames {
		if frame.Function == "_bootstrap" && path.Base(frame.File) == "process.py" && !IsOwn(frame) {
			return frames[:i+1]
		}
	}
	return frames
}

// findOwn returns the position of the user's innermost frame, or len(frames). program is from installedProgram.
func findOwn(frames []job.Frame, program string) int {
	fromCommandLine := runsCommandLine(frames)
	for i, frame := range frames {
		switch {
		case IsOwn(frame):
			return i
		case fromCommandLine && frame.File == commandLine && !isGeneratedMethod(frame):
			return firstOf(frames[:i], program)
		case mayBeConsoleScript(frame) && !isInstalledBeside(frame, frames[:i]):
			return i
		}
	}
	return firstOf(frames, program)
}

// firstOf returns the position of the innermost frame of an installed package, or len(frames).
func firstOf(frames []job.Frame, installed string) int {
	for i, frame := range frames {
		if installed != "" && installedPackage(frame.File) == installed {
			return i
		}
	}
	return len(frames)
}

// commandLine is the file of the code after python -c, and of any that was made from a string.
const commandLine = "<string>"

// runsCommandLine reports whether the stack's frames in "<string>" are the code of python -c.
func runsCommandLine(frames []job.Frame) bool {
	if len(frames) == 0 {
		return false
	}
	outermost := frames[len(frames)-1]
	if outermost.File != commandLine {
		// A thread or a forked process is taken to run such code if nothing else of the user's called it.
		return outermost.Function == "_bootstrap" && !slices.ContainsFunc(frames, IsOwn) && !hasInstalledCaller(frames)
	}
	// multiprocessing starts its own processes with python -c.
	return len(frames) == 1 || !hasWord("spawn.py forkserver.py resource_tracker.py", path.Base(frames[len(frames)-2].File))
}

// hasInstalledCaller reports whether a package, other than a loader or pool, has called the outermost frame in "<string>".
func hasInstalledCaller(frames []job.Frame) bool {
	for i := len(frames) - 1; i >= 0 && frames[i].File != commandLine; i-- {
		if name := installedPackage(frames[i].File); name != "" && !hasWord("torch joblib", name) {
			return true
		}
	}
	return false
}

// isGeneratedMethod knows what dataclasses and namedtuple make from strings.
func isGeneratedMethod(frame job.Frame) bool {
	return hasWord("__init__ __new__ __repr__ __eq__ __hash__ __lt__ __le__ __gt__ __ge__ __setattr__ __delattr__ __create_fn__", frame.Function)
}

// installedProgram names the package of a program that is wholly installed, and was started by its
// console script, python -m or its own path. It is "" for any other, and for a tool that runs the user's code.
func installedProgram(frames []job.Frame) string {
	for _, frame := range slices.Backward(frames) {
		name := installedPackage(frame.File)
		switch {
		case name != "" && !isFramework(name):
			return name
		case !mayBeConsoleScript(frame) && !strings.Contains(frame.File, "runpy") && !strings.HasPrefix(frame.File, "<frozen importlib"):
			return ""
		}
	}
	return ""
}

// mayBeConsoleScript reports whether a frame looks like one of the few lines that an installer writes into bin.
func mayBeConsoleScript(frame job.Frame) bool {
	const longest = 40
	return frame.Function == "<module>" && frame.Line <= longest && path.Ext(frame.File) != ".py" && path.Base(path.Dir(frame.File)) == "bin"
}

// isInstalledBeside reports whether a script in bin has called into the lib directory next to it, or is importing from there.
func isInstalledBeside(script job.Frame, called []job.Frame) bool {
	lib := path.Join(path.Dir(script.File), "..", "lib")
	return slices.ContainsFunc(called, func(frame job.Frame) bool {
		return strings.HasPrefix(frame.File, lib) && installedPackage(frame.File) != "" || strings.HasPrefix(frame.File, "<frozen importlib")
	})
}

// hasWord reports whether a list of words, with spaces between them, has one.
func hasWord(list, word string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}
