package limits

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Python is a running interpreter, as it was started.
type Python struct {
	Argv []string
	Env  environ.List
	// Root and WorkDir lead to its own root and working directory, as the links in /proc do.
	Root, WorkDir string
}

// IsPython goes by a process's first argument. One that has changed its title has overwritten its environment too.
func IsPython(argv []string) bool {
	return len(argv) > 0 && strings.HasPrefix(filepath.Base(argv[0]), "python")
}

// MissesShare says why the Python has not loaded the hooks in dir, and names the cure. It is ""
// if it has, or was not meant to: with no share in its environment, or under -I, -E or -S.
func (p Python) MissesShare(dir string) string {
	flags := p.flags()
	if p.Env.Get(shareVar) == "" || strings.ContainsAny(flags, "IES") {
		return ""
	}
	path := strings.Split(p.Env.Get(pathVar), ":")
	ours := slices.IndexFunc(path, func(entry string) bool { return filepath.Clean(entry) == dir })
	cure := fmt.Sprintf("put gpuwrap after the line that sets it, or add: export %s=%s:$%[1]s", pathVar, dir)
	if ours < 0 {
		return pathVar + " was replaced; " + cure
	}
	shadow := p.findModule(path[:ours], "sitecustomize")
	hasUserSite := !strings.Contains(flags, "s") && p.Env.Get("PYTHONNOUSERSITE") == "" && !p.isInClosedVenv()
	if shadow == "" || hasUserSite && p.findModule(path[:ours], "usercustomize") == "" {
		return ""
	}
	return fmt.Sprintf("%s comes first on %s and hides gpuwrap's; %s", shadow, pathVar, cure)
}

// flags returns the letters of the interpreter's own switches.
func (p Python) flags() (letters string) {
	for i := 1; i < len(p.Argv) && strings.HasPrefix(p.Argv[i], "-"); i++ {
		arg := p.Argv[i]
		valued := strings.IndexAny(arg, "cmWX")
		switch {
		case strings.HasPrefix(arg, "--"):
		case valued < 0:
			letters += arg[1:]
		case arg[valued] == 'c' || arg[valued] == 'm':
			return letters + arg[1:valued]
		default:
			letters += arg[1:valued]
			if valued == len(arg)-1 {
				i++ // skips the value of -W or -X
			}
		}
	}
	return letters
}

// locate leaves ".." as it is, since the places that it starts from are links.
func (p Python) locate(path string) string {
	if filepath.IsAbs(path) {
		return p.Root + path
	}
	return p.WorkDir + "/" + path
}

func (p Python) has(path string) bool {
	file, err := safefile.OpenRegular(p.locate(path), 0)
	if err == nil {
		_ = file.Close()
	}
	return err == nil
}

// findModule returns the file of the first module of that name in some directories, or "".
func (p Python) findModule(dirs []string, name string) string {
	for _, dir := range dirs {
		for _, file := range []string{name + "/__init__.py", name + ".py"} {
			if path := filepath.Join(dir, file); p.has(path) {
				return path
			}
		}
	}
	return ""
}

// isInClosedVenv reports a virtual environment without the system's packages, which has no user site either.
func (p Python) isInClosedVenv() bool {
	program := p.Argv[0]
	if !strings.Contains(program, "/") {
		dirs := strings.Split(p.Env.Get("PATH"), ":")
		at := slices.IndexFunc(dirs, func(dir string) bool { return p.has(filepath.Join(dir, program)) })
		if at < 0 {
			return false
		}
		program = filepath.Join(dirs[at], program)
	}
	const maxSize = 64 << 10
	settings, _ := safefile.Read(p.locate(filepath.Join(filepath.Dir(program), "../pyvenv.cfg")), maxSize)
	return strings.Contains(strings.ToLower(strings.ReplaceAll(string(settings), " ", "")), "include-system-site-packages=false")
}
