// Package ledger keeps a node's record of which job holds which GPUs and the
// counter lease, and keeps DCGM's pause in step with it.
package ledger

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Format is the version of the ledger that this release writes.
const Format = 1

// Ledger is the content of the file. Anybody may read it, so it names no user.
type Ledger struct {
	Format int `json:"format"`
	// BootID voids the entries after a reboot, should the file outlive one.
	BootID       string        `json:"boot_id"`
	Reservations []Reservation `json:"reservations"`
}

// Reservation is one job's GPUs on this node. It is keyed on the job alone,
// because Slurm raises the restart count before a requeued job's Epilog.
type Reservation struct {
	Job   string    `json:"job"`
	GPUs  []job.GPU `json:"gpus"`
	Since time.Time `json:"since"`
	// Exclusive means that Slurm gives these GPUs to no other job while this one lives.
	Exclusive bool   `json:"exclusive"`
	Lease     *Lease `json:"lease,omitempty"`
	// StepSeen means that a step of the job has been seen to run here.
	StepSeen bool `json:"step_seen,omitempty"`
}

// Lease is a job's right to the counters.
type Lease struct {
	Until time.Time `json:"until"`
	// Pauses is false where a pause would be useless.
	Pauses bool `json:"pauses"`
	// Pending holds until DCGM has been paused.
	Pending bool `json:"pending,omitempty"`
}

// ReservationOf is the reservation that a manifest speaks of.
func ReservationOf(manifest job.Manifest) Reservation {
	r := Reservation{Job: manifest.Job, GPUs: manifest.GPUs, Since: manifest.StartedAt, Exclusive: manifest.Exclusive}
	if c := manifest.Counters; c != nil && !c.LeaseUntil.IsZero() {
		r.Lease = &Lease{Until: c.LeaseUntil, Pauses: c.NeedsPause}
	}
	return r
}

// Reserve adds a reservation, in place of any that the job had.
func (l *Ledger) Reserve(reservation Reservation) {
	l.Release(reservation.Job)
	l.Reservations = append(l.Reservations, reservation)
}

// Release removes the job's reservation, if it has one.
func (l *Ledger) Release(jobID string) {
	l.Reservations = slices.DeleteFunc(l.Reservations, func(r Reservation) bool { return r.Job == jobID })
}

// Find returns the job's reservation, or nil.
func (l *Ledger) Find(jobID string) *Reservation {
	if at := slices.IndexFunc(l.Reservations, func(r Reservation) bool { return r.Job == jobID }); at >= 0 {
		return &l.Reservations[at]
	}
	return nil
}

// Confirm returns the job's lease if it has been granted, and drops one that is still pending.
func (l *Ledger) Confirm(jobID string) *Lease {
	r := l.Find(jobID)
	if r == nil || r.Lease == nil {
		return nil
	}
	if r.Lease.Pending {
		r.Lease = nil
	}
	return r.Lease
}

// Displaces reports whether Slurm could have made this reservation only after
// the job of an older one had gone.
func (r Reservation) Displaces(older Reservation) bool {
	if r.Job == older.Job || !r.Exclusive || !older.Exclusive || !older.Since.Before(r.Since) {
		return false
	}
	return slices.ContainsFunc(r.GPUs, func(a job.GPU) bool {
		return slices.ContainsFunc(older.GPUs, func(b job.GPU) bool {
			if a.UUID != "" && b.UUID != "" {
				return a.UUID == b.UUID
			}
			return a.Position != nil && b.Position != nil && *a.Position == *b.Position
		})
	})
}

// WantsPause reports whether any lease needs DCGM paused.
func (l *Ledger) WantsPause() bool {
	return slices.ContainsFunc(l.Reservations, func(r Reservation) bool { return r.Lease != nil && r.Lease.Pauses })
}

func (l *Ledger) expireLeases(now time.Time) {
	for i := range l.Reservations {
		if r := &l.Reservations[i]; r.Lease != nil && !now.Before(r.Lease.Until) {
			r.Lease = nil
		}
	}
}
