package wrapper

import (
	"strings"
	"syscall"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheScriptThatACommandRunsIsFound(t *testing.T) {
	t.Chdir(t.TempDir())
	WriteFile(t, "plain", "text")
	WriteFile(t, "job.sh", "#!/bin/sh")
	Must(t, syscall.Mkfifo("fifo", 0o600))
	for line, want := range map[string]string{
		"./job.sh plain":           "#!/bin/sh",
		"bash plain job.sh":        "text",
		"bash -euo pipefail plain": "text",
		"bash --norc plain":        "text",
		"sh -ec true plain":        "sh -ec true plain",
		"sh fifo":                  "sh fifo",
		"./plain job.sh":           "./plain job.sh",
	} {
		argv := strings.Fields(line)
		Equal(t, line, command{path: argv[0], argv: argv}.shellText(), want)
	}
}

func TestAScriptThatExtendsPythonPathIsKnown(t *testing.T) {
	for script, want := range map[string]bool{
		`export PYTHONPATH=/a:$PYTHONPATH`:                          true,
		`export PYTHONPATH="${PYTHONPATH}:$(pwd)"`:                  true,
		`PYTHONPATH="$(dirname $0)/..":$PYTHONPATH python train.py`: true,
		`PYTHONPATH="$PYTHONPATH":/a`:                               true,
		"set -u\nexport PYTHONPATH=/a:${PYTHONPATH:-}":              true,
		`export PYTHONPATH=/a${PYTHONPATH:+:$PYTHONPATH}`:           false,
		`[ -z "$PYTHONPATH" ] || export PYTHONPATH=/a:$PYTHONPATH`:  false,
		`# export PYTHONPATH=/a:$PYTHONPATH`:                        false,
		`export PYTHONPATH=/a; echo "path:$PYTHONPATH"`:             false,
		`export PYTHONPATH=/a:$PYTHONPATH_EXTRA`:                    false,
	} {
		Equal(t, script, extendsPythonPath(script), want)
	}
}
