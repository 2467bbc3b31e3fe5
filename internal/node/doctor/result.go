package doctor

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Status is the outcome of a check.
type Status string

// A Warning costs some benefit, and a Problem costs traces or harms the node.
const (
	OK      Status = "ok"
	Skipped Status = "skipped"
	Warning Status = "warning"
	Problem Status = "problem"
)

// Check is one thing that the doctor found. Several may share an ID.
type Check struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Result is all that the doctor found, in its JSON form.
type Result struct {
	Schema int     `json:"schema"`
	Checks []Check `json:"checks"`
}

// Count is the number of checks with a status.
func (r Result) Count(status Status) (n int) {
	for _, check := range r.Checks {
		if check.Status == status {
			n++
		}
	}
	return n
}

// Lines is the text form.
func (r Result) Lines() (lines []string) {
	const labelWidth, textWidth = 30, 80
	for _, check := range r.Checks {
		wrapped := text.Wrap(check.Detail, textWidth)
		if check.Fix != "" {
			wrapped = append(wrapped, text.Wrap("Fix: "+check.Fix, textWidth)...)
		}
		label := fmt.Sprintf("%-8s %s", check.Status, check.ID)
		for _, line := range wrapped {
			lines = append(lines, fmt.Sprintf("%-*s%s", labelWidth, label, line))
			label = ""
		}
	}
	return append(lines, units.Plural(r.Count(Problem), "problem")+", "+units.Plural(r.Count(Warning), "warning"))
}

// outcomes collects the Checks that have one ID.
type outcomes struct {
	id     string
	checks []Check
}

func (o *outcomes) add(status Status, detail, fix string) {
	o.checks = append(o.checks, Check{o.id, status, detail, fix})
}

func (o *outcomes) problem(detail, fix string) { o.add(Problem, detail, fix) }

func (o *outcomes) warning(detail, fix string) { o.add(Warning, detail, fix) }

func (o *outcomes) skipped(detail string) { o.add(Skipped, detail, "") }

// otherwiseOK reports that all is well, unless there is an outcome already.
func (o *outcomes) otherwiseOK(format string, args ...any) {
	if len(o.checks) == 0 {
		o.add(OK, fmt.Sprintf(format, args...), "")
	}
}
