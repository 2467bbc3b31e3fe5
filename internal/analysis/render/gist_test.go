package render

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func TestHowARunWentComesFirstInTheGistAndTheText(t *testing.T) {
	for code, want := range map[int]string{3: "Task 0 failed on n0: exit status 3.", 143: "The job was ended by SIGTERM after 1h00m."} {
		for _, source := range []madeup.Source{madeup.Always(madeup.Healthy), madeup.Always(madeup.Starved)} {
			run := madeup.Run(0)
			run.Exit.Code = code
			r := source.Report(run)
			Contains(t, Gist(r)[0], want)
			firstLine, _, _ := strings.Cut(asText(t, r, false), "\n")
			Contains(t, firstLine, want)
		}
	}
}
