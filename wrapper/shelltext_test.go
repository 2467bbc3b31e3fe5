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
	WriteFile(t, "job.sh", "#!/usr/bin/env bash\n")
	WriteFile(t, "train.py", "#!/usr/bin/env python\n# sh\n")
	Must(t, syscall.Mkfifo("fifo", 0o600))
	for line, want := range map[string]string{
		"./job.sh plain":           "job.sh",
		"./train.py plain":         "",
		"bash plain job.sh":        "plain",
		"bash -euo pipefail plain": "plain",
		"bash --norc plain":        "plain",
		"timeout 9 /bin/sh plain":  "plain",
		"sh -ec true plain":        "",
		"sh fifo":                  "",
	} {
		argv := strings.Fields(line)
		Equal(t, line, strings.TrimPrefix(command{path: argv[0], argv: argv}.scriptFile(), "./"), want)
	}
	launcher := command{path: "job.sh", argv: []string{"job.sh", "bash", "-c", "kill -- -$$"}}
	Equal(t, "a kill among a script's arguments", killsOwnGroup(launcher.shellText()), true)
}

func TestAScriptThatExtendsPythonPathIsKnown(t *testing.T) {
	const extension = "export PYTHONPATH=/a:$PYTHONPATH"
	for script, want := range map[string]bool{
		extension: true,
		`export PYTHONPATH="${PYTHONPATH}:$(pwd)"`:                  true,
		`PYTHONPATH="$(dirname $0)/..":$PYTHONPATH python train.py`: true,
		`PYTHONPATH="$PYTHONPATH":/a`:                               true,
		"set -u\nexport PYTHONPATH=/a:${PYTHONPATH:-}":              true,
		"[ $# -eq 0 ] && " + extension:                              true,
		"source venv/bin/activate\n" + extension:                    true,
		extension + "\nmodule load python":                          true,
		"module load python\n" + extension:                          false,
		". ./settings.sh; " + extension:                             false,
		"export PYTHONPATH=/b\n" + extension:                        false,
		`[ -z "$PYTHONPATH" ] || ` + extension:                      false,
		"if true; then . ./a; fi; " + extension:                     false,
		"# cd src && " + extension:                                  false,
		`echo "hint: ` + extension + `"`:                            false,
		`export PYTHONPATH=/a${PYTHONPATH:+:$PYTHONPATH}`:           false,
		`export PYTHONPATH=/a:$PYTHONPATH_EXTRA`:                    false,
	} {
		Equal(t, script, extendsPythonPath(script), want)
	}
}
