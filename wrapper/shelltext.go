package wrapper

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Some things that a script will do must be known before it starts, and can only be told from its text.

const (
	// maxScriptSize is Slurm's default limit on a batch script.
	maxScriptSize = 4 << 20
	// maxShebang is how much of a "#!" line the kernel reads.
	maxShebang = 256
)

var (
	groupKill = text.Pattern(`kill\b[^\n;|&]*\s["']?-["']?\$\{?(\$|BASHPID)`)
	// statementEnd takes in comments. It leaves a pipe alone, as that is most often inside $( ).
	statementEnd = text.Pattern(`(^|\s)#.*|\b(then|else|do)\s|\n|;|&&|\|\|`)
	// pathExtension is PYTHONPATH=DIR:$PYTHONPATH, or the other way round.
	pathExtension = text.Pattern(`^(export +)?PYTHONPATH=("?` + pathValue + `"?:|.*:"?` + pathValue + `)`)
	// pathChange is any other statement that sets or tests the variable.
	pathChange = text.Pattern(`^((export +)?PYTHONPATH\+?=|.*-[zn] +"?\$\{?PYTHONPATH)`)
	// setUp may set any variable, but for a virtual environment's script.
	setUp      = text.Pattern(`^(source|\.|module|ml|spack|eval) `)
	activation = text.Pattern(`/activate\b|/conda\.sh\b`)
)

const pathValue = `\$(PYTHONPATH\b|\{PYTHONPATH(:?-)?\})`

// shellText returns the shell script that the command runs, if any, and then its arguments on a line each.
func (c command) shellText() string {
	script, _ := safefile.Read(c.scriptFile(), maxScriptSize)
	return string(script) + "\n" + strings.Join(c.argv[1:], "\n")
}

// scriptFile is "" if there is none. The shell may come after a word such as env or timeout.
func (c command) scriptFile() string {
	start, _ := safefile.Read(c.path, maxShebang)
	firstLine, _, _ := strings.Cut(string(start), "\n")
	if interpreter, isScript := strings.CutPrefix(firstLine, "#!"); isScript && slices.ContainsFunc(strings.Fields(interpreter), isShell) {
		return c.path
	}
	shellAt := slices.IndexFunc(c.argv, isShell)
	if shellAt < 0 {
		return ""
	}
	for _, arg := range c.argv[shellAt+1:] {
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

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh", "csh", "tcsh", "fish"}, filepath.Base(program))
}

// killsOwnGroup looks for commands such as kill -- -$$ and kill -TERM "-$BASHPID".
func killsOwnGroup(script string) bool {
	return strings.Contains(script, "$") && groupKill().MatchString(script)
}

// extendsPythonPath reports whether a script adds a directory to PYTHONPATH before anything else can have set that.
func extendsPythonPath(script string) bool {
	const mostStatements = 1000
	if !strings.Contains(script, "PYTHONPATH=") {
		return false
	}
	for _, statement := range statementEnd().Split(script, mostStatements) {
		statement = strings.TrimSpace(statement)
		switch {
		case pathExtension().MatchString(statement):
			return !strings.Contains(statement, "PYTHONPATH:+") && !strings.Contains(statement, "PYTHONPATH+")
		case pathChange().MatchString(statement), setUp().MatchString(statement) && !activation().MatchString(statement):
			return false
		}
	}
	return false
}
