package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func condaPython(version string) string {
	return filepath.Join(Tools(), "python-"+version, "bin/python")
}

// forEachPython runs a test on conda's builds. The others, where the machine has them, are left to "make test-all".
func forEachPython(t *testing.T, test func(t *testing.T, python string)) {
	for _, version := range []string{"3.9", "3.10", "3.11", "3.12", "3.13", "3.14"} {
		t.Run(version, func(t *testing.T) {
			Want(t, len(Glob(condaPython(version))) > 0, "Python "+version)
			test(t, condaPython(version))
		})
	}
	home, _ := os.UserHomeDir()
	others := slices.Concat(
		Glob("/usr/bin/python3"), Glob(condaPython("3.1[34]t")),
		Glob(home, ".pyenv/versions/3.9.*/bin/python"), Glob(home, ".pyenv/versions/3.1[0-4].*/bin/python"))
	for _, python := range others {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(python))), func(t *testing.T) {
			Lengthy(t)
			test(t, python)
		})
	}
}

// pythonScene is what scenes.py says of itself at a stop.
type pythonScene struct {
	Scene    string
	PID, TID int
	Frames   []job.Frame
}

// playScenes visits each stop of scenes.py, which the command runs.
func playScenes(t *testing.T, command *exec.Cmd, visit func(pythonScene)) {
	output, written, err := os.Pipe()
	Must(t, err)
	defer output.Close()
	command.Stdout = written
	input, err := command.StdinPipe()
	Must(t, err)
	p := Start(t, command)
	Must(t, written.Close())
	for decoder := json.NewDecoder(output); decoder.More(); {
		var scene pythonScene
		Must(t, decoder.Decode(&scene))
		visit(scene)
		_, err := io.WriteString(input, ".")
		Must(t, err)
	}
	p.Exits(0)
}

func scenesScript() string { return InCheckout("test/e2e/testdata/scenes.py") }

// awaitStack waits until some thread has a scene's frames, as it has once it is back from announcing them.
func awaitStack(t *testing.T, process *cpython.Process, scene pythonScene) cpython.Thread {
	t.Helper()
	want := scene.Frames
	if len(want) > 256 {
		want = slices.Concat(want[:224], []job.Frame{{Function: cpython.LeftOut}}, want[len(want)-32:])
	}
	var threads []cpython.Thread
	var err error
	at := -1
	defer func() {
		if at < 0 {
			t.Logf("%s: found %v and the error %v, want %v", scene.Scene, threads, err, want)
		}
	}()
	Eventually(t, "the stack of "+scene.Scene, func() bool {
		threads, err = process.Threads(nil)
		at = slices.IndexFunc(threads, func(thread cpython.Thread) bool { return slices.Equal(thread.Frames, want) })
		return at >= 0
	})
	return threads[at]
}

func TestPythonsStacksAreTheirOwnTracebacksAndPySpys(t *testing.T) {
	forEachPython(t, func(t *testing.T, python string) {
		var reader cpython.Reader
		attached := map[int]*cpython.Process{}
		playScenes(t, exec.Command(python, "-S", scenesScript()), func(scene pythonScene) {
			if attached[scene.PID] == nil {
				process, err := reader.Attach(scene.PID)
				Must(t, err)
				attached[scene.PID] = process
			}
			thread := awaitStack(t, attached[scene.PID], scene)
			Equal(t, "the thread of "+scene.Scene, thread.TID, scene.TID)
			Equal(t, scene.Scene+" is in the main thread", thread.Main, scene.TID == scene.PID)
			if scene.Scene == "py-spy" {
				t.Run("py-spy", func(t *testing.T) { compareWithPySpy(t, python, scene.PID, thread.Frames) })
			}
		})
		for _, process := range attached {
			_, err := process.Threads(nil)
			Equal(t, "the error once it has ended", err, cpython.ErrNotPython)
		}
	})
}

func compareWithPySpy(t *testing.T, python string, pid int, frames []job.Frame) {
	pySpy := filepath.Join(Tools(), "py-spy/bin/py-spy")
	Want(t, len(Glob(pySpy)) > 0 && os.Getuid() == 0, "py-spy, and root for it")
	Want(t, !strings.HasSuffix(python, "t/bin/python"), "a py-spy that reads free-threaded builds")
	spy := Start(t, exec.Command(pySpy, "dump", "--json", "--full-filenames", "--pid", fmt.Sprint(pid))).Exits(0)
	var threads []struct {
		Frames []struct {
			Name, Filename string
			Line           int
		}
	}
	Must(t, json.Unmarshal([]byte(spy.Out.String()), &threads))
	var theirs []job.Frame
	for _, frame := range threads[0].Frames {
		theirs = append(theirs, job.Frame{File: frame.Filename, Line: frame.Line, Function: frame.Name})
	}
	Equal(t, "the frames", fmt.Sprintf("%#v", frames), fmt.Sprintf("%#v", theirs))
}

func TestAPythonsProgressTellsALoopFromOneCall(t *testing.T) {
	forEachPython(t, func(t *testing.T, python string) {
		for _, loop := range []string{"function", "for", "while"} {
			if loop == "while" && strings.HasSuffix(python, "t/bin/python") {
				continue // A free-threaded build's globals are not read.
			}
			t.Run(loop, func(t *testing.T) { checkProgress(t, python, loop) })
		}
	})
}

func checkProgress(t *testing.T, python, loop string) {
	command := exec.Command(python, "-S", InCheckout("test/e2e/testdata/loops.py"), loop)
	input, err := command.StdinPipe()
	Must(t, err)
	p := Start(t, command).Await(".")
	var reader cpython.Reader
	process, err := reader.Attach(p.Process.Pid)
	Must(t, err)
	progress := func() uint64 {
		Eventually(t, "it to wait for input", func() bool {
			// The file has the system call's number, and then its arguments: descriptor 0, a buffer and a length of 1.
			call := strings.Fields(Content(t, fmt.Sprintf("/proc/%d/syscall", p.Process.Pid)))
			return len(call) > 3 && call[1] == "0x0" && call[3] == "0x1"
		})
		threads, err := process.Threads(func(_ int, main bool) bool { return main })
		Must(t, err)
		return threads[0].Progress
	}
	round := func(number int) {
		_, err := io.WriteString(input, ".")
		Must(t, err)
		p.Await(strings.Repeat(".", number))
	}
	// A first round fills the frame's slots.
	round(2)
	before := progress()
	if loop != "while" {
		meddled := len(p.Err.String())
		Equal(t, "progress at once", progress(), before)
		Eventually(t, "the other thread to run", func() bool { return len(p.Err.String()) > meddled+2 })
	}
	Equal(t, "progress within the call", progress(), before)
	round(3)
	Equal(t, "it differs a round later", progress() != before, true)
}

// pythonBelow finds the one readable Python among a process and its descendants.
func pythonBelow(t *testing.T, pid int) (*cpython.Process, int) {
	var reader cpython.Reader
	pids := []int{pid}
	for _, stat := range proc.FS("/proc").Descendants(pid, func(int) bool { return false }) {
		pids = append(pids, stat.PID)
	}
	for _, pid := range pids {
		process, err := reader.Attach(pid)
		if !errors.Is(err, cpython.ErrNotPython) {
			Must(t, err)
			return process, pid
		}
	}
	t.Fatal("there is no Python")
	return nil, 0
}

func TestPythonsAreReadHoweverTheyWereStarted(t *testing.T) {
	const apptainerImage = `mkdir -p image/{etc,tmp,proc,sys,dev,var/tmp} && touch image/etc/{passwd,group} && cp $SCENES image &&
		cp -P --parents /bin /lib /lib64 image 2>/dev/null; mkdir -p image/usr;`
	const embed = `echo 'int Py_BytesMain(int, char **); int main(int c, char **v) { return Py_BytesMain(c, v); }' >host.c &&
		cc -o host host.c -L$PYTHONHOME/lib -lpython3.12 -Wl,-rpath,$PYTHONHOME/lib`
	for _, c := range []struct {
		name, version, script string
		needsRoot, isLengthy  bool
	}{
		{name: "in a pid namespace", version: "3.12", needsRoot: true, script: "exec unshare --pid --kill-child $PYTHON"},
		{name: "3.9 in a pid namespace", version: "3.9", needsRoot: true, script: "exec unshare --pid --kill-child $PYTHON"},
		{name: "deleted", version: "3.11", isLengthy: true, script: "cp $PYTHON copy; exec 5<copy; rm copy; exec /proc/self/fd/5"},
		{name: "in a venv", version: "3.13", isLengthy: true, script: "$PYTHON -m venv --without-pip venv; exec venv/bin/python"},
		{name: "embedded", version: "3.12", isLengthy: true, script: embed + "; exec ./host"},
		{name: "by the dynamic linker", version: "3.10", script: "exec $(ldd $PYTHON | grep -o '/[^ ]*/ld-linux[^ ]*' | tail -1) $PYTHON"},
		{
			name: "in Apptainer", version: "3.10", needsRoot: true, isLengthy: true,
			script: apptainerImage + "exec apptainer -s exec --userns --containall -B /usr,$PYTHONHOME:/opt/py,$SCENES image /opt/py/bin/python",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.isLengthy {
				Lengthy(t)
			}
			python := condaPython(c.version)
			apptainer := filepath.Join(Tools(), "apptainer/bin")
			Want(t, len(Glob(python)) > 0, "Python "+c.version)
			Want(t, !c.needsRoot || canUnshare(), "root")
			Want(t, !strings.Contains(c.script, "apptainer") || len(Glob(apptainer)) > 0, "Apptainer")
			command := exec.Command("bash", "-c", c.script+" -S $SCENES contained")
			command.Dir = t.TempDir()
			command.Env = []string{
				"PATH=" + os.Getenv("PATH") + ":" + apptainer, "HOME=" + command.Dir, "SCENES=" + scenesScript(),
				"PYTHON=" + python, "PYTHONHOME=" + filepath.Dir(filepath.Dir(python)),
			}
			var process *cpython.Process
			var pid int
			playScenes(t, command, func(scene pythonScene) {
				if process == nil {
					process, pid = pythonBelow(t, command.Process.Pid)
				}
				thread := awaitStack(t, process, scene)
				status := Content(t, fmt.Sprintf("/proc/%d/task/%d/status", pid, thread.TID))
				Contains(t, status, fmt.Sprintf("\t%d\nNSpgid", scene.TID))
			})
		})
	}
}

func TestAPythonThatCannotBeReadSaysWhy(t *testing.T) {
	home, _ := os.UserHomeDir()
	for version, want := range map[string]string{"3.8": "Python 3.8 is not supported", "2.7": "older than 3.8"} {
		for _, python := range Glob(home, ".pyenv/versions", version+".*", "bin/python") {
			command := exec.Command(python, "-S", "-c", "import os; os.write(1, b'ready'); os.read(0, 1)")
			_, err := command.StdinPipe()
			Must(t, err)
			_, err = new(cpython.Reader).Attach(Start(t, command).Await("ready").Process.Pid)
			Fails(t, err, want, "3.9 to 3.14")
		}
	}
}
