package cpython

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// attachTo starts a Python that waits for input in a thread and in its main one.
func attachTo(t *testing.T, python string) (*Process, *exec.Cmd) {
	const program = "import _thread, os\n_thread.start_new_thread(lambda: os.read(os.write(1, b'.') - 1, 1), ())\nos.read(0, 1)"
	command := exec.Command(python, "-S", "-c", program)
	_, err := command.StdinPipe()
	Must(t, err)
	output, err := command.StdoutPipe()
	Must(t, err)
	Must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	_, err = output.Read(make([]byte, 1))
	Must(t, err)
	process, err := new(Reader).Attach(command.Process.Pid)
	Must(t, err)
	return process, command
}

func TestTheSystemsPythonIsRead(t *testing.T) {
	Want(t, len(Glob("/usr/bin/python3.9"))+len(Glob("/usr/bin/python3.1[0-4]")) > 0, "a system Python from 3.9 to 3.14")
	process, command := attachTo(t, "/usr/bin/python3")
	var threads []Thread
	Eventually(t, "both threads to wait", func() bool {
		threads, _ = process.Threads(nil)
		return describeThreads(threads) == "[<string>:3 in <module>] [<string>:2 in <lambda>]"
	})
	Equal(t, "the main thread", threads[0].TID, command.Process.Pid)
	Equal(t, "the other is the process's", hasThread(command.Process.Pid, threads[1].TID), true)
	ours := map[int]int{}
	relist(command.Process.Pid, ours)
	Equal(t, "the other in a list of all", len(ours), 2)
}

func TestOtherProcessesAreNotPython(t *testing.T) {
	for name, pid := range map[string]int{"this test": os.Getpid(), "no process": 1 << 30} {
		_, err := new(Reader).Attach(pid)
		Equal(t, "the error for "+name, err, ErrNotPython)
	}
}

// forEachInstalled runs a test on each Python that test/setup.sh has installed.
func forEachInstalled(t *testing.T, test func(t *testing.T, prefix string)) {
	Lengthy(t)
	Want(t, Rounds(20) == 20, "a run without the race detector")
	cache, _ := os.UserCacheDir()
	prefixes := Glob(cmp.Or(os.Getenv("GPUWRAP_TEST_TOOLS"), filepath.Join(cache, "gpuwrap-test")), "python-3.*")
	Want(t, len(prefixes) > 0, "Pythons from conda")
	for _, prefix := range prefixes {
		t.Run(filepath.Base(prefix), func(t *testing.T) { test(t, prefix) })
	}
}

func TestTheOffsetsAreThoseOfTheHeaders(t *testing.T) {
	forEachInstalled(t, func(t *testing.T, prefix string) {
		process, _ := attachTo(t, prefix+"/bin/python")
		headers := filepath.Dir(Glob(prefix, "include/*/Python.h")[0])
		for _, compiler := range []string{"cc", "aarch64-linux-gnu-gcc"} {
			t.Run(compiler, func(t *testing.T) {
				_, err := exec.LookPath(compiler)
				Want(t, err == nil, compiler)
				assembly, err := exec.Command(compiler, "-O1", "-S", "-o-", "-I"+headers, "testdata/offsets.c").Output()
				Must(t, err)
				figures := strings.Split(string(assembly), "\n#figure ")[1:]
				Equal(t, "there are figures", len(figures) > 20, true)
				for _, figure := range figures {
					words := strings.Fields(figure)
					structure, field, _ := strings.Cut(words[0], ".")
					Equal(t, words[0], fmt.Sprint(reflect.ValueOf(process.layout).FieldByName(structure).FieldByName(field).Int()), words[1])
				}
			})
		}
	})
}

func TestEveryInstructionHasTheLineThatPythonGivesIt(t *testing.T) {
	forEachInstalled(t, func(t *testing.T, prefix string) {
		process, _ := attachTo(t, prefix+"/bin/python")
		output, err := exec.Command(prefix+"/bin/python", "-S", "testdata/tables.py").Output()
		Must(t, err)
		for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
			var code struct {
				Name, Table string
				First       int
				Lines       map[int]int
			}
			Must(t, decoder.Decode(&code))
			table, err := hex.DecodeString(code.Table)
			Must(t, err)
			function := new(functions).find(source{firstLine: code.First, minor: process.layout.minor}, table)
			for position, line := range code.Lines {
				if got := function.lineAt(position); got != line {
					t.Fatalf("instruction %d of %s is on line %d, want %d", position, code.Name, got, line)
				}
			}
		}
	})
}
