// Package doctor checks a node or a job, and gives each problem its fix. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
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

// Check is one finding of the doctor. Several may share an ID.
type Check struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Result is the JSON form.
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

// Doctor examines the node that it runs on, as the user that it runs as.
type Doctor struct {
	// Node has the site's settings, and Settings the user's.
	Node     upkeep.Node
	Settings config.Config
	// SiteFault and UserFault are what is wrong with those.
	SiteFault, UserFault error
	Env                  environ.List
	Proc                 proc.FS
	// Trace asks for a real one-second trace.
	Trace bool
}

// exam collects the outcomes of one check.
type exam struct {
	id     string
	checks []Check
}

func (e *exam) add(status Status, detail, fix string) {
	e.checks = append(e.checks, Check{e.id, status, detail, fix})
}

func (e *exam) ok(format string, args ...any) { e.add(OK, fmt.Sprintf(format, args...), "") }

// otherwise reports that all is well, unless something has been said.
func (e *exam) otherwise(format string, args ...any) {
	if len(e.checks) == 0 {
		e.ok(format, args...)
	}
}

// Run does the checks side by side. One that hangs, as on a dead mount, is a problem.
func (d Doctor) Run(ctx context.Context) Result {
	patience := 15 * time.Second
	if d.Trace {
		patience = 2 * time.Minute
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	checks := []struct {
		id  string
		run func(context.Context, *exam)
	}{
		{"configuration", d.configuration}, {"hooks", d.hooks}, {"prolog-flags", d.prologFlags}, {"cgroups", d.cgroups}, {"job", d.currentJob},
		{"directories", d.directories}, {"archive", d.archive}, {"nvml", d.nvml}, {"hostengine", d.hostengine}, {"exporter", d.exporter},
		{"counter-permission", d.permission}, {"nsys", d.nsys}, {"flush-library", d.libraries}, {"leases", d.leases},
		{"archives-waiting", d.waiting}, {"trace", d.trace},
	}
	outcomes := make([]chan []Check, len(checks))
	for i, check := range checks {
		outcomes[i] = make(chan []Check, 1)
		go func() {
			e := exam{id: check.id}
			check.run(ctx, &e)
			outcomes[i] <- e.checks
		}()
	}
	result := Result{Schema: 1}
	for i, outcome := range outcomes {
		select {
		case <-ctx.Done():
			if len(outcome) == 0 {
				result.Checks = append(result.Checks, Check{checks[i].id, Problem, fmt.Sprint("the check did not finish in ", patience), "Look for a hung mount or driver."})
				continue
			}
			result.Checks = append(result.Checks, <-outcome...)
		case found := <-outcome:
			result.Checks = append(result.Checks, found...)
		}
	}
	return result
}

// Lines is the text form.
func (r Result) Lines() (lines []string) {
	const indent = 30
	for _, check := range r.Checks {
		start := fmt.Sprintf("%-8s %s", check.Status, check.ID)
		words := text.Wrap(check.Detail, 110-indent)
		if check.Fix != "" {
			words = append(words, text.Wrap("Fix: "+check.Fix, 110-indent)...)
		}
		for _, line := range words {
			lines, start = append(lines, fmt.Sprintf("%-*s%s", indent, start, line)), ""
		}
	}
	return append(lines, units.Plural(r.Count(Problem), "problem")+", "+units.Plural(r.Count(Warning), "warning"))
}
