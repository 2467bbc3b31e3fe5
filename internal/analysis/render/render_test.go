package render

import (
	"os"
	"os/exec"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheModelAndTheRenderersNeedNoCgo(t *testing.T) {
	const ifItUsesCgo = "{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}"
	command := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", ifItUsesCgo, ".", "../report")
	command.Env = append(os.Environ(), "CGO_ENABLED=1")
	output, err := command.Output()
	Must(t, err)
	Equal(t, "the dependencies with cgo", string(output), "")
}
