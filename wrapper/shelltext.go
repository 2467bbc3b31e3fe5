package wrapper

import (
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Some things that a script will do must be known before it starts, and can only be told from its text.

// maxScriptSize is Slurm's default limit on a batch script.
const maxScriptSize = 4 << 20

// shellText returns the script that the command runs: the file itself, a shell's file, or else the command line.
func (c command) shellText() string {
	if content, err := safefile.Read(c.scriptFile(), maxScriptSize); err == nil {
		return string(content)
	}
	return strings.Join(c.argv, " ")
}

// scriptFile is "" if there is none.
func (c command) scriptFile() string {
	if !c.isOneOf("sh", "bash", "dash", "ksh", "zsh") {
		if start, _ := safefile.Read(c.path, 2); string(start) == "#!" {
			return c.path
		}
		return ""
	}
	for _, arg := range c.argv[1:] {
		if strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c") {
			break // the script is an argument
		}
		// Even opening a FIFO would disturb its writer.
		if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
			return arg
		}
	}
	return ""
}

// killsOwnGroup looks for commands such as kill -- -$$ and kill -TERM "-$BASHPID".
func killsOwnGroup(script string) bool {
	return strings.Contains(script, "$") && groupKill().MatchString(script)
}

// extendsPythonPath looks for PYTHONPATH=DIR:$PYTHONPATH and the like, in a script that does not test whether it is set.
func extendsPythonPath(script string) bool {
	return strings.Contains(script, "PYTHONPATH") && pathExtension().MatchString(script) && !pathTest().MatchString(script)
}

const pathValue = `\$(PYTHONPATH\b|\{PYTHONPATH(:?-)?\})`

var (
	groupKill     = onFirstUse(`kill\b[^\n;|&]*\s["']?-["']?\$\{?(\$|BASHPID)`)
	pathExtension = onFirstUse(`(?m)^[^#\n]*PYTHONPATH=("?` + pathValue + `"?:|[^\n;]*:"?` + pathValue + `)`)
	pathTest      = onFirstUse(`PYTHONPATH:?\+|-[zn] +"?\$\{?PYTHONPATH`)
)

func onFirstUse(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
