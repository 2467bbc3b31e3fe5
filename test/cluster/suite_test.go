package cluster

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestGPUSuiteSlurmRows(t *testing.T) {
	output, err := exec.Command(InCheckout("test/simgpu/build.sh")).Output()
	Need(t, err == nil, "the simulated GPU")
	simulation := strings.TrimSpace(string(output))
	u := logIn(t)
	for _, source := range Glob(InCheckout("test/gpu/*.py")) {
		WriteFile(t, u.path("suite/"+filepath.Base(source)), Content(t, source))
	}
	table := u.start("python3 suite/suite.py /usr --slurm --simulated " + simulation + " slurm").Exits(0).Out.String()
	t.Log("\n" + table)
	for _, row := range []string{"slurm/exit", "slurm/scancel", "slurm/scancel-usr1"} {
		whole := regexp.MustCompile(`(?m)^` + row + ` +ok .* kept 100 of 100, complete$`)
		Equal(t, row+" is whole", whole.MatchString(table), true)
	}
}
