package child

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// family is shared by all tests, as a process can have only one.
var family = NewFamily()

// ample is a time limit that no test means to reach.
const ample = 5 * time.Minute

var shellEnv = []string{"PATH=/usr/bin:/bin"}

func shell(script string) Helper {
	return Helper{Path: "/bin/sh", Argv: []string{"sh", "-c", script}, Env: shellEnv}
}

func startWorkload(t *testing.T, script string) *Process {
	t.Helper()
	workload, err := family.StartWorkload("/bin/sh", []string{"sh", "-c", script}, shellEnv)
	Must(t, err)
	killWorkloadAfter(t)
	return workload
}

// killWorkloadAfter leaves nothing that the next test would count.
func killWorkloadAfter(t *testing.T) {
	t.Cleanup(func() {
		family.KillWorkload()
		Eventually(t, "the workload to be reaped", func() bool { return len(workloadPIDs()) == 0 })
	})
}

func startHelper(t *testing.T, helper Helper) *Process {
	t.Helper()
	process, err := family.Start(helper)
	Must(t, err)
	t.Cleanup(func() {
		process.KillTree()
		<-process.Done
	})
	return process
}

func workloadPIDs() (pids []int) {
	living, _ := family.Workload()
	for _, stat := range living {
		pids = append(pids, stat.PID)
	}
	return pids
}

func spentSoFar() Spent {
	_, spent := family.Workload()
	return spent
}

// awaitPID returns the process id that a script writes to a file.
func awaitPID(t *testing.T, path string) (pid int) {
	t.Helper()
	Eventually(t, "a process id in "+path, func() bool {
		content, _ := os.ReadFile(path)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(content)))
		return pid > 0
	})
	return pid
}

// hungProgram is one whose exec waits in the kernel, as on a dead file system.
// A lease on its file does that, for 45 s or until it is released.
type hungProgram struct{ *os.File }

func newHungProgram(t *testing.T) hungProgram {
	t.Helper()
	file, err := os.Open(WriteFile(t, filepath.Join(t.TempDir(), "hung"), "#!/bin/sh\nexit 7\n"))
	Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	Want(t, err == nil, "file leases in the temporary directory")
	return hungProgram{file}
}

func (p hungProgram) helper() Helper { return Helper{Path: p.Name(), Argv: []string{"hung"}} }

// awaitExec waits until somebody has asked for the lease to be given up.
func (p hungProgram) awaitExec(t *testing.T) {
	t.Helper()
	Eventually(t, "the exec to hang", func() bool {
		lease, _ := unix.FcntlInt(p.Fd(), unix.F_GETLEASE, 0)
		return lease != unix.F_WRLCK
	})
}

func (p hungProgram) release(t *testing.T) {
	t.Helper()
	_, err := unix.FcntlInt(p.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	Must(t, err)
}

func TestAHungExecHoldsUpNeitherSignalsNorReaping(t *testing.T) {
	workload := startWorkload(t, "exec sleep 600")
	program := newHungProgram(t)
	started := make(chan *Process, 1)
	go func() {
		helper, _ := family.Start(program.helper())
		started <- helper
	}()
	program.awaitExec(t)

	Equal(t, "the workload is all that counts as workload", slices.Equal(workloadPIDs(), []int{workload.PID}), true)
	workload.Signal(syscall.SIGTERM)
	<-workload.Done
	Equal(t, "the workload's end", workload.Status.Signal(), syscall.SIGTERM)
	if len(started) > 0 {
		t.Fatal("the signal had to wait until the exec was over")
	}

	program.release(t)
	helper := <-started
	<-helper.Done
	Equal(t, "the helper's exit status", helper.Status.ExitStatus(), 7)
}

func TestAHungExecIsGivenUpOn(t *testing.T) {
	closed := make(chan struct{})
	close(closed)
	for name, c := range map[string]struct {
		cancel  chan struct{}
		timeout time.Duration
		want    error
	}{
		"at the time limit": {nil, 10 * time.Millisecond, ErrTimeout},
		"when cancelled":    {closed, ample, ErrCancelled},
	} {
		t.Run(name, func(t *testing.T) {
			program := newHungProgram(t)
			helper := program.helper()
			helper.Cancel = c.cancel
			_, err := family.Output(helper, false, c.timeout)
			Equal(t, "given up on", errors.Is(err, c.want), true)
			Eventually(t, "the helper to be killed", func() bool { return len(proc.Host.Descendants(os.Getpid(), nil)) == 0 })
			// A lease that has run out can no longer be released.
			program.release(t)
		})
	}
}

// adoptEarlierOwner leaves the family as it would be had a helper's child, since
// reaped by that helper, had this id before.
func adoptEarlierOwner(t *testing.T, pid int) *Process {
	t.Helper()
	stat, err := proc.Host.Stat(pid)
	Must(t, err)
	stat.StartTicks--
	return family.Adopt(stat)
}

func TestAReusedIDHidesNoProcessOfTheWorkload(t *testing.T) {
	dir := t.TempDir()
	workload := startWorkload(t, "sleep 600 & echo $! >"+dir+"/pid")
	orphan := awaitPID(t, dir+"/pid")
	<-workload.Done

	earlier := adoptEarlierOwner(t, orphan)
	Equal(t, "the earlier owner has ended", earlier.Ended(), true)
	Equal(t, "the living orphan is counted", slices.Contains(workloadPIDs(), orphan), true)

	family.mu.Lock()
	family.spent = Spent{}
	family.mu.Unlock()
	adoptEarlierOwner(t, orphan)
	Must(t, syscall.Kill(orphan, syscall.SIGKILL))
	Eventually(t, "the orphan to be reaped", func() bool { return syscall.Kill(orphan, 0) != nil })
	// Its peak memory would not show that: the kernel gives 0 for a process that was killed so young.
	Equal(t, "the ended orphan is counted", spentSoFar().CPU > 0, true)
}

func TestAReusedIDCanBeAdoptedAgain(t *testing.T) {
	dir := t.TempDir()
	startHelper(t, shell("sleep 600 & echo $! >"+dir+"/pid; wait"))
	pid := awaitPID(t, dir+"/pid")
	adoptEarlierOwner(t, pid).Signal(syscall.SIGKILL)

	stat, err := proc.Host.Stat(pid)
	Must(t, err)
	present := family.Adopt(stat)
	Equal(t, "the id's present owner has ended", present.Ended(), false)
	present.Signal(syscall.SIGKILL)
	Eventually(t, "it to end", present.Ended)
}

func TestOnlyTheWorkloadAndServicesAreCounted(t *testing.T) {
	workload := startWorkload(t, "exec sleep 600")
	helper := startHelper(t, shell("exec sleep 600"))
	asService := shell("exec sleep 600")
	asService.Service = true
	service := startHelper(t, asService)

	counted := workloadPIDs()
	Equal(t, "the workload is counted", slices.Contains(counted, workload.PID), true)
	Equal(t, "the service is counted", slices.Contains(counted, service.PID), true)
	Equal(t, "the helper is counted", slices.Contains(counted, helper.PID), false)

	family.KillWorkload()
	<-service.Done
	Equal(t, "KillWorkload ended the helper", helper.Ended(), false)
}

func TestWhatRanBeforeBeginIsNoWorkload(t *testing.T) {
	dir := t.TempDir()
	<-startHelper(t, shell("sleep 600 & echo $! >"+dir+"/pid")).Done
	stray := awaitPID(t, dir+"/pid")
	Equal(t, "the stray is counted at first", slices.Contains(workloadPIDs(), stray), true)

	family.Begin()
	Equal(t, "processes counted", len(workloadPIDs()), 0)
	Must(t, syscall.Kill(stray, syscall.SIGKILL))
	Eventually(t, "the stray to be reaped", func() bool { return syscall.Kill(stray, 0) != nil })
	Equal(t, "spent", spentSoFar(), Spent{})
}

func TestOnlyHelpersKilledByOthersAreCounted(t *testing.T) {
	family.Begin()
	ours := startHelper(t, shell("exec sleep 600"))
	ours.Signal(syscall.SIGKILL)
	<-ours.Done
	Equal(t, "killed by others, after our own kill", spentSoFar().HelpersKilled, 0)

	theirs := startHelper(t, shell("kill -KILL $$"))
	<-theirs.Done
	Equal(t, "killed by others", spentSoFar().HelpersKilled, 1)
}

func TestKillTreeReachesGrandchildren(t *testing.T) {
	dir := t.TempDir()
	helper := startHelper(t, shell("sleep 600 & echo $! >"+dir+"/pid; wait"))
	grandchild := awaitPID(t, dir+"/pid")
	Equal(t, "ended before the kill", helper.Wait(time.Millisecond), false)
	helper.KillTree()
	Equal(t, "ended after the kill", helper.Wait(ample), true)
	Eventually(t, "the grandchild to end", func() bool { return !proc.Host.IsRunning(grandchild) })
}

func TestEachOfManyQuickChildrenGetsItsOwnStatus(t *testing.T) {
	const children = 24
	statuses := make([]chan int, children)
	for i := range statuses {
		statuses[i] = make(chan int, 1)
		go func() {
			defer close(statuses[i])
			if process, err := family.Start(shell("exit " + strconv.Itoa(i+1))); err == nil {
				<-process.Done
				statuses[i] <- process.Status.ExitStatus()
			}
		}()
	}
	for i, status := range statuses {
		Equal(t, "exit status", <-status, i+1)
	}
}

func TestAProgramThatCannotRunLeavesNoChild(t *testing.T) {
	_, err := family.StartWorkload("/missing", []string{"missing"}, nil)
	Equal(t, "the workload does not exist", errors.Is(err, fs.ErrNotExist), true)
	_, err = family.Start(Helper{Path: t.TempDir(), Argv: []string{"directory"}})
	Equal(t, "the helper may not be run", errors.Is(err, fs.ErrPermission), true)
	Eventually(t, "both to be reaped", func() bool { return len(proc.Host.Descendants(os.Getpid(), nil)) == 0 })
}

func TestAWorkloadWithoutAnInterpreterLineIsAShellScript(t *testing.T) {
	script := WriteFile(t, filepath.Join(t.TempDir(), "script"), "exit $1\n")
	Must(t, os.Chmod(script, 0o755))
	workload, err := family.StartWorkload(script, []string{"script", "9"}, nil)
	Must(t, err)
	<-workload.Done
	Equal(t, "exit status", workload.Status.ExitStatus(), 9)
}
