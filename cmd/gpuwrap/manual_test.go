package main

import (
	"os/exec"
	"testing"

	"github.com/gpuwrap/gpuwrap/cmd/gpuwrap/manual"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := manual.Files(newApp(), InCheckout("."))
	Must(t, err)
	Equal(t, "the number of files", len(files), 6)
	for path, content := range files {
		if Content(t, InCheckout(path)) != content {
			t.Errorf(`%s is out of date; "make manual" rewrites it`, path)
		}
	}
}

func TestBashCompletes(t *testing.T) {
	const script = `. "$0"; COMP_WORDS=(gpuwrap $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gpuwrap; echo "${COMPREPLY[0]}"`
	for _, c := range []struct{ name, typed, want string }{
		{"a subcommand", "rep", "report"},
		{"a flag of the wrapper", "--fol", "--follow-forks"},
		{"a flag of a subcommand", "timeline --max", "--max-size"},
		{"a hook", "hook task", "task-prolog"},
		{"the workload", "-- uname", "uname"},
	} {
		t.Run(c.name, func(t *testing.T) {
			output, err := exec.Command("bash", "-c", script, InCheckout("contrib/completion/gpuwrap.bash"), c.typed).Output()
			Must(t, err)
			Equal(t, "the first completion", string(output), c.want+"\n")
		})
	}
}
