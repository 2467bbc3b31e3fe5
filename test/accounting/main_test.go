// Package accounting runs "gpuwrap jobstats" on real jobs, with a real slurmdbd and MariaDB, and reads the result with reportseff.
package accounting

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// site is a running cluster.
type site struct {
	t *testing.T
	// dir is its /scratch, and pid is one of its processes.
	dir string
	pid int
	// flags are what "gpuwrap jobstats" needs with this release.
	flags string
}

func startSite(t *testing.T, release string) site {
	Lengthy(t)
	system := filepath.Join(Tools(), "slurmdbd-"+release)
	isInstalled := len(Glob(system, ".complete")) > 0 && len(Glob(Tools(), "reportseff/.complete")) > 0
	Want(t, isInstalled && os.Geteuid() == 0, "slurmdbd, MariaDB and reportseff, run as root")
	s := site{t: t, dir: t.TempDir()}
	Must(t, os.Chmod(s.dir, 0o755))
	Must(t, Install(filepath.Join(s.dir, "root")))

	script := exec.Command(InCheckout("test/accounting/start.sh"), system, s.dir)
	script.Env = append(os.Environ(), "GPUWRAP_TEST_TOOLS="+Tools())
	script.Stderr = os.Stderr
	lifeline, _ := script.StdinPipe()
	output, _ := script.StdoutPipe()
	Must(t, script.Start())
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = script.Wait()
	})
	_, err := bufio.NewReader(output).ReadString('\n')
	Must(t, err)
	for _, stat := range proc.Host.Descendants(script.Process.Pid, nil) {
		if stat.Name == "mariadbd" {
			s.pid = stat.PID
		}
	}
	return s
}

// in is the same site, for a subtest.
func (s site) in(t *testing.T) site {
	s.t = t
	return s
}

func (s site) command(user, script string) *exec.Cmd {
	return exec.Command("nsenter", "--target", strconv.Itoa(s.pid), "--mount", "--net", "--uts", "--ipc", "--pid", "--root", "--wd",
		"setpriv", "--reuid", user, "--regid", user, "--init-groups",
		"env", "-i", "--chdir=/tmp", "HOME=/home/"+user, "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "bash", "-ec", script)
}

func (s site) start(user, script string) *Process {
	s.t.Helper()
	return Start(s.t, s.command(user, script))
}

// run returns the output of a script of root's that has to succeed.
func (s site) run(script string) string {
	s.t.Helper()
	output, err := s.command("root", script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (s site) submit(flags, script string) (id string) {
	s.t.Helper()
	return strings.TrimSpace(s.start("user1", "sbatch --parsable --output=/dev/null "+flags+" --wrap='"+script+"'").Exits(0).Out.String())
}

// finish waits until a job's Epilogs have run, and the database has this many completed parts of it.
func (s site) finish(id string, parts int) {
	s.t.Helper()
	Eventually(s.t, "job "+id+" to end", func() bool {
		// The database may hear of a short job's end before it hears of its start, and so of its user.
		states := s.run("sacct --noheader --parsable2 --allocations --format=State,UID --jobs=" + id)
		return strings.Count(states, "COMPLETED|7001") == parts && s.run("squeue --noheader --jobs="+id) == ""
	})
}

// publish runs the command under test, and returns what it prints.
func (s site) publish(flags string) string {
	s.t.Helper()
	return s.run("gpuwrap jobstats " + s.flags + " " + flags)
}

// comment is the AdminComment of a job's latest attempt.
func (s site) comment(id string) string {
	s.t.Helper()
	return s.run("sacct --noheader --parsable2 --allocations --format=AdminComment --jobs=" + id)
}

// reportseff returns the rows that the job's owner sees, with single spaces between the columns and " / " between the rows.
func (s site) reportseff(args string) string {
	s.t.Helper()
	table := s.start("user1", "reportseff --no-color --format=JobID,GPUEff,GPUMem "+args).Exits(0).Out.String()
	var rows []string
	for line := range strings.Lines(strings.TrimSpace(table)) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(rows[1:], " / ")
}
