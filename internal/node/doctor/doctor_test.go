package doctor

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// site is a node with a doctor on it.
type site struct {
	*nodetest.Node
	t      *testing.T
	doctor Doctor
}

func newSite(t *testing.T) *site {
	node := nodetest.New(t)
	return &site{Node: node, t: t, doctor: Doctor{
		Settings: node.Config,
		env:      environ.List{"HOME=" + node.Path("home"), "USER=ann"},
		root:     node.Path(""),
		self:     node.Path("gpuwrap"),
		findPart: func(part string) (string, error) { return node.Path(part), nil },
	}}
}

func (s *site) write(name, content string) string { return WriteFile(s.t, s.Path(name), content) }

func (s *site) script(name, body string) string { return s.write(name, "#!/bin/sh\n"+body) }

func (s *site) mkdir(name string, mode os.FileMode) {
	Must(s.t, os.Mkdir(s.Path(name), 0))
	Must(s.t, os.Chmod(s.Path(name), mode))
}

func (s *site) failNVML(err error) {
	s.ListGPUs = func(context.Context) ([]gpu.Device, error) { return nil, err }
}

// enterJob puts the doctor into job 7, in a cgroup with a memory limit.
func (s *site) enterJob() {
	s.doctor.env = s.doctor.env.With("SLURM_JOB_ID=7", "SLURMD_NODENAME=n1")
	s.write("proc/self/status", "Name: gpuwrap\nCpus_allowed_list: 0-3\n")
	s.write("proc/self/cgroup", "0::/job\n")
	s.write("proc/self/mountinfo", "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")
	s.write("sys/fs/cgroup/cgroup.controllers", "cpu memory\n")
	s.write("sys/fs/cgroup/job/cgroup.controllers", "cpu memory\n")
	s.write("sys/fs/cgroup/job/memory.max", "1073741824\n")
}

// waitingSpool is that of a job which has just ended.
func (s *site) waitingSpool() spool.Spool {
	manifest := s.Manifest("7", time.Hour)
	one, err := spool.Create(s.Config.SpoolDir, manifest)
	Must(s.t, err)
	Must(s.t, one.Close(manifest))
	return one
}

// checkCase is a state of the node, and the first outcome that a check should have in it.
type checkCase struct {
	name   string
	setUp  func(*site)
	status Status
	detail string
}

func testCheck(t *testing.T, id string, cases []checkCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t)
			if c.setUp != nil {
				c.setUp(s)
			}
			s.doctor.node = s.Node.Node
			checkers := slices.DeleteFunc(s.doctor.checkers(), func(c checker) bool { return c.id != id })
			check := runAll(t.Context(), time.Hour, checkers).Checks[0]
			Equal(t, "status", check.Status, c.status)
			Contains(t, check.Detail, c.detail)
			Equal(t, "it has a fix", check.Fix != "", c.status == Warning || c.status == Problem)
		})
	}
}

func slurmConf(lines ...string) func(*site) { return func(s *site) { s.SetSlurmConf(lines...) } }

func withoutSlurm(s *site) { s.Slurm = slurm.Conf{} }

func withoutParts(s *site) {
	s.doctor.findPart = func(part string) (string, error) { return "", errors.New(part + " is not installed") }
}

func TestNewKeepsWhatIsWrongWithTheSettings(t *testing.T) {
	home := Tree(t, map[string]string{"site.toml": "lease_limt = '1h'", ".config/gpuwrap/gpuwrap.toml": "profil = 'off'"})
	d := New(home+"/site.toml", environ.List{"HOME=" + home})
	Fails(t, d.siteErr, "lease_limt")
	Fails(t, d.userErr, "profil")
}

func TestConfiguration(t *testing.T) {
	testCheck(t, "configuration", []checkCase{
		{"valid", nil, OK, "valid"},
		{"two wrong settings", func(s *site) { s.doctor.siteErr = errors.New("one\ntwo") }, Problem, "one; two"},
		{"switched off", func(s *site) { s.Config.Enabled = false }, Warning, "switched off"},
	})
}

func TestHooks(t *testing.T) {
	scripts := func(prolog, epilog string) func(*site) {
		return func(s *site) {
			s.SetSlurmConf("Prolog="+s.script("before", prolog), "Epilog="+s.script("after", epilog))
		}
	}
	links := func(s *site) {
		Must(s.t, os.Symlink(s.script("gpuwrap", ""), s.Path("prolog")))
		Must(s.t, os.Symlink(s.Path("gpuwrap"), s.Path("epilog")))
		s.SetSlurmConf("Prolog="+s.Path("prolog"), "Epilog="+s.Path("epi*"))
	}
	testCheck(t, "hooks", []checkCase{
		{"links", links, OK, "the Prolog and the Epilog are in"},
		{"the site's scripts", scripts("gpuwrap hook prolog", "/usr/libexec/gpuwrap/epilog"), OK, "the Prolog and the Epilog are in"},
		{"one commented out", scripts("gpuwrap hook prolog", "# gpuwrap hook epilog"), Problem, "only one"},
		{"none", nil, Warning, "not in slurm.conf"},
		{"a missing file", func(s *site) { s.SetSlurmConf("Prolog=" + s.Path("gpuwrap/prolog")) }, Problem, "drains a node"},
		{"no Slurm", withoutSlurm, Skipped, "no slurm.conf"},
	})
}

func TestPrologFlags(t *testing.T) {
	testCheck(t, "prolog-flags", []checkCase{
		{"Contain", slurmConf("PrologFlags=contain"), OK, "extern step"},
		{"Alloc", slurmConf("PrologFlags=Alloc"), Warning, "without Contain"},
		{"none", nil, Warning, "another node's GPUs"},
		{"no Slurm", withoutSlurm, Skipped, "no slurm.conf"},
	})
}

func TestCgroups(t *testing.T) {
	confine := func(devices string) func(*site) {
		return func(s *site) {
			s.write("cgroup.conf", "ConstrainCores=yes\nConstrainRAMSpace=YES\nConstrainDevices="+devices)
			s.SetSlurmConf("TaskPlugin=task/affinity,task/cgroup")
		}
	}
	testCheck(t, "cgroups", []checkCase{
		{"confined", confine("yes"), OK, "confines"},
		{"free devices", confine("no"), Warning, "not fully confined"},
		{"no plugin", nil, Warning, "not fully confined"},
	})
}

func TestCurrentJob(t *testing.T) {
	running := func(counters *job.Counters) func(*site) {
		return func(s *site) {
			s.enterJob()
			manifest := s.Manifest("7", 0)
			manifest.Counters = counters
			s.Start(manifest)
		}
	}
	unlimited := func(s *site) {
		running(nil)(s)
		s.write("sys/fs/cgroup/job/memory.max", "max\n")
	}
	testCheck(t, "job", []checkCase{
		{"sound", running(&job.Counters{Obstacle: job.NoLease}), OK, "job 7 has its manifest"},
		{"refused counters", running(&job.Counters{Asked: true, Obstacle: job.PauseFailed}), Problem, "asked for the counters"},
		{"no manifest", (*site).enterJob, Warning, "no Prolog has written"},
		{"no memory limit", unlimited, Warning, "no cgroup limits"},
	})
}

func TestDirectories(t *testing.T) {
	testCheck(t, "directories", []checkCase{
		{"not made yet", nil, Skipped, "not there yet"},
		{"one not made yet", func(s *site) { s.mkdir("state", 0o711) }, Skipped, "/spool"},
		{"made", func(s *site) {
			s.mkdir("state", 0o711)
			s.mkdir("spool", 0o711)
		}, OK, "are sound, and have room"},
		{"below a file", func(s *site) { s.Config.SpoolDir = s.write("file", "") + "/spool" }, Problem, "not a directory"},
		{"writable by others", func(s *site) { s.mkdir("spool", 0o777) }, Problem, "the hooks refuse it"},
		{"closed to jobs", func(s *site) { s.mkdir("state", 0o700) }, Problem, "jobs cannot enter"},
		{"full", func(s *site) { s.doctor.leastFree = math.MaxInt64 }, Problem, "has only"},
	})
}

func TestArchive(t *testing.T) {
	testCheck(t, "archive", []checkCase{
		{"writable", nil, OK, "you can write"},
		{"full", func(s *site) { s.doctor.leastFree = math.MaxInt64 }, Problem, "has only"},
		{"below a file", func(s *site) { s.write("archive", "") }, Problem, "not a directory"},
		{"over its quota", func(s *site) { s.write("home/.local/state/gpuwrap/over-quota", "") }, Problem, "trace_quota"},
	})
}

func TestNVML(t *testing.T) {
	testCheck(t, "nvml", []checkCase{
		{"sound", nil, OK, "2 GPUs"},
		{"a silent GPU", func(s *site) { s.Devices[1].UUID = "" }, Warning, "GPU 1 does not answer"},
		{"no driver", func(s *site) { s.failNVML(errors.New("Driver Not Loaded")) }, Warning, "Driver Not Loaded"},
		{"hung", func(s *site) { s.failNVML(subprocess.ErrNoAnswer) }, Problem, "NVML hangs"},
		{"no helper", withoutParts, Problem, "gpuwrap-gpu is not installed"},
	})
}

func TestHostengine(t *testing.T) {
	testCheck(t, "hostengine", []checkCase{
		{"answers", func(s *site) { s.script("dcgmi", "exit 0") }, OK, "answers at"},
		{"down", func(s *site) { s.script("dcgmi", "exit 235") }, Warning, "no hostengine answers"},
		{"no DCGM", nil, Skipped, "not installed"},
		{"no dcgmi", func(s *site) { s.write("proc/9/comm", "nv-hostengine\n") }, Problem, "to pause it with"},
	})
}

func TestExporter(t *testing.T) {
	embedded := func(s *site) { s.write("proc/9/comm", "dcgm-exporter\n") }
	withGPM := func(s *site) {
		embedded(s)
		s.Devices = []gpu.Device{{GPM: true}}
	}
	testCheck(t, "exporter", []checkCase{
		{"none", nil, OK, "no dcgm-exporter"},
		{"embedded", embedded, Problem, "an engine of its own"},
		{"embedded, with GPM", withGPM, Warning, "an engine of its own"},
	})
}

func TestPermission(t *testing.T) {
	testCheck(t, "counter-permission", []checkCase{
		{"no driver", nil, Skipped, "not loaded"},
		{"open", func(s *site) { s.write("proc/driver/nvidia/params", "RmProfilingAdminOnly: 0\n") }, OK, "users may"},
		{"closed", func(s *site) { s.write("proc/driver/nvidia/params", "RmProfilingAdminOnly: 1\n") }, Warning, "plain traces work"},
	})
}

func TestNsys(t *testing.T) {
	nsys := func(body string) func(*site) {
		return func(s *site) { s.doctor.Settings.Nsys = s.script("nsight/target-linux-x64/nsys", body) }
	}
	testCheck(t, "nsys", []checkCase{
		{"missing", func(s *site) { s.doctor.Settings.Nsys = s.Path("none") }, Problem, "cannot run nsys"},
		{"broken", nsys("exit 3"), Problem, "exit status 3"},
		{"too old", nsys("echo --output"), Problem, "no --session-new"},
	})
}

func TestLibraries(t *testing.T) {
	testCheck(t, "flush-library", []checkCase{
		{"missing", withoutParts, Problem, "killed processes lose their kernels"},
		{"not a library", func(s *site) {
			s.script("gpuwrap", "")
			s.write(install.FlushLibrary, "text")
		}, Problem, "LD_PRELOAD"},
	})
}

func TestLeases(t *testing.T) {
	withLease := func(s *site) { s.StartWithLease(s.Manifest("7", time.Hour)) }
	changed := func(change func(*ledger.Ledger)) func(*site) {
		return func(s *site) {
			withLease(s)
			Must(s.t, s.Update(s.t.Context(), change))
		}
	}
	stale := func(s *site) {
		withLease(s)
		s.SetSlurmConf("PrologFlags=Contain")
	}
	testCheck(t, "leases", []checkCase{
		{"sound", withLease, OK, "1 job,"},
		{"stale", stale, Problem, "job 7 is still in the ledger"},
		{"overdue", changed(func(l *ledger.Ledger) { l.Find("7").Lease.Until = time.Unix(0, 0) }), Problem, "past its time"},
		{"a resume is due", changed(func(l *ledger.Ledger) { l.Find("7").Lease = nil }), Problem, "still paused"},
		{"damaged", func(s *site) { s.write("state/ledger.json", "{") }, Problem, "ledger.json"},
	})
}

func TestWaitingArchives(t *testing.T) {
	failed := func(s *site) { Must(s.t, s.waitingSpool().RecordAttempt(spool.Attempt{Tries: 1, Error: "disk full"})) }
	damaged := func(s *site) { WriteFile(s.t, string(s.waitingSpool())+"/manifest.json", "") }
	testCheck(t, "archives-waiting", []checkCase{
		{"one that has just ended", func(s *site) { s.waitingSpool() }, OK, "no job waits"},
		{"a failed copy", failed, Problem, "disk full"},
		{"a damaged manifest", damaged, Problem, "manifest.json"},
		{"a spool that cannot be listed", func(s *site) { s.mkdir("spool", 0o777) }, Skipped, "only root"},
	})
}

func TestTrace(t *testing.T) {
	workload := func(body string) func(*site) {
		return func(s *site) {
			s.doctor.Trace = true
			s.script("gpuwrap", body)
		}
	}
	testCheck(t, "trace", []checkCase{
		{"not asked for", nil, Skipped, "--trace"},
		{"no GPU", workload("echo cuInit failed"), Problem, "no kernel could be run: cuInit failed"},
		{"lost kernels", workload("echo 100"), Problem, "0 of 100 kernels"},
	})
}

func TestACheckThatHangsIsAProblem(t *testing.T) {
	hang := checker{"hung", func(context.Context, *outcomes) { <-t.Context().Done() }}
	check := runAll(t.Context(), time.Millisecond, []checker{hang}).Checks[0]
	Equal(t, "id", check.ID, "hung")
	Equal(t, "status", check.Status, Problem)
	Contains(t, check.Detail, "did not finish")
}

func TestAFinishedCheckCountsAfterAnotherHasHung(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	found := make(chan []Check, 1)
	// select chooses at random between the two ready channels.
	for range 30 {
		found <- []Check{{ID: "sound"}}
		checks, _ := await(ended, found)
		Equal(t, "checks", len(checks), 1)
	}
}

func TestLines(t *testing.T) {
	result := Result{Checks: []Check{{"nsys", OK, "it runs", ""}, {"hooks", Problem, "one is missing", "Add it."}}}
	Equal(t, "the text", strings.Join(result.Lines(), "\n"), ""+
		"ok       nsys                 it runs\n"+
		"problem  hooks                one is missing\n"+
		"                              Fix: Add it.\n"+
		"1 problem, 0 warnings")
}
