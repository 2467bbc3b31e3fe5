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

// Reservation is one job's GPUs on this node. A job has at most one. Since tells the
// attempts of a requeued job apart, because Slurm raises the restart count before the Epilog.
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
	// Pauses says whether the lease needs DCGM paused. It does not where DCGM leaves the counters free.
	Pauses bool `json:"pauses"`
	// Pending is true until DCGM has been paused.
	Pending bool `json:"pending,omitempty"`
}

// ReservationOf returns the reservation that a manifest describes.
func ReservationOf(manifest job.Manifest) Reservation {
	r := Reservation{Job: manifest.Job, GPUs: manifest.GPUs, Since: manifest.StartedAt, Exclusive: manifest.Exclusive}
	if c := manifest.Counters; c != nil && !c.LeaseUntil.IsZero() {
		r.Lease = &Lease{Until: c.LeaseUntil, Pauses: c.NeedsPause}
	}
	return r
}

// Reserve adds a reservation, in place of any that the job had.
func (l *Ledger) Reserve(reservation Reservation) {
	l.Reservations = slices.DeleteFunc(l.Reservations, func(r Reservation) bool { return r.Job == reservation.Job })
	l.Reservations = append(l.Reservations, reservation)
}

// Release removes the job's reservation, unless it was made after startedBy and so belongs to a later attempt.
func (l *Ledger) Release(jobID string, startedBy time.Time) {
	l.Reservations = slices.DeleteFunc(l.Reservations, func(r Reservation) bool {
		return r.Job == jobID && !r.Since.After(startedBy)
	})
}

// Find returns the job's reservation, or nil.
func (l *Ledger) Find(jobID string) *Reservation {
	at := slices.IndexFunc(l.Reservations, func(r Reservation) bool { return r.Job == jobID })
	if at < 0 {
		return nil
	}
	return &l.Reservations[at]
}

// Displaces reports whether Slurm could have made this reservation only after
// the job of an older one had gone.
func (r Reservation) Displaces(older Reservation) bool {
	if r.Job == older.Job || !r.Exclusive || !older.Exclusive || !older.Since.Before(r.Since) {
		return false
	}
	return slices.ContainsFunc(r.GPUs, older.holds)
}

func (r Reservation) holds(gpu job.GPU) bool {
	return slices.ContainsFunc(r.GPUs, func(own job.GPU) bool {
		if own.UUID != "" && gpu.UUID != "" {
			return own.UUID == gpu.UUID
		}
		return own.Position != nil && gpu.Position != nil && *own.Position == *gpu.Position
	})
}

// WantsPause reports whether any lease needs DCGM paused.
func (l *Ledger) WantsPause() bool {
	return slices.ContainsFunc(l.Reservations, func(r Reservation) bool { return r.Lease != nil && r.Lease.Pauses })
}

func (l *Ledger) hasPendingLease() bool {
	return slices.ContainsFunc(l.Reservations, Reservation.leaseIsPending)
}

func (r Reservation) leaseIsPending() bool { return r.Lease != nil && r.Lease.Pending }

// expireLeases ends the leases whose time is up, and reports whether there were any.
func (l *Ledger) expireLeases(now time.Time) (expired bool) {
	for i, r := range l.Reservations {
		if r.Lease != nil && !now.Before(r.Lease.Until) {
			l.Reservations[i].Lease = nil
			expired = true
		}
	}
	return expired
}
