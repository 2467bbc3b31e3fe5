package upkeep

import (
	"cmp"
	"slices"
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
	spool.Attempt
}

// Status changes nothing.
func (s Node) Status() Status {
	status := Status{Schema: 1, Jobs: []Holding{}, Waiting: s.Waiting(), Problems: []string{}}
	current, err := s.Ledger().Read()
	if err != nil {
		status.Problems = append(status.Problems, err.Error())
	}
	if since := s.Ledger().PausedSince(); !since.IsZero() {
		status.PausedSince, status.ResumeDue = &since, !current.WantsPause()
	}
	stale := s.FindStale(current, s.Slurm.Steps(s.Node))
	for _, r := range current.Reservations {
		holding := Holding{Reservation: r}
		if manifest, err := spool.Announced(s.Config.StateDir, r.Job); err == nil {
			holding.User, holding.Foreign = cmp.Or(manifest.User, strconv.Itoa(manifest.UID)), manifest.Foreign
		}
		if at := slices.IndexFunc(stale, func(s Stale) bool { return s.Job == r.Job }); at >= 0 {
			holding.Stale = stale[at].Reason
		}
		status.Jobs = append(status.Jobs, holding)
	}
	return status
}

// Waiting lists the spools that are due. It is nil if the caller may not list them.
func (s Node) Waiting() []Waiting {
	spools, err := spool.List(s.Config.SpoolDir)
	if err != nil {
		return nil
	}
	waiting := []Waiting{}
	for _, one := range spools {
		if manifest, err := one.Manifest(); err == nil && !manifest.EndedAt.IsZero() {
			waiting = append(waiting, Waiting{manifest.Job, manifest.User, string(one), manifest.EndedAt, one.LastAttempt()})
		}
	}
	return waiting
}
