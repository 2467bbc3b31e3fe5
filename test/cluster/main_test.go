// Package cluster runs jobs as ordinary users on a real two-node Slurm, with
// the product installed at its real paths and its hooks in slurm.conf.
package cluster

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

var (
	nodes = []string{"n1", "n2"}
	// dir holds the cluster's disks: home, and run, spool and tmp under each node's name.
	dir        string
	hasCgroups bool
	// hosts maps each host's name to one of its processes.
	hosts    = map[string]int{}
	shutDown = func() {}
	anyNsys  = sync.OnceValue(AnyNsys)
)

func TestMain(m *testing.M) {
	code := m.Run()
	shutDown()
	if dir != "" {
		_ = os.RemoveAll(dir)
	}
	os.Exit(code)
}

var startCluster = sync.OnceValue(func() (err error) {
	dir, err = os.MkdirTemp("", "gpuwrap-cluster-")
	if err != nil {
		return err
	}
	root := filepath.Join(dir, "root")
	if err := cmp.Or(os.Chmod(dir, 0o755), Install(root), os.Symlink(anyNsys(), root+"/usr/bin/nsys")); err != nil {
		return err
	}
	script := exec.Command(InCheckout("test/cluster/start.sh"), dir)
	script.Env = append(os.Environ(), "GPUWRAP_TEST_TOOLS="+Tools())
	script.Stderr = os.Stderr
	// The cluster runs until its stdin closes.
	lifeline, _ := script.StdinPipe()
	output, _ := script.StdoutPipe()
	if err := script.Start(); err != nil {
		return err
	}
	shutDown = func() {
		_ = lifeline.Close()
		_ = script.Wait()
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the cluster did not start: %w", err)
	}
	hasCgroups = strings.Contains(line, "cgroups=yes")
	for _, stat := range proc.Host.Descendants(script.Process.Pid, nil) {
		switch stat.Name {
		case "slurmctld":
			hosts["login"] = stat.PID
		case "slurmd":
			// Its last argument is a file in the node's directory.
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", stat.PID))
			hosts[filepath.Base(filepath.Dir(string(line)))] = stat.PID
		}
	}
	return nil
})

// user is somebody logged in on one of the cluster's hosts.
type user struct {
	t          *testing.T
	name, host string
	// work is the working directory, as the cluster sees it.
	work string
	env  []string
}

// logIn starts the cluster if need be. Afterwards it ends the test's jobs, and
// checks that they have left the nodes as they found them.
func logIn(t *testing.T) *user {
	_, err := exec.LookPath("slurmctld")
	Need(t, err == nil && os.Geteuid() == 0, "Slurm, run as root")
	Need(t, anyNsys() != "", "nsys")
	if err := startCluster(); err != nil {
		t.Fatal(err)
	}
	u := &user{t: t, name: "user1", host: "login", work: "/"}
	u.work = strings.TrimSpace(u.run("mktemp -d -p ~"))
	t.Cleanup(func() {
		u.as("root").run("scancel --signal=KILL --full --partition=main 2>/dev/null; scancel --partition=main; scancel --partition=urgent")
		Eventually(t, "the queue to empty", func() bool { return u.run("squeue --noheader") == "" })
		Eventually(t, "the spools to go", func() bool { return len(Glob(dir, "n?/spool/gpuwrap/*")) == 0 })
		Equal(t, "drained nodes", u.run("sinfo --noheader --list-reasons"), "")
		Equal(t, "announced manifests", len(Glob(dir, "n?/run/gpuwrap/jobs/*")), 0)
		for _, node := range nodes {
			Equal(t, "reservations on "+node, len(ledgerOf(t, node).Reservations), 0)
		}
		Eventually(t, "the user's processes to end", func() bool { return u.as("root").run("pgrep -u user1,user2 || true") == "" })
	})
	return u
}

func (u *user) as(name string) *user {
	other := *u
	other.name = name
	other.work = "/"
	return &other
}

func (u *user) on(host string) *user {
	other := *u
	other.host = host
	return &other
}

func (u *user) command(script string) *exec.Cmd {
	args := []string{
		"--target", strconv.Itoa(hosts[u.host]), "--mount", "--net", "--uts", "--ipc", "--pid",
		"setpriv", "--reuid", u.name, "--regid", u.name, "--init-groups",
		"env", "-i", "--chdir", u.work, "HOME=/home/" + u.name, "USER=" + u.name, "PATH=/usr/sbin:/usr/bin:/bin",
	}
	return exec.Command("nsenter", append(append(args, u.env...), "bash", "-c", script)...)
}

func (u *user) start(script string) *Process {
	u.t.Helper()
	return Start(u.t, u.command(script))
}

// run returns the output of a script that has to succeed.
func (u *user) run(script string) string {
	u.t.Helper()
	command := u.command(script)
	var complaints Output
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s%s", script, err, output, &complaints)
	}
	return string(output)
}

// path is where the test itself finds a file of the working directory.
func (u *user) path(name string) string { return filepath.Join(dir, u.work, name) }

func (u *user) touch(name string) { WriteFile(u.t, u.path(name), "") }

// batch is a job that was submitted with sbatch.
type batch struct {
	*user
	id string
}

func (u *user) sbatch(flags, script string) batch {
	u.t.Helper()
	WriteFile(u.t, u.path("job.sh"), "#!/bin/bash\n"+script+"\n")
	return batch{u, strings.TrimSpace(u.run("sbatch --parsable --output=%A.out --open-mode=append " + flags + " job.sh"))}
}

func (b batch) output() string {
	content, _ := os.ReadFile(b.path(b.id + ".out"))
	return string(content)
}

func (b batch) await(text string, times int) batch {
	b.t.Helper()
	defer func() {
		if b.t.Failed() {
			b.t.Log("the job's output:\n" + b.output())
		}
	}()
	Eventually(b.t, fmt.Sprintf("%q %d times", text, times), func() bool { return strings.Count(b.output(), text) >= times })
	return b
}

// finish waits until the job has left the queue and its spools are archived.
func (b batch) finish() *report.Report {
	b.t.Helper()
	Eventually(b.t, "job "+b.id+" to end", func() bool { return b.run("squeue --noheader --jobs="+b.id) == "" })
	Eventually(b.t, "its spools to go", func() bool { return len(Glob(dir, "n?/spool/gpuwrap", b.id+".*")) == 0 })
	return b.report(b.id)
}

func (u *user) report(args string) *report.Report {
	u.t.Helper()
	return u.start("gpuwrap report --json " + args).Report()
}

// archived lists the files of a job's archive that match a pattern.
func (u *user) archived(id, pattern string) []string {
	return Glob(dir, "home", u.name, "gpuwrap/testbed", id, pattern)
}

func (u *user) runs(id string) (runs []*job.Run) {
	for _, runDir := range u.archived(id, "runs/*") {
		if run, err := archive.ReadRun(runDir); err == nil {
			runs = append(runs, run)
		}
	}
	return runs
}

// column joins one fact of each task.
func column(r *report.Report, fact func(report.Task) any) string {
	var facts []string
	for _, task := range r.Tasks {
		facts = append(facts, fmt.Sprint(fact(task)))
	}
	return strings.Join(facts, " ")
}

// endings lists the tasks' exit codes, with "killed" for a task that left none.
func endings(r *report.Report) string {
	return column(r, func(task report.Task) any {
		if task.ExitCode == nil {
			return task.State
		}
		return *task.ExitCode
	})
}

func needCgroups(t *testing.T) { Want(t, hasCgroups, "cgroup v1 controllers") }
