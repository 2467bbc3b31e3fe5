package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Pruned says what pruning did.
type Pruned struct {
	Files []Raw
	Freed int64
	// Left is the size of the raw traces that were considered, and are still there.
	Left int64
	Err  error

	// The rest is set only by Enforce.
	Quota int64
	// Uncounted is how many jobs there was no time to read.
	Uncounted int
	// Unfinished means that there was no time to remove all that should go.
	Unfinished bool
}

func (p *Pruned) record(file Raw) {
	p.Files = append(p.Files, file)
	p.Freed += file.Size
	p.Left -= file.Size
}

func (p *Pruned) remove(file Raw, why string) {
	err := RemoveRaw(file.Path, why)
	switch {
	case err == nil:
		p.record(file)
	case errors.Is(err, fs.ErrNotExist):
		p.Left -= file.Size // another task was pruning too
	default:
		p.Err = errors.Join(p.Err, err)
	}
}

// isFull means that nothing more can go, and still too much is left.
func (p Pruned) isFull() bool { return p.Left > p.Quota && !p.Unfinished }

// Lines says what the owner should know of an Enforce. There are none if all is well and nothing was removed.
func (p Pruned) Lines() (lines []string) {
	if len(p.Files) > 0 {
		lines = append(lines, fmt.Sprintf("removed your %s (%s) to stay within trace_quota, %s; reports are not affected",
			units.Plural(len(p.Files), "oldest raw trace"), units.Size(p.Freed), units.Size(p.Quota)))
	}
	if p.Err != nil {
		first, _, _ := strings.Cut(p.Err.Error(), "\n")
		lines = append(lines, "trace_quota was not fully applied: "+first)
	}
	const later = `each traced run goes on with it, and "gpuwrap prune" does it all`
	if p.Uncounted > 0 {
		lines = append(lines, fmt.Sprintf("there was no time to count %s toward trace_quota; %s",
			units.Plural(p.Uncounted, "archived job"), later))
	} else if p.Unfinished {
		lines = append(lines, "there was no time to bring your raw traces within trace_quota; "+later)
	}
	if p.isFull() && p.Err == nil {
		lines = append(lines, fmt.Sprintf("raw traces that are not summarised take %s, more than trace_quota; "+
			`jobs are not traced by default until "gpuwrap prune" has made room (add --force for Ray's task events)`, units.Size(p.Left)))
	}
	return lines
}
