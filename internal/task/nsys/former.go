package nsys

import "github.com/gpuwrap/gpuwrap/internal/base/environ"

// Signs is the former name of SessionDir.
type Signs = SessionDir

// OuterSigns is the former name of SessionDirOf.
func OuterSigns(env environ.List) SessionDir { return SessionDirOf(env) }
