package cluster

import (
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestGPUSuiteSlurmRows(t *testing.T) {
	Need(t, SimGPU() != "", "the simulated GPU")
	u := logIn(t)
	for _, source := range Glob(InCheckout("test/gpu/*.py")) {
		WriteFile(t, u.path("suite/"+filepath.Base(source)), Content(t, source))
	}
	table := u.start("python3 suite/suite.py /usr --slurm --simulated " + SimGPU() + " slurm").Exits(0).Out.String()
	t.Log("\n" + table)
	for _, row := range []string{"slurm/exit", "slurm/scancel", "slurm/scancel-usr1"} {
		whole := regexp.MustCompile(`(?m)^` + row + ` +ok .* kept 100 of 100, complete$`)
		Equal(t, row+" is whole", whole.MatchString(table), true)
	}
}
