package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestHooksAlwaysSucceed(t *testing.T) {
	for _, name := range []string{"prolog", "epilog"} {
		for _, env := range [][]string{{}, {"SLURM_JOB_ID=../x", "SLURM_JOB_UID=1"}, {"SLURM_JOB_ID=1"}} {
			command := exec.Command(filepath.Join(prefix, "libexec/gpuwrap", name))
			command.Env = env
			Contains(t, Start(t, command).Exits(0).Err.String(), "is not set to a number")
		}
	}
}

// node runs the hooks as the calling user, on directories of its own.
type node struct{ *user }

func newNode(t *testing.T) node {
	u := newUser(t).withGPU()
	WriteFile(t, u.path("dcgmi"), Content(t, prefix+"/bin/dcgmi"))
	node{u}.configure("")
	return node{u.with("SLURM_JOB_ID=7", "SLURM_JOB_GPUS=0", "SLURMD_NODENAME=n1", "SLURM_CONF="+WriteFile(t, u.path("slurm.conf"), ""), "GPUWRAP_PROFILE=off",
		fmt.Sprint("SLURM_JOB_UID=", os.Getuid()), fmt.Sprint("SLURM_JOB_GID=", os.Getgid()), "GPUWRAP_STATE_DIR="+u.path("state"))}
}

func (n node) configure(more string) {
	WriteFile(n.t, n.path("site.toml"), fmt.Sprintf("state_dir = %q\nspool_dir = %q\ndcgmi = %q\n%s", n.path("state"), n.path("spool"), n.path("dcgmi"), more))
}

// job gives the hooks and tasks another job, with these GPUs.
func (n node) job(id int, gpus string, more ...string) node {
	return node{n.with(fmt.Sprint("SLURM_JOB_ID=", id), "SLURM_JOB_GPUS="+gpus).with(more...)}
}

func (n node) hook(name string) string {
	return n.gpuwrap("hook " + name + " --config site.toml").Exits(0).Err.String()
}

func (n node) reservations() []ledger.Reservation {
	var l ledger.Ledger
	if err := safefile.ReadJSON(n.path("state/ledger.json"), ledger.Format, &l); err != nil {
		n.t.Fatal(err)
	}
	return l.Reservations
}

func TestHooksInAnyOrder(t *testing.T) {
	n := newNode(t)
	Equal(t, "an Epilog with no state", n.hook("epilog"), "")
	Equal(t, "two Prologs", n.hook("prolog")+n.hook("prolog"), "")
	Equal(t, "reservations", len(n.reservations()), 1)
	Equal(t, "UUID", n.reservations()[0].GPUs[0].UUID, "GPU-stub")
	Equal(t, "lines from two Epilogs", strings.Count(n.hook("epilog")+n.hook("epilog"), "\n"), 1)
	Equal(t, "reservations", len(n.reservations()), 0)
	Equal(t, "files left", fmt.Sprint(Glob(n.home, "spool/*"), Glob(n.home, "state/jobs/*"), Glob(n.home, "gpuwrap")), "[] [] []")
}

func TestPrologOutlivesHungNVMLAndDamage(t *testing.T) {
	n := newNode(t)
	n.withGPU("hang")
	WriteFile(t, n.path("state/ledger.json"), "{broken")
	n.touch("spool")
	Contains(t, n.hook("prolog"), "no answer", "rebuilding the ledger", "making the spool")
	Equal(t, "the GPU's number", *n.reservations()[0].GPUs[0].Position, 0)
	n.withGPU().gpuwrap("-- probe exit 3").Exits(3)
	Equal(t, "exit code", *n.report("7").Tasks[0].ExitCode, 3)
}

func TestSpoolStaysUntilItsCopyIsMade(t *testing.T) {
	n := newNode(t)
	n.hook("prolog")
	n.touch("gpuwrap")
	Contains(t, n.gpuwrap("-- probe exit 3").Exits(3).Err.String(), "the Epilog will try again")
	run := Glob(n.home, "spool/*/runs/*")[0]
	_ = syscall.Mkfifo(run+"/fifo", 0o600)
	_ = os.Symlink("/etc/passwd", run+"/link")
	n.hook("epilog")
	Eventually(t, "the archiver to fail", func() bool { return strings.Contains(n.hook("archive"), "stays for a later try") })
	_ = os.Remove(n.path("gpuwrap"))
	Eventually(t, "the spool to go", func() bool { n.hook("archive"); return len(Glob(n.home, "spool/*")) == 0 })
	Equal(t, "exit code", *n.report("7").Tasks[0].ExitCode, 3)
	Equal(t, "archived files", len(n.archived("*")), 1)
}
