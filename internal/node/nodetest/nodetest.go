// Package nodetest gives unit tests a node in a temporary directory. Its state, spools and
// locks are real files. NVML, DCGM, the log and detached processes are stand-ins.
package nodetest

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/test/expect"
)

// Node is an upkeep.Node with the means to set it up and to look at it.
type Node struct {
	upkeep.Node
	// Devices is what NVML shows: at first GPU-0 and GPU-1.
	Devices []gpu.Device
	Engine  Engine

	t   *testing.T
	dir string

	mu       sync.Mutex
	logged   []string
	detached []string
}

// New makes a node called n1, on which no hook has run.
func New(t *testing.T) *Node {
	// The name of t.TempDir can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "node") //nolint:usetesting // see above
	expect.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	n := &Node{t: t, dir: dir, Devices: []gpu.Device{{UUID: "GPU-0"}, {Index: 1, Minor: 1, UUID: "GPU-1"}}}
	n.Node = upkeep.Node{
		Name:       "n1",
		Config:     config.Default(),
		ConfigFile: "site.toml",
		Log:        upkeep.Log{Prefix: "test", Sink: func(line string) { n.keep(&n.logged, line) }},
		Proc:       proc.FS(n.Path("proc")),
		DCGM:       &n.Engine,
		ListGPUs:   func(context.Context) ([]gpu.Device, error) { return n.Devices, nil },
		Detach: func(args ...string) error {
			n.keep(&n.detached, strings.Join(args, " "))
			return nil
		},
	}
	n.Config.StateDir = n.Path("state")
	n.Config.SpoolDir = n.Path("spool")
	n.Config.Archive = n.Path("archive/{cluster}/{job}")
	n.Config.RecordDir = n.Path("records")
	n.Config.NodeSampler = false
	n.Config.Dcgmi = n.Path("dcgmi")
	n.Boot("first")
	n.SetSlurmConf()
	expect.Must(t, os.Mkdir(n.Path("slurmd"), 0o700))
	return n
}

func (n *Node) keep(lines *[]string, line string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*lines = append(*lines, line)
}

func (n *Node) join(lines *[]string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(*lines, "\n")
}

// Logged is the log so far.
func (n *Node) Logged() string { return n.join(&n.logged) }

// Detached has a line with the arguments of each process that would have been detached.
func (n *Node) Detached() string { return n.join(&n.detached) }

// Path is a path in the node's directory.
func (n *Node) Path(name string) string { return filepath.Join(n.dir, name) }

// Boot gives the node a new boot id, and keeps its files.
func (n *Node) Boot(id string) {
	expect.WriteFile(n.t, n.Path("proc/sys/kernel/random/boot_id"), id)
}

// SetSlurmConf replaces slurm.conf.
func (n *Node) SetSlurmConf(lines ...string) {
	content := "SlurmdSpoolDir=" + n.Path("slurmd") + "\n" + strings.Join(lines, "\n")
	path := expect.WriteFile(n.t, n.Path("slurm.conf"), content)
	n.Slurm = slurm.Env(func(string) string { return path }).FindConf()
}

// StartStep makes the socket of a running step. The step ends with the test, or when the result is closed.
func (n *Node) StartStep(jobID string) *net.UnixListener {
	step, err := net.ListenUnix("unix", &net.UnixAddr{Name: n.Path("slurmd/n1_" + jobID + ".0")})
	expect.Must(n.t, err)
	n.t.Cleanup(func() { _ = step.Close() })
	return step
}

// HoldLock takes the "ledger" or "pause" lock until the test ends, or the result is closed.
func (n *Node) HoldLock(name string) *os.File {
	expect.Must(n.t, safefile.EnsureOwnDir(n.Config.StateDir))
	lock, err := os.Create(filepath.Join(n.Config.StateDir, name+".lock"))
	expect.Must(n.t, err)
	n.t.Cleanup(func() { _ = lock.Close() })
	expect.Must(n.t, safefile.Lock(n.t.Context(), lock, safefile.Exclusive))
	return lock
}

// Hook is a hook that starts now for a job of the calling user, with further variables such as "A=1 B=2".
func (n *Node) Hook(jobID, variables string) upkeep.Hook {
	ids := "SLURM_JOB_ID=" + jobID + " SLURM_JOB_UID=" + strconv.Itoa(os.Geteuid()) + " SLURM_JOB_GID=" + strconv.Itoa(os.Getegid())
	env := slurm.Env(expect.Getenv(ids + " SLURM_JOB_USER=ann SLURMD_NODENAME=n1 " + variables))
	hookJob, err := env.ReadHook()
	expect.Must(n.t, err)
	return upkeep.Hook{Job: hookJob, Env: env, Node: n.Node, Started: time.Now()}
}

// Manifest describes a job of the calling user that has had GPU-0 to itself for some time.
func (n *Node) Manifest(jobID string, age time.Duration) job.Manifest {
	return job.Manifest{
		Format: job.Format, Source: job.ByProlog, Cluster: "cluster", Job: jobID, Node: "n1",
		User: "ann", UID: os.Geteuid(), GID: os.Getegid(),
		StartedAt: time.Now().Add(-age).UTC(), BootID: n.Proc.BootID(),
		GPUs: []job.GPU{{UUID: "GPU-0", Index: new(0)}}, Exclusive: true,
	}
}

// Start leaves what a Prolog leaves: a spool, an announced manifest and a reservation.
func (n *Node) Start(manifest job.Manifest) spool.Spool {
	made, err := spool.Create(n.Config.SpoolDir, manifest)
	expect.Must(n.t, err)
	manifest.Spool = string(made)
	expect.Must(n.t, spool.Announce(n.Config.StateDir, manifest))
	if len(manifest.GPUs) > 0 {
		expect.Must(n.t, n.Update(n.t.Context(), func(l *ledger.Ledger) { l.Reserve(ledger.ReservationOf(manifest)) }))
	}
	return made
}

// StartWithLease is Start for a job that has the counter lease for an hour.
func (n *Node) StartWithLease(manifest job.Manifest) spool.Spool {
	manifest.Counters = &job.Counters{Asked: true, NeedsPause: true, LeaseUntil: time.Now().Add(time.Hour)}
	made := n.Start(manifest)
	expect.Must(n.t, n.Settle(n.t.Context()))
	return made
}

// Reservation is the job's entry in the ledger, or nil.
func (n *Node) Reservation(jobID string) *ledger.Reservation {
	current, err := n.Ledger().Read()
	expect.Must(n.t, err)
	return current.Find(jobID)
}

// IsAnnounced reports whether the job has a manifest that its tasks can read.
func (n *Node) IsAnnounced(jobID string) bool {
	_, err := spool.Announced(n.Config.StateDir, jobID)
	return err == nil
}

// Exists reports whether there is a file at the path that the parts make.
func Exists(parts ...string) bool {
	_, err := os.Lstat(filepath.Join(parts...))
	return err == nil
}

// Engine stands in for DCGM.
type Engine struct {
	Paused bool
	Absent bool
	// Err makes each call fail, and Hangs makes it last until its context ends.
	Err   error
	Hangs bool

	// mu is for the race detector, which cannot see that a file lock keeps the callers apart.
	mu sync.Mutex
}

// Installed is true unless the engine is Absent.
func (e *Engine) Installed() bool { return !e.Absent }

// Pause sets Paused.
func (e *Engine) Pause(ctx context.Context) error { return e.set(ctx, true) }

// Resume clears Paused.
func (e *Engine) Resume(ctx context.Context) error { return e.set(ctx, false) }

func (e *Engine) set(ctx context.Context, paused bool) error {
	if e.Hangs {
		<-ctx.Done()
		return ctx.Err()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Err == nil {
		e.Paused = paused
	}
	return e.Err
}
