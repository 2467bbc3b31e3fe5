package nsys

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Failure is an error of nsys, with all that it printed.
type Failure struct {
	error
	Output string
}

// Unwrap gives the cause.
func (f Failure) Unwrap() error { return f.error }

// failure adds what nsys said to how it ended.
func failure(what string, err error, output string) error {
	if complaint := Complaint(output); complaint != "" {
		return Failure{fmt.Errorf("%s: %w: %s", what, err, complaint), output}
	}
	return Failure{fmt.Errorf("%s: %w", what, err), output}
}

// LostItsAgent reports whether nsys failed because its own agent died. That is rare, and says nothing of the next try.
func LostItsAgent(err error) bool {
	failed, isOfNsys := errors.AsType[Failure](err)
	return isOfNsys && strings.Contains(failed.Output, "Connection to Agent lost")
}

// routinePhrases mark the lines of nsys's output that say nothing of what went wrong.
var routinePhrases = []string{
	"%", "mporter error status: Auto-import", "importer version", "Collecting data", "Generat", "Processing",
	"usage:", "Try 'nsys", "Throw in function", "Dynamic exception", "--force-overwrite",
	// This one is about any directory whose parents cannot be listed, as the spool's cannot.
	"Could not check the validity",
}

// WhyUnsaved takes what nsys has printed, while there is no file under output. It is "" unless nsys
// has given up. Its stream then stays behind, as if it were still at work, and it may hang.
func WhyUnsaved(printed, output string) string {
	for _, sign := range []string{"FATAL ERROR:", "Fatal error:", "due to a fatal error."} {
		if _, rest, isFatal := strings.Cut(printed, sign); isFatal {
			return strings.TrimSuffix("fatal error: "+Complaint(rest), ": ")
		}
	}
	// If it cannot move the stream, it names that as its result. It does not always say why.
	if before, result, isDone := strings.Cut(printed, "Generated:"); isDone && strings.Contains(result, "/nsys-report-") {
		return cmp.Or(Complaint(before), "Failed to create '"+output+job.StreamExt+"'")
	}
	return ""
}

// Complaint picks the first lines of nsys's output that may say what went wrong.
func Complaint(output string) string {
	const (
		maxLines  = 3
		maxLength = 300
	)
	var lines []string
	for _, line := range strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		isRoutine := slices.ContainsFunc(routinePhrases, func(phrase string) bool { return strings.Contains(line, phrase) })
		if line != "" && !isRoutine && len(lines) < maxLines {
			lines = append(lines, line)
		}
	}
	return text.Clip(strings.Join(lines, " "), maxLength)
}
