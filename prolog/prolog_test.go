package prolog

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	oneGPU = "SLURM_JOB_GPUS=0"
	asks   = oneGPU + " SLURM_JOB_COMMENT=gpuwrap:counters"
)

// run runs the Prolog of job 7, and returns the manifest that its tasks find.
func run(t *testing.T, node *nodetest.Node, variables string) job.Manifest {
	t.Helper()
	Run(t.Context(), node.Hook("7", variables))
	return announced(t, node)
}

func announced(t *testing.T, node *nodetest.Node) job.Manifest {
	t.Helper()
	manifest, err := spool.Announced(node.Config.StateDir, "7")
	Must(t, err)
	return manifest
}

func hasLease(manifest job.Manifest) bool { return !manifest.Counters.LeaseUntil.IsZero() }

func TestAJobGetsItsManifestSpoolAndReservation(t *testing.T) {
	node := nodetest.New(t)
	node.Devices[1].Energy = new(1500.0)
	manifest := run(t, node, "SLURM_JOB_GPUS=1 SLURM_JOB_RESTART_COUNT=2")
	Equal(t, "the log", node.Logged(), "")
	Equal(t, "user", manifest.User, "ann")
	Equal(t, "attempt", manifest.Attempt, 2)
	Equal(t, "boot", manifest.BootID, "first")
	Equal(t, "GPU", manifest.GPUs[0].UUID, "GPU-1")
	Equal(t, "its meter", manifest.StartEnergy["GPU-1"], 1500)
	Equal(t, "the reserved GPU", node.Reservation("7").GPUs[0].UUID, "GPU-1")
	Equal(t, "the runs directory exists", nodetest.Exists(spool.Spool(manifest.Spool).Runs()), true)
	Equal(t, "detached processes", node.Detached(), "sync "+manifest.Spool)
}

func TestAJobWithoutGPUsNeedsNeitherNVMLNorTheLock(t *testing.T) {
	node := nodetest.New(t)
	run(t, node, oneGPU)
	node.HoldLock("ledger")
	node.ListGPUs = nil
	Run(t.Context(), node.Hook("8", ""))
	Equal(t, "the log", node.Logged(), "")
	Equal(t, "it is announced", node.IsAnnounced("8"), true)
	Equal(t, "its reservation", node.Reservation("8"), nil)
}

func TestAPartitionThatIsNotServedIsLeftAlone(t *testing.T) {
	node := nodetest.New(t)
	node.Config.Partitions = []string{"gpu"}
	Run(t.Context(), node.Hook("7", "SLURM_JOB_PARTITION=cpu"))
	Equal(t, "there is state", nodetest.Exists(node.Config.StateDir), false)
}

func TestTheSpoolAndManifestComeBeforeAnyLock(t *testing.T) {
	for _, name := range []string{"ledger", "pause"} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			lock := node.HoldLock(name)
			hook := node.Hook("7", asks)
			done := make(chan struct{})
			go func() {
				defer close(done)
				Run(t.Context(), hook)
			}()
			Eventually(t, "the manifest", func() bool { return node.IsAnnounced("7") })
			early := announced(t, node)
			Equal(t, "the spool exists", nodetest.Exists(spool.Spool(early.Spool).Runs()), true)
			Equal(t, "a lease is promised before the pause", hasLease(early), false)

			Must(t, lock.Close())
			<-done
			Equal(t, "a lease is promised after it", hasLease(announced(t, node)), true)
			own, err := spool.Spool(early.Spool).Manifest()
			Must(t, err)
			Equal(t, "the spool's manifest has the lease", hasLease(own), true)
		})
	}
}

func TestAStuckLockCostsOnlyTheLease(t *testing.T) {
	for _, name := range []string{"ledger", "pause"} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			node.HoldLock(name)
			ctx, cancel := context.WithTimeout(t.Context(), finishTime+10*time.Millisecond)
			defer cancel()
			Run(ctx, node.Hook("7", asks))
			manifest := announced(t, node)
			Equal(t, "the spool exists", nodetest.Exists(spool.Spool(manifest.Spool).Runs()), true)
			Equal(t, "obstacle", manifest.Counters.Obstacle, job.PauseFailed)
			Contains(t, manifest.Counters.Detail, "locking the "+name)
			Equal(t, "paused", node.Engine.Paused, false)
		})
	}
}

func TestManyPrologsAtOnceAllGetTheirLeases(t *testing.T) {
	const jobs = 25
	node := nodetest.New(t)
	node.SetSlurmConf("NodeName=n1 Gres=gpu:2,shard:100")
	var prologs sync.WaitGroup
	for id := range jobs {
		hook := node.Hook(strconv.Itoa(id), asks)
		prologs.Go(func() { Run(t.Context(), hook) })
	}
	prologs.Wait()
	Equal(t, "reservations", len(node.Status().Jobs), jobs)
	Equal(t, "leases", strings.Count(node.Logged(), "it has the counter lease"), jobs)
	Equal(t, "paused", node.Engine.Paused, true)
}

func TestNVMLAndDCGMGetTheHooksDeadline(t *testing.T) {
	node := nodetest.New(t)
	node.Engine.Hangs = true
	node.ListGPUs = func(ctx context.Context) ([]gpu.Device, error) {
		<-ctx.Done()
		return nil, errors.New("no answer")
	}
	ctx, cancel := context.WithTimeout(t.Context(), finishTime+10*time.Millisecond)
	defer cancel()
	Run(ctx, node.Hook("7", asks))
	manifest := announced(t, node)
	Equal(t, "the note on its GPUs", manifest.GPUNote, "no answer")
	Equal(t, "obstacle", manifest.Counters.Obstacle, job.PauseFailed)
	Equal(t, "the ledger's lease", node.Reservation("7").Lease, nil)
}

func TestWhoGetsTheLease(t *testing.T) {
	policy := func(p config.LeasePolicy) func(*nodetest.Node) {
		return func(n *nodetest.Node) { n.Config.CounterLease = p }
	}
	for name, c := range map[string]struct {
		variables     string
		setUp         func(*nodetest.Node)
		lease, paused bool
		obstacle      job.Obstacle
	}{
		"a job that asks":      {variables: asks, lease: true, paused: true},
		"a job that does not":  {variables: oneGPU, obstacle: job.NoLease},
		"the site says always": {variables: oneGPU, setUp: policy(config.LeaseAlways), lease: true, paused: true},
		"the site says never":  {variables: asks, setUp: policy(config.LeaseNever), obstacle: job.LeaseRefused},
		"no DCGM":              {variables: asks, setUp: func(n *nodetest.Node) { n.Engine.Absent = true }, lease: true},
		"DCGM refuses":         {variables: asks, setUp: func(n *nodetest.Node) { n.Engine.Err = dcgm.ErrRefused }, obstacle: job.PauseFailed},
		"every GPU has GPM": {variables: asks, lease: true, setUp: func(n *nodetest.Node) {
			n.Devices = []gpu.Device{{UUID: "GPU-0", GPM: true}}
		}},
		"an exporter with its own engine": {
			variables: asks, lease: true, paused: true, obstacle: job.EmbeddedExporter,
			setUp: func(n *nodetest.Node) { WriteFile(t, n.Path("proc/9/comm"), "dcgm-exporter\n") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			if c.setUp != nil {
				c.setUp(node)
			}
			manifest := run(t, node, c.variables)
			Equal(t, "the manifest has a lease", hasLease(manifest), c.lease)
			Equal(t, "the ledger has a lease", node.Reservation("7").Lease != nil, c.lease)
			Equal(t, "paused", node.Engine.Paused, c.paused)
			Equal(t, "obstacle", manifest.Counters.Obstacle, c.obstacle)
		})
	}
}

func TestALeaseLastsAsLongAsTheSiteSays(t *testing.T) {
	node := nodetest.New(t)
	node.Config.LeaseLimit = 240 * time.Hour
	manifest := run(t, node, asks)
	Equal(t, "its length", manifest.Counters.LeaseUntil.Sub(manifest.StartedAt).Round(time.Hour), 240*time.Hour)
}

func TestADriverThatKeepsTheCountersGrantsNoLease(t *testing.T) {
	node := nodetest.New(t)
	WriteFile(t, node.Path("proc/driver/nvidia/params"), "RmProfilingAdminOnly: 1\n")
	Equal(t, "a user's obstacle", planLease(node.Hook("7", asks+" SLURM_JOB_UID=7001"), nil).Obstacle, job.NoPermission)
	Equal(t, "root's obstacle", planLease(node.Hook("7", asks+" SLURM_JOB_UID=0"), nil).Obstacle, "")
}

func TestAsksForLease(t *testing.T) {
	for comment, want := range map[string]bool{
		"gpuwrap:counters":              true,
		"nightly run,GPUWRAP:Counters.": true,
		"not-gpuwrap:counters":          false,
		"gpuwrap:counters2":             false,
		"":                              false,
	} {
		Equal(t, comment, asksForLease(comment), want)
	}
}

func TestWhenGPUsAreExclusive(t *testing.T) {
	for name, c := range map[string]struct {
		conf, nodes string
		want        bool
	}{
		"one node":                  {"", "n1", true},
		"several nodes":             {"", "n[1-2]", false},
		"several nodes, with Alloc": {"PrologFlags=Alloc", "n[1-2]", true},
		"a node with shards":        {"NodeName=n1 Gres=gpu:2,shard:8", "n1", false},
	} {
		node := nodetest.New(t)
		node.SetSlurmConf(c.conf)
		Equal(t, name, run(t, node, oneGPU+" SLURM_JOB_NODELIST="+c.nodes).Exclusive, c.want)
	}
}

func TestProcessesLeftOnTheJobsGPUsAreReported(t *testing.T) {
	const unusedPID = 1 << 23 // above the kernel's limit
	node := nodetest.New(t)
	node.Devices[0].Processes = []gpu.Process{{PID: unusedPID, MemoryBytes: units.GiB}}
	node.Devices[1].Processes = []gpu.Process{{PID: unusedPID + 1, MemoryBytes: units.GiB}}
	Equal(t, "foreign processes", run(t, node, oneGPU).Foreign, job.Foreign{Processes: 1, MemoryBytes: units.GiB})
	Contains(t, node.Logged(), "its GPUs are not empty: processes [8388608]")
}

func TestAFailedSpoolCostsNoOtherStep(t *testing.T) {
	node := nodetest.New(t)
	WriteFile(t, node.Config.SpoolDir, "a file in its place")
	Equal(t, "the manifest's spool", run(t, node, asks).Spool, "")
	Equal(t, "paused", node.Engine.Paused, true)
	Contains(t, node.Logged(), "making the spool")
}

func TestAStateDirectoryThatOthersCanWriteIsNotUsed(t *testing.T) {
	node := nodetest.New(t)
	Must(t, os.Mkdir(node.Config.StateDir, 0))
	Must(t, os.Chmod(node.Config.StateDir, 0o777))
	Run(t.Context(), node.Hook("7", asks))
	Equal(t, "files in it", len(Glob(node.Config.StateDir, "*")), 0)
	Contains(t, node.Logged(), "writing the manifest", "reserving the GPUs", "users other than root can write it")
}

func TestAPrologReclaimsTheJobThatHadItsGPU(t *testing.T) {
	node := nodetest.New(t)
	old := node.StartWithLease(node.Manifest("6", time.Hour))
	WriteFile(t, old.Runs()+"/run/window-0.qdstrm", "trace")
	run(t, node, oneGPU)
	Equal(t, "the old reservation", node.Reservation("6"), nil)
	Equal(t, "paused", node.Engine.Paused, false)
	Equal(t, "spools that wait", len(node.Waiting()), 1)
	Contains(t, node.Logged(), `"ended_by":"its GPU was given to another job"`)
	Contains(t, node.Detached(), upkeep.SyncCommand+" "+string(old))
}

func TestTheTaskPrologExportsLimitsOnlyInServedJobs(t *testing.T) {
	task := "SLURM_JOB_ID=7 SLURMD_NODENAME=n1 SLURM_STEP_ID=0 SLURM_CPUS_PER_TASK=1 SLURM_CPUS_ON_NODE=1 SLURM_JOB_PARTITION="
	settings := config.Default()
	settings.Partitions = []string{"gpu"}
	kernel := limits.Kernel{Limits: job.Limits{CPUs: 64}, AffinityCPUs: 64, NodeCPUs: 64}
	printed := func(variables string) string {
		var out strings.Builder
		printLimits(&out, settings, strings.Fields(variables), kernel)
		return out.String()
	}
	Contains(t, printed(task+"gpu"), "export OMP_NUM_THREADS=1\n")
	Equal(t, "the output in another partition", printed(task+"cpu"), "")
	Equal(t, "the output outside Slurm", printed(""), "")
}
