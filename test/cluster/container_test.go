package cluster

import (
	"os"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func (u *user) withContainer() *user {
	WriteFile(u.t, u.path("container.sh"), Content(u.t, InCheckout("test/cluster/container.sh")))
	Want(u.t, u.start("unshare --map-root-user --mount true").Finish().ProcessState.Success(), "user namespaces")
	return u
}

func TestAContainersFilesOutliveIt(t *testing.T) {
	u := logIn(t).withContainer()
	needCgroups(t)
	// The user is themselves in one, and root in the other.
	for _, id := range []string{"7001", "0"} {
		b := u.sbatch("--array=4 -w n1 --mem=1000M", "srun bash container.sh "+id+" - gpuwrap -- true")
		r := b.finish()
		Equal(t, "what is said as "+id, b.output(), "gpuwrap: the Epilog will archive this run when the job ends, as its archive would end with the container\n")
		Equal(t, "the archive", r.Jobs[0].Archive, "/home/user1/gpuwrap/testbed/"+b.id+"_4")
		run := u.runs(b.id + "_4")[0]
		Equal(t, "the manifest", run.Manifest.Source, "prolog")
		Equal(t, "where the limit was read", strings.HasSuffix(run.Limits.MemoryCgroup, "/step_0"), true)
		Equal(t, "the limit", *run.Limits.MemoryBytes, 1000<<20)
	}
}

func TestARemappedRootIsStillItsUser(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withContainer()
	inside := "/mnt/" + strings.TrimPrefix(u.work, "/home/user1/")
	b := u.sbatch("-w n1 --gres=gpu:1", "srun bash container.sh 0 /mnt gpuwrap --duration 1s -- probe ranges 3 say up idle "+inside+"/go")
	b.await("up\n", 1)
	Eventually(t, "the first window", func() bool { return len(u.archived(b.id, "runs/*/window-0.*")) > 0 })
	u.run("gpuwrap capture --duration 200ms " + b.id)
	// The Epilog must find the archive by its name on the node.
	u.run("scancel --signal=KILL " + b.id + ".0")
	r := b.finish()
	Equal(t, "windows", len(r.Traces), 2)
	Equal(t, "the first", r.Traces[0].NVTXRanges, 3)
	Equal(t, "manifests", len(u.archived(b.id, "manifest.*")), 1)
}

func TestAnOutputDirectoryInAContainerIsFoundByItsJob(t *testing.T) {
	u := logIn(t).withContainer()
	inside := "/mnt/" + strings.TrimPrefix(u.work, "/home/user1/")
	r := u.sbatch("-w n1", "srun bash container.sh 7001 /mnt env HOME=/nowhere gpuwrap --output "+inside+"/out -- true").finish()
	Equal(t, "the archive", r.Jobs[0].Archive, u.work+"/out")
}

func TestWithoutHooksALosingContainerIsNamedAtTheStart(t *testing.T) {
	u := logIn(t).withContainer()
	script := strings.ReplaceAll(Content(t, u.path("container.sh")), " /run/gpuwrap /var/spool/gpuwrap", "")
	Must(t, os.WriteFile(u.path("container.sh"), []byte(script), 0o644))
	run := u.start("srun bash container.sh 7001 - gpuwrap -- true").Exits(0)
	Contains(t, run.Err.String(), "will be lost with the container", "--container-mount-home")
}
