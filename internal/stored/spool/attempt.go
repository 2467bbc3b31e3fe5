package spool

import (
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Attempt is the latest try at archiving a spool.
type Attempt struct {
	Tries   int       `json:"tries"`
	TriedAt time.Time `json:"tried_at,omitzero"`
	Error   string    `json:"error,omitempty"`
	// Bytes is the spool's size, as its user's process measured it.
	Bytes int64 `json:"bytes"`
}

// Unfinished is the Error of a try that is under way, hangs or was killed.
const Unfinished = "the copy has not finished"

type attemptFile struct {
	Format int `json:"format"`
	Attempt
}

func (s Spool) attemptFile() string { return filepath.Join(string(s), "attempt.json") }

// LastAttempt is the zero Attempt if there was none.
func (s Spool) LastAttempt() Attempt {
	var file attemptFile
	_ = safefile.ReadJSON(s.attemptFile(), job.Format, &file)
	return file.Attempt
}

// RecordAttempt replaces the LastAttempt.
func (s Spool) RecordAttempt(attempt Attempt) error {
	return safefile.WriteJSON(s.attemptFile(), attemptFile{job.Format, attempt})
}
