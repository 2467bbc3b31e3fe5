package spool

import (
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/job"
)

// Attempt is the latest failed try at archiving a spool.
type Attempt struct {
	Tries   int       `json:"tries"`
	TriedAt time.Time `json:"tried_at,omitzero"`
	Error   string    `json:"error,omitempty"`
	// Bytes is the spool's size, as its user's process measured it.
	Bytes int64 `json:"bytes"`
}

type attemptFile struct {
	Format int `json:"format"`
	Attempt
}

func (s Spool) attemptFile() string { return filepath.Join(string(s), "attempt.json") }

// LastAttempt is the zero Attempt if none has failed.
func (s Spool) LastAttempt() Attempt {
	var file attemptFile
	_ = job.ReadFile(s.attemptFile(), job.Format, &file)
	return file.Attempt
}

// NoteFailure records one more failed try.
func (s Spool) NoteFailure(cause error, bytes int64) error {
	attempt := Attempt{s.LastAttempt().Tries + 1, time.Now().UTC(), cause.Error(), bytes}
	return atomicfile.WriteJSON(s.attemptFile(), attemptFile{job.Format, attempt})
}
