package measure

import "errors"

// Why a source of summaries has none for a trace. Any other error means that the file is bad.
var (
	// ErrNoFile means that a window has left nothing that could be read.
	ErrNoFile = errors.New("no trace file")
	// ErrDeferred matches the error for a sound file that cannot be converted here and now.
	ErrDeferred = errors.New("left for later")
)
