package archive

import (
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// noteOOMKill adds to a record what its wrapper could no longer write there.
func noteOOMKill(dir string, run *job.Run) {
	if run.Exit == nil {
		_, err := os.Lstat(filepath.Join(dir, job.OOMKilledFile))
		run.Usage.WrapperOOMKilled = err == nil
	}
}
