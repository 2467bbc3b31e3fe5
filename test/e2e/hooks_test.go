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
	n := node{newUser(t).withGPU()}
	Must(t, os.Symlink(prefix+"/bin/dcgmi", n.path("dcgmi")))
	n.installHooks()
	n.configure("")
	return node{n.with(
		"SLURM_JOB_ID=7", "SLURM_JOB_GPUS=0", "SLURMD_NODENAME=n1", "SLURM_CONF="+WriteFile(t, n.path("slurm.conf"), ""),
		fmt.Sprint("SLURM_JOB_UID=", os.Getuid()), fmt.Sprint("SLURM_JOB_GID=", os.Getgid()),
		"GPUWRAP_PROFILE=off", "GPUWRAP_STATE_DIR="+n.path("state"),
	)}
}

// installHooks gives the node's hooks an installation of their own. They pass the GPU helper
// no variables, so there the helper is a script that points the real one at the stub NVML.
func (n node) installHooks() {
	Must(n.t, os.Mkdir(n.path("hooks"), 0o755))
	Must(n.t, os.Link(prefix+"/bin/gpuwrap", n.path("hooks/gpuwrap")))
	Must(n.t, os.Symlink(prefix, n.path("hooks/prefix")))
	Must(n.t, os.Symlink(InCheckout("test/e2e/testdata/hooks-gpu-helper.sh"), n.path("hooks/gpuwrap-gpu")))
}

// configure leaves out the node's sampler, which would outlive a test that ends without its Epilogs.
func (n node) configure(more string) { n.configureOnly("node_sampler = false\n" + more) }

func (n node) configureOnly(more string) {
	places := fmt.Sprintf("state_dir = %q\nspool_dir = %q\nrecord_dir = %q\ndcgmi = %q\n",
		n.path("state"), n.path("spool"), n.path("records"), n.path("dcgmi"))
	Must(n.t, safefile.WriteBytes(n.path("site.toml"), []byte(places+more)))
}

// job gives the hooks and tasks another job, with these GPUs.
func (n node) job(id int, gpus string, more ...string) node {
	return node{n.with(fmt.Sprint("SLURM_JOB_ID=", id), "SLURM_JOB_GPUS="+gpus).with(more...)}
}

// hook runs a hook, and returns what it logged.
func (n node) hook(name string) string {
	n.t.Helper()
	return Start(n.t, n.command(n.path("hooks/gpuwrap"), "hook", name, "--config", "site.toml")).Exits(0).Err.String()
}

func (n node) ledger() (l ledger.Ledger) {
	Must(n.t, safefile.ReadJSON(n.path("state/ledger.json"), ledger.Format, &l))
	return l
}

func (n node) reservations() []ledger.Reservation { return n.ledger().Reservations }

// archiveAll runs the archiver until no spool is left. One run may find a spool claimed by the Epilog's own archiver.
func (n node) archiveAll() {
	Eventually(n.t, "the spools to go", func() bool {
		n.hook("archive")
		return len(Glob(n.home, "spool/*")) == 0
	})
}

func TestHooksInAnyOrder(t *testing.T) {
	n := newNode(t)
	Equal(t, "the log of an Epilog with no state", n.hook("epilog"), "")
	Equal(t, "the log of a Prolog", n.hook("prolog"), "")
	Equal(t, "the log of a second Prolog", n.hook("prolog"), "")
	Equal(t, "reservations", len(n.reservations()), 1)
	Equal(t, "UUID", n.reservations()[0].GPUs[0].UUID, "GPU-stub")
	Equal(t, "lines from an Epilog", strings.Count(n.hook("epilog"), "\n"), 1)
	Equal(t, "the log of a second Epilog", n.hook("epilog"), "")
	Equal(t, "reservations", len(n.reservations()), 0)
	for _, pattern := range []string{"spool/*", "state/jobs/*", "gpuwrap"} {
		Equal(t, "files that match "+pattern, len(Glob(n.home, pattern)), 0)
	}
}

func TestTheHooksGPUHelperGetsAFixedEnvironment(t *testing.T) {
	n := newNode(t).job(7, "0", "NVIDIA_VISIBLE_DEVICES=none")
	n.hook("prolog")
	Equal(t, "its environment", Content(t, n.path("hooks/environment")), "PATH=/usr/sbin:/usr/bin:/sbin:/bin\n")
}

func TestTheSyncCommandWorksOnTheSpoolThatItIsGiven(t *testing.T) {
	n := newNode(t)
	n.hook("prolog")
	Equal(t, "the log for a sound spool", n.gpuwrap("hook sync", Glob(n.home, "spool/*")[0]).Exits(0).Err.String(), "")
	n.touch("broken/manifest.json/file")
	Contains(t, n.gpuwrap("hook sync broken").Exits(0).Err.String(), "syncing the spool: broken/manifest.json")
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
	Must(t, syscall.Mkfifo(run+"/fifo", 0o600))
	Must(t, os.Symlink(n.path("site.toml"), run+"/link"))
	n.hook("epilog")
	Eventually(t, "the archiver to fail", func() bool { return strings.Contains(n.hook("archive"), "stays for a later try") })
	Must(t, os.Remove(n.path("gpuwrap")))
	n.archiveAll()
	Equal(t, "exit code", *n.report("7").Tasks[0].ExitCode, 3)
	Equal(t, "archived files", len(n.archived("*")), 1)
}

func TestASpoolWithADamagedManifestIsShownAndArchived(t *testing.T) {
	n := newNode(t)
	n.hook("prolog")
	n.touch("gpuwrap") // a file in the archive's place keeps the run in the spool
	n.gpuwrap("-- probe exit 3").Exits(3)
	Must(t, os.Remove(n.path("gpuwrap")))
	// A crash empties the manifest and the state directory, and no Epilog runs.
	WriteFile(t, Glob(n.home, "spool/*/manifest.json")[0], "")
	Must(t, os.RemoveAll(n.path("state")))

	Contains(t, n.gpuwrap("status --config site.toml").Exits(0).Out.String(), "Waiting to be archived", "manifest.json")
	Contains(t, n.hook("timer"), "replacing the damaged manifest of job 7")
	n.archiveAll()
	Equal(t, "exit code", *n.report("7").Tasks[0].ExitCode, 3)
}
