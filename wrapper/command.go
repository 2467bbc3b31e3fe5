package wrapper

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Exit statuses for a workload that never ran, as in a shell.
const (
	cannotExecute = 126
	notFound      = 127
)

var errNotFound = errors.New("command not found")

// command is the workload's command line.
type command struct {
	path string
	argv []string
}

func (w *wrapping) findWorkload() (command, error) {
	if w.plugin != nil {
		return command{w.argv[0], w.argv}, nil // it has been found, in Slurm's way
	}
	task, inSlurm := slurm.Env(w.env.Get).ReadTask()
	return findCommand(w.argv, w.env.Get("PATH"), inSlurm && task.InStep())
}

// findCommand searches as execvp does. srun also looks in the working
// directory, last, and a wrapped task must find what an unwrapped one would.
func findCommand(argv []string, searchPath string, likeSrun bool) (command, error) {
	name := argv[0]
	if strings.Contains(name, "/") {
		return command{name, argv}, executable(name)
	}
	if searchPath == "" {
		searchPath = "/usr/local/bin:/usr/bin:/bin"
	}
	dirs := strings.Split(searchPath, ":")
	if likeSrun {
		dirs = append(dirs, ".")
	}
	failure := errNotFound
	for _, dir := range dirs {
		if dir == "" {
			dir = "."
		}
		path := dir + "/" + name
		info, err := os.Stat(path)
		if err != nil || info.IsDir() {
			continue
		}
		failure = executable(path)
		if failure == nil {
			return command{path, argv}, nil
		}
	}
	return command{}, failure
}

func executable(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return syscall.EISDIR
	}
	return unix.Access(path, unix.X_OK)
}

// cannotRun explains a command that cannot run, and returns a shell's status for that.
func cannotRun(name string, err error) syscall.WaitStatus {
	code := cannotExecute
	if errors.Is(err, errNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = notFound
	}
	if failed, wrapped := errors.AsType[*fs.PathError](err); wrapped {
		err = failed.Err
		if code == notFound {
			// The error is exec's, and the file itself was there a moment ago.
			err = errors.New("its interpreter or loader was not found")
		}
	}
	Warn("%s: %v", name, err)
	return syscall.WaitStatus(code << 8)
}

func (c command) name() string { return filepath.Base(c.argv[0]) }

func (c command) isOneOf(names ...string) bool { return slices.Contains(names, c.name()) }

// program names the workload, and the script that it runs. Other arguments are
// left out, as they may be secrets.
func (c command) program() string {
	for _, arg := range c.argv[1:] {
		if slices.Contains([]string{".py", ".sh", ".jl", ".R", ".js", ".lua"}, filepath.Ext(arg)) {
			if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
				return c.name() + " " + filepath.Base(arg)
			}
		}
	}
	return c.name()
}

func (c command) isSlurmLauncher() bool { return c.isOneOf("srun", "sbatch", "salloc") }

func (c command) isMPILauncher() bool {
	return c.isOneOf("mpirun", "mpiexec", "mpiexec.hydra", "mpirun.openmpi", "mpirun.mpich", "orterun", "prterun", "horovodrun")
}

func (c command) isProfiler() bool {
	return c.isOneOf("nsys", "ncu", "nv-nsight-cu-cli", "nvprof", "compute-sanitizer", "cuda-gdb")
}

// isOpaqueContainer recognises runtimes that gpuwrap cannot get nsys into by itself.
func (c command) isOpaqueContainer() bool {
	return c.isOneOf("docker", "podman", "podman-hpc", "enroot", "shifter", "ch-run", "sarus")
}

// isInteractiveShell follows the shells' own rule: -i, or a terminal and nothing to run.
func (c command) isInteractiveShell(stdinIsTerminal bool) bool {
	if !isShell(c.argv[0]) {
		return false
	}
	interactive := stdinIsTerminal
	for i := 1; i < len(c.argv); i++ {
		arg := c.argv[i]
		switch {
		case slices.Contains([]string{"-o", "+o", "-O", "+O", "--rcfile", "--init-file"}, arg):
			i++ // skips the option's value
		case strings.HasPrefix(arg, "--") || strings.HasPrefix(arg, "+"):
			// These change nothing here.
		case !strings.HasPrefix(arg, "-") || strings.Contains(arg, "c"):
			return false // a script, or -c
		case strings.Contains(arg, "i"):
			interactive = true
		}
	}
	return interactive
}

func stdinIsTerminal() bool {
	_, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	return err == nil
}
