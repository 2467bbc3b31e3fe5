package job

import (
	"fmt"
	"path/filepath"
)

// Frame is a place in a program's source. All its text is the user's.
type Frame struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

// String is the short form for a sentence, as in "train.py:12 in load".
func (f Frame) String() string {
	return fmt.Sprintf("%s:%d in %s", filepath.Base(f.File), f.Line, f.Function)
}
