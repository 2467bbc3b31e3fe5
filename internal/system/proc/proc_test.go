package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const endMainThread = "PROC_TEST_END_MAIN_THREAD"

// Only during init is a goroutine sure to be on the main thread.
func init() {
	if os.Getenv(endMainThread) != "" {
		runtime.LockOSThread()
		_, _, _ = syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	}
}

// statLine has 10 ticks of CPU time in all, a start time of 777 and 5 resident pages.
func statLine(pid int, name string, state byte, parent, threads int) string {
	return fmt.Sprintf("%d (%s) %c %d 0 0 0 -1 4194368 0 0 0 0 1 2 3 4 20 0 %d 0 777 1000 5 0\n", pid, name, state, parent, threads)
}

func sameList[T any](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func TestStatIsParsedWhateverTheName(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const letters = "() \n1Za"
	for range Rounds(2000) {
		name := make([]byte, random.IntN(16))
		for i := range name {
			name[i] = letters[random.IntN(len(letters))]
		}
		got, err := parseStat(statLine(12, string(name), 'S', 7, 3))
		Must(t, err)
		Equal(t, "stat", got, Stat{
			PID: 12, Parent: 7, Name: string(name), State: 'S', Threads: 3, Forked: true,
			CPU: 100 * time.Millisecond, StartTicks: 777, Resident: 5 * int64(os.Getpagesize()), ChildrenSystem: 40 * time.Millisecond,
		})
	}
}

func TestMalformedStatIsRefused(t *testing.T) {
	whole := statLine(12, "a b", 'S', 7, 3)
	for length := range strings.Index(whole, "1000 5") + len("1000 5") {
		_, err := parseStat(whole[:length])
		Fails(t, err, "malformed")
	}
	_, err := parseStat("x" + whole)
	Fails(t, err, "malformed")
}

func TestAProcessIsGoneOnceAllItsThreadsAre(t *testing.T) {
	for name, c := range map[string]struct {
		state   byte
		threads int
		running bool
	}{
		"asleep":                     {'S', 1, true},
		"stopped":                    {'T', 1, true},
		"a zombie":                   {'Z', 1, false},
		"being reaped":               {'X', 0, false},
		"only its main thread ended": {'Z', 2, true},
	} {
		procfs := FS(Tree(t, map[string]string{"5/stat": statLine(5, "train", c.state, 1, c.threads)}))
		Equal(t, name+": running", procfs.IsRunning(5), c.running)
		alive, _ := procfs.Alive(job.Identity{PID: 5, StartTicks: 777, Scope: procfs.Self().Scope})
		Equal(t, name+": alive", alive, c.running)
	}
}

func TestARealProcessOutlivesItsMainThread(t *testing.T) {
	command := exec.Command("/proc/self/exe")
	command.Env = []string{endMainThread + "=1"}
	Must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	pid := command.Process.Pid
	Eventually(t, "the main thread to end", func() bool {
		stat, _ := Host.Stat(pid)
		return stat.State == 'Z'
	})
	Equal(t, "running", Host.IsRunning(pid), true)

	Must(t, command.Process.Kill())
	Eventually(t, "the other threads to end", func() bool { return !Host.IsRunning(pid) })
}

func TestDescendantsComeParentsFirst(t *testing.T) {
	for name, childLists := range map[string]map[string]string{
		"from the parents' ids": {},
		"from the lists of children": {
			"1/task/1/children": "", "1/task/9/children": "2 66 ", "2/task/2/children": "3 ", "3/task/3/children": "4 ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := childLists
			for pid, parent := range map[int]int{1: 0, 2: 1, 3: 2, 4: 3, 8: 0} {
				files[fmt.Sprint(pid, "/stat")] = statLine(pid, "p", 'S', parent, 1)
			}
			procfs := FS(Tree(t, files))
			below := func(skip func(int) bool) (pids []int) {
				for _, stat := range procfs.Descendants(1, skip) {
					pids = append(pids, stat.PID)
				}
				return pids
			}
			sameList(t, "the tree", below(nil), []int{2, 3, 4})
			sameList(t, "the tree without 3", below(func(pid int) bool { return pid == 3 }), []int{2})
		})
	}
}

func TestTheFilesOfAProcessAreRead(t *testing.T) {
	procfs := FS(Tree(t, map[string]string{
		"5/comm":         "python\n",
		"5/cmdline":      "python\x00\x00a b\x00",
		"5/environ":      "A=1\x00B=\x00",
		"5/status":       "Name:\tpython\nVmHWM:\t    2048 kB\n",
		"5/smaps_rollup": "00400000-7fff [rollup]\nRss: 9 kB\nPss: 3 kB\nPss_Anon: 1 kB\n",
		"5/fd/7":         "",
		"5/root/opt/lib": "",
		"6/status":       "Name:\tkthreadd\n",
		"meminfo":        "",
	}))
	sameList(t, "all", slices.Sorted(slices.Values(procfs.All())), []int{5, 6})
	sameList(t, "arguments", procfs.Arguments(5), []string{"python", "", "a b"})
	sameList(t, "descriptors", procfs.Descriptors(5), []int{7})
	Equal(t, "name", procfs.Name(5), "python")
	Equal(t, "name of a missing process", procfs.Name(4), "")
	Equal(t, "sees its own file", procfs.Sees(5, "/opt/lib"), true)
	Equal(t, "sees the host's file", procfs.Sees(5, "/etc"), false)

	env, err := procfs.Environ(5)
	Must(t, err)
	sameList(t, "environment", env, []string{"A=1", "B="})
	peak, err := procfs.PeakMemory(5)
	Must(t, err)
	Equal(t, "peak memory", peak, 2<<20)
	share, _ := procfs.AnonymousShare(5)
	Equal(t, "its share of anonymous memory", share, 1<<10)
	_, err = procfs.PeakMemory(6)
	Fails(t, err, "has no VmHWM")
}

func TestAnIdentityHoldsOnlyWithinItsBoot(t *testing.T) {
	root := Tree(t, map[string]string{
		"sys/kernel/random/boot_id": "today\n",
		"stat":                      "cpu 1 2\nbtime 1700000000\nprocesses 9\n",
		"5/stat":                    statLine(5, "gpuwrap", 'S', 1, 1),
	})
	namespaces := filepath.Join(root, fmt.Sprint(os.Getpid()), "ns")
	Must(t, os.MkdirAll(namespaces, 0o700))
	Must(t, os.Symlink("pid:[1]", filepath.Join(namespaces, "pid")))
	procfs := FS(root)
	for name, c := range map[string]struct {
		identity                job.Identity
		alive, known, otherBoot bool
	}{
		"running":           {job.Identity{PID: 5, StartTicks: 777, Scope: "today pid:[1]"}, true, true, false},
		"its id was reused": {job.Identity{PID: 5, StartTicks: 776, Scope: "today pid:[1]"}, false, true, false},
		"ended":             {job.Identity{PID: 6, StartTicks: 777, Scope: "today pid:[1]"}, false, true, false},
		"in a container":    {job.Identity{PID: 5, StartTicks: 777, Scope: "today pid:[2]"}, false, false, false},
		"before a reboot":   {job.Identity{PID: 5, StartTicks: 777, Scope: "yesterday pid:[1]"}, false, false, true},
		"boot not recorded": {job.Identity{PID: 5, StartTicks: 777, Scope: " pid:[1]"}, false, false, false},
	} {
		alive, known := procfs.Alive(c.identity)
		Equal(t, name+": alive", alive, c.alive)
		Equal(t, name+": known", known, c.known)
		Equal(t, name+": from another boot", procfs.IsFromOtherBoot(c.identity), c.otherBoot)
	}
	Equal(t, "boot time", procfs.BootTime().Unix(), 1700000000)
	Equal(t, "an unknown boot time is zero", FS(t.TempDir()).BootTime().IsZero(), true)
}

func TestKernelFilesOfAnySizeAreReadWhole(t *testing.T) {
	for _, size := range []int{0, 1, 2047, 2048, 2049, 100_000} {
		want := strings.Repeat("0123456", size)[:size]
		got, err := ReadKernelFile(WriteFile(t, filepath.Join(t.TempDir(), "file"), want))
		Must(t, err)
		Equal(t, fmt.Sprint("a file of ", size, " bytes is intact"), got == want, true)
	}
	_, err := ReadKernelFile(filepath.Join(t.TempDir(), "missing"))
	Equal(t, "a missing file is ErrNotExist", errors.Is(err, fs.ErrNotExist), true)
	_, err = ReadKernelFile(t.TempDir())
	Fails(t, err, "is a directory")
}
