package upkeep

import (
	"cmp"
	"os"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// Status is a node's state, as far as the caller may see it.
type Status struct {
	Schema int       `json:"schema"`
	Jobs   []Holding `json:"jobs"`
	// PausedSince is set while gpuwrap owes DCGM a resume.
	PausedSince *time.Time `json:"dcgm_paused_since"`
	// ResumeDue means that DCGM is paused though no lease wants it so.
	ResumeDue bool `json:"resume_due"`
	// Waiting is null for anybody but root.
	Waiting  []Waiting `json:"archives_waiting"`
	Problems []string  `json:"problems"`
}

// Holding is a reservation. User and Foreign are shown to root and to the job's owner.
type Holding struct {
	ledger.Reservation
	User    string      `json:"user,omitempty"`
	Foreign job.Foreign `json:"foreign,omitzero"`
	// Stale says why the job is known to have gone.
	Stale string `json:"stale,omitempty"`
}

// LeaseOverdue reports whether the lease's time is up, and nothing has ended it yet.
func (h Holding) LeaseOverdue() bool { return h.Lease != nil && time.Now().After(h.Lease.Until) }

// Waiting is the spool of an ended job that has not reached its archive.
type Waiting struct {
	Job   string    `json:"job"`
	User  string    `json:"user"`
	Spool string    `json:"spool"`
	Since time.Time `json:"since"`
	// Damaged means that the spool's manifest cannot be used. Error then says why.
	Damaged bool `json:"damaged,omitempty"`
	spool.Attempt
}

// Status reads the node's state, and changes nothing.
func (n Node) Status() Status {
	status := Status{Schema: 1, Jobs: []Holding{}, Waiting: n.Waiting(), Problems: []string{}}
	current, err := n.Ledger().Read()
	if err != nil {
		status.Problems = append(status.Problems, err.Error())
	}
	if since := n.Ledger().PausedSince(); !since.IsZero() {
		status.PausedSince = &since
		status.ResumeDue = !current.WantsPause()
	}
	proofs := map[string]string{}
	for _, stale := range n.findStale(current, n.steps()) {
		proofs[stale.Job] = stale.How
	}
	for _, r := range current.Reservations {
		holding := Holding{Reservation: r, Stale: proofs[r.Job]}
		// Only root and the job's owner can read the manifest.
		if manifest, err := spool.Announced(n.Config.StateDir, r.Job); err == nil {
			holding.User = UserOf(manifest)
			holding.Foreign = manifest.Foreign
		}
		status.Jobs = append(status.Jobs, holding)
	}
	return status
}

// Waiting lists the spools of ended jobs. It is nil if the caller may not list them.
func (n Node) Waiting() []Waiting {
	spools, err := spool.List(n.Config.SpoolDir)
	if err != nil {
		return nil
	}
	all := []Waiting{}
	for _, one := range spools {
		if one.IsBeingMade(hookGrace) {
			continue
		}
		waiting := Waiting{Job: one.Job(), Spool: string(one), Attempt: one.LastAttempt()}
		manifest, damage := one.Manifest()
		switch {
		case damage == nil && !manifest.EndedAt.IsZero():
			waiting.User = UserOf(manifest)
			waiting.Since = manifest.EndedAt
			all = append(all, waiting)
		case damage != nil && n.isAbandoned(one):
			inferred, inferErr := one.InferManifest()
			info, statErr := os.Stat(string(one))
			if inferErr != nil || statErr != nil {
				continue // it holds no files, or has just been removed
			}
			waiting.User = UserOf(inferred)
			waiting.Since = info.ModTime().UTC()
			waiting.Damaged = true
			waiting.Error = damage.Error()
			all = append(all, waiting)
		}
	}
	return all
}

// UserOf names a job's user, by number if the name is unknown.
func UserOf(manifest job.Manifest) string { return cmp.Or(manifest.User, strconv.Itoa(manifest.UID)) }
