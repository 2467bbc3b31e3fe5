package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// configure gives the cluster a site file until the end of the test.
func (u *user) configure(content string) {
	WriteFile(u.t, u.path("site.toml"), content)
	root := u.as("root")
	root.run("install -D -m 644 " + u.work + "/site.toml /etc/gpuwrap/gpuwrap.toml")
	u.t.Cleanup(func() { root.run("rm -rf /etc/gpuwrap") })
}

func (u *user) waitingOnN1() []upkeep.Waiting {
	var status upkeep.Status
	Must(u.t, json.Unmarshal([]byte(u.as("root").on("n1").run("gpuwrap status --json")), &status))
	return status.Waiting
}

// awaitFailedTry waits until a job has ended, and its first archiver has failed.
func (b batch) awaitFailedTry() (failed upkeep.Waiting) {
	Eventually(b.t, "the archiver to fail", func() bool {
		waiting := b.waitingOnN1()
		at := slices.IndexFunc(waiting, func(w upkeep.Waiting) bool { return w.Job == b.id && w.Tries > 0 && w.Error != spool.Unfinished })
		if at >= 0 {
			failed = waiting[at]
		}
		return at >= 0
	})
	return failed
}

func TestNothingIsLostToADestinationThatFails(t *testing.T) {
	u := logIn(t)
	root := u.as("root").on("n1")
	for fault, options := range map[string][2]string{"no space left": {"size=4k", "size=50m"}, "read-only file system": {"ro", "rw"}} {
		root.run("mkdir -p /run/dest; mount -t tmpfs -o mode=1777," + options[0] + " tmpfs /run/dest")
		b := u.sbatch("-w n1", "gpuwrap --profile=trace --output /run/dest/job -- probe ranges 7 exit 3; echo status $?").await("status 3", 1)
		Contains(t, b.awaitFailedTry().Error, fault)
		Contains(t, root.run("gpuwrap status"), "Waiting to be archived", fault)
		Contains(t, root.start("gpuwrap doctor").Exits(1).Out.String(), "problem  archives-waiting")
		root.run("mount -o remount," + options[1] + " /run/dest")
		Eventually(t, "the timer to archive it", func() bool {
			root.run("gpuwrap hook timer")
			return len(u.waitingOnN1()) == 0
		})
		Equal(t, "ranges", u.on("n1").report("/run/dest/job").Totals.NVTXRanges, 7)
		root.run("umount /run/dest")
	}
}

// The destination is a FUSE mount whose server never answers, as with a dead NFS server.
func TestAHungDestinationHoldsNeitherTheNodeNorOtherJobs(t *testing.T) {
	u := logIn(t)
	root := u.as("root").on("n1")
	Want(t, root.start("test -c /dev/fuse").Finish().Status == 0, "/dev/fuse")
	b := u.sbatch("-w n1", "mkdir dest; gpuwrap --output dest/job -- probe say up await go").await("up\n", 1)
	Eventually(t, "its record", func() bool { return len(Glob(dir, "n1/spool/gpuwrap", b.id+".*/runs/*/run.json")) > 0 })
	server := root.start(`exec 3<>/dev/fuse; mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other hung ` + u.work + `/dest; echo hung; probe await ` + u.work + "/mend").Await("hung")
	u.run("scancel --signal=KILL --full " + b.id)
	Eventually(t, "the node to be free", func() bool { return u.run("squeue --noheader") == "" })
	Equal(t, "another job", endings(u.sbatch("-w n1", "gpuwrap -- true").finish()), "0")
	Contains(t, root.run("gpuwrap status"), b.id, spool.Unfinished)
	u.touch("mend")
	server.Finish()
	root.run("umount -l " + u.work + "/dest")
	Eventually(t, "a retry", func() bool {
		root.run("gpuwrap status --reconcile")
		return len(u.waitingOnN1()) == 0
	})
	Equal(t, "the job", endings(u.report("dest/job")), "killed")
}

func TestTheSpoolKeepsItsLimitsAndSaysWhatItDrops(t *testing.T) {
	u := logIn(t)
	root := u.as("root").on("n1")
	u.run("mkdir -m 500 closed")
	submit := func(megabytes int) batch {
		b := u.sbatch("-w n1", fmt.Sprintf(`gpuwrap --nsys /bin/false --profile=trace --output closed/$SLURM_JOB_ID -- true
			cd /var/spool/gpuwrap; spool=$(grep -o '/var/spool/[^"]*' /run/gpuwrap/jobs/$SLURM_JOB_ID.json); cd $spool/runs/*; head -c %dM /dev/zero >window-0.qdstrm`, megabytes))
		b.awaitFailedTry()
		return b
	}
	small := submit(1)
	large := submit(4)
	u.configure("spool_limit = '4.5M'")
	Equal(t, "a drop while another archiver has it", strings.Contains(root.run("flock /var/spool/gpuwrap/"+large.id+".* gpuwrap hook archive 2>&1"), "dropped"), false)
	Contains(t, root.run("gpuwrap hook archive 2>&1"), "job "+large.id+": dropped the raw traces of user user1, 4.00 MiB, as the waiting spools exceed spool_limit")
	Equal(t, "the small job's trace", len(Glob(dir, "n1/spool/gpuwrap", small.id+".*/runs/*/*.qdstrm")), 1)
	u.run("chmod 700 closed; mkdir -m 500 closed/" + small.id)
	root.run("gpuwrap hook archive")
	Equal(t, "the large job's trace", Verdicts(u.report("closed/"+large.id)), "missing:dropped")
	u.configure("spool_retention = '1s'")
	Contains(t, root.run("sleep 1; gpuwrap hook archive 2>&1"), "job "+small.id+": dropped all the files of user user1", "spool_retention")
}

func TestAHostileSpoolAndOddNamesCannotMoveRoot(t *testing.T) {
	u := logIn(t)
	root := u.as("root").on("n1")
	root.run("mkdir -p /run/secret/runs; echo secret >/run/secret/run.json; chmod -R go= /run/secret")
	WriteFile(t, u.path("odd"), "$(touch /run/owned)`id`\n../../x\x1b[2J gpuwrap:counters\"")
	b := u.sbatch(`-w n1 --gres=gpu:1 --job-name="$(cat odd)" --comment="$(cat odd)"`, `gpuwrap --profile=off -- sleep 0.1
		cd $(grep -o '/var/spool/[^"]*' /run/gpuwrap/jobs/$SLURM_JOB_ID.json)/runs
		mv ../runs ../moved; rm ../manifest.json; ln -s /run/secret link; mkfifo fifo; mkdir -p closed/inner fifos; mkfifo fifos/run.json; chmod 0 closed
		cd attempt*; ln -s /run/secret/run.json window-0.nsys-rep; mkfifo window-1.qdstrm; truncate -s 1T window-2.qdstrm`)
	r := b.finish()
	Contains(t, r.Jobs[0].Name, "$(touch /run/owned)")
	Equal(t, "what root's files came to", root.run("cat /run/secret/run.json; ls /run/secret; test ! -e /run/owned"), "secret\nrun.json\nruns\n")
	Equal(t, "the archive's traces", u.run("cd ~/gpuwrap/testbed/"+b.id+"; find . -name 'window*' -printf '%f\n'; find . ! -user user1"), "window-2.removed\n")
	Equal(t, "a control sequence", strings.Contains(u.run("gpuwrap report "+b.id+"; gpuwrap ls"), "\x1b"), false)
}

func TestASiteCanLimitOrSwitchOffGpuwrap(t *testing.T) {
	u := logIn(t)
	const job = `srun --quiet -w n1 --gres=gpu:1 gpuwrap --profile=trace --duration=1h -- sh -c 'test -e /run/gpuwrap/jobs/$SLURM_JOB_ID.json && echo hooked; echo ${GPUWRAP_SHARE:+adjusted}; probe ranges 1 exit 3'`
	for site, want := range map[string][2]string{
		"enabled = false":       {"\n", "switched off here"},
		"partitions = 'urgent'": {"\n", "switched off here"},
		"\xff\xfe[[[ = \n":      {"hooked\nadjusted\n", "ignoring a site setting"},
		"max_profile = 'off'":   {"hooked\nadjusted\n", "profile is lowered to off"},
	} {
		u.configure(site)
		p := u.start(job).Exits(3)
		Equal(t, site, p.Out.String(), want[0])
		Contains(t, p.Err.String(), want[1])
	}
	u.configure("max_duration = '1s'")
	b := u.sbatch("-w n1", "gpuwrap --profile=trace --delay=0.1 -- probe tick 4000")
	Equal(t, "the window was cut to the ceiling", b.finish().Traces[0].DurationNS < 3e9, true)
}

func TestDoctorIsContentWithThisCluster(t *testing.T) {
	u := logIn(t)
	needCgroups(t)
	withScenario(t, func(usual string) string { return usual + "hostengine\n" })
	Contains(t, u.run("srun -w n1 --gres=gpu:1 gpuwrap doctor"), "has its manifest", "NVML shows 1 GPU", "0 problems, 0 warnings")
}
