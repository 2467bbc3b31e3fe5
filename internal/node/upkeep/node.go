// Package upkeep keeps a node's state right: the ledger, DCGM's pause, the exporter's
// job mapping, the announced manifests and the spools of jobs that have gone.
//
// A Node has one method for each such step. The Prolog, the Epilog, the timer and
// "gpuwrap status" are lists of them, and RunHook gives the first two their deadline.
// Any of them may run beside another, or be killed at any point.
package upkeep

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// recordTime is how long before its deadline Settle gives up on dcgmi, to record the outcome.
const recordTime = 300 * time.Millisecond

// Node is one compute node. Only root may use the methods that change it.
type Node struct {
	// Name is Slurm's name for the node, where known.
	Name string
	// Config holds the site's settings, as read from ConfigFile.
	Config     config.Config
	ConfigFile string
	Slurm      slurm.Conf
	Log

	// The rest reaches outside gpuwrap's own files, and is what a test replaces.
	Proc proc.FS
	DCGM DCGM
	// ListGPUs asks NVML.
	ListGPUs func(context.Context) ([]gpu.Device, error)
	// Detach starts "gpuwrap hook" with these arguments, and leaves it running.
	Detach func(args ...string) error
}

// DCGM is the node's hostengine. dcgm.Switch is the real one.
type DCGM interface {
	ledger.Switch
	Installed() bool
}

// NewNode returns the node that the caller runs on. The error says what is wrong
// with the site's settings; the node is usable all the same.
func NewNode(configFile string, env slurm.Env, log Log) (Node, error) {
	settings, err := config.ForHook(configFile)
	// The site may have meant to keep its records longer, or to copy them first.
	if err != nil {
		settings.RecordRetention = 0
	}
	return Node{
		Name:       env("SLURMD_NODENAME"),
		Config:     settings,
		ConfigFile: configFile,
		Slurm:      env.FindConf(),
		Log:        log,
		Proc:       proc.Host,
		DCGM:       dcgm.Of(settings),
		ListGPUs:   gpu.ListAsRoot,
		Detach:     detach,
	}, err
}

// Open is NewNode for a command that logs under the given name, and goes on despite a wrong setting.
func Open(name, configFile string) Node {
	node, err := NewNode(configFile, os.Getenv, Log{Prefix: name})
	if err != nil {
		node.Warn(err)
	}
	return node
}

// detach leaves slow work to a process that does not hold up the node: slurmd
// waits for the hook's output to close, and then kills its process group.
func detach(args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return subprocess.Command{Path: self, Args: append([]string{"hook"}, args...)}.Detach()
}

// Ledger is the node's ledger. If it is lost, it is rebuilt from the announced manifests.
func (n Node) Ledger() ledger.Store {
	return ledger.Store{Dir: n.Config.StateDir, BootID: n.Proc.BootID(), Warn: n.Warn, Recover: n.announcedReservations}
}

func (n Node) announcedReservations() (found []ledger.Reservation) {
	boot := n.Proc.BootID()
	for _, manifest := range spool.AllAnnounced(n.Config.StateDir) {
		if len(manifest.GPUs) > 0 && manifest.BootID == boot {
			found = append(found, ledger.ReservationOf(manifest))
		}
	}
	return found
}

// Update changes the ledger, and the exporter's mapping with it.
func (n Node) Update(ctx context.Context, change func(*ledger.Ledger)) error {
	if err := safefile.CheckOwnDir(n.Config.StateDir); err != nil {
		return err
	}
	var mappingErr error
	err := n.Ledger().Update(ctx, func(l *ledger.Ledger) {
		change(l)
		mappingErr = writeMapping(n.Config.JobMappingDir, l.Reservations)
	})
	n.WarnIf("writing dcgm-exporter's job mapping", mappingErr)
	return err
}

// Settle brings DCGM's pause in line with the leases.
func (n Node) Settle(ctx context.Context) error {
	if n.hasNoState() {
		return nil
	}
	if err := safefile.CheckOwnDir(n.Config.StateDir); err != nil {
		return err
	}
	return n.Ledger().Settle(ctx, earlySwitch{n.DCGM})
}

// earlySwitch gives up on DCGM while there is still time to record that.
type earlySwitch struct{ engine ledger.Switch }

func (s earlySwitch) Pause(ctx context.Context) error {
	ctx, cancel := Leaving(ctx, recordTime)
	defer cancel()
	return s.engine.Pause(ctx)
}

func (s earlySwitch) Resume(ctx context.Context) error {
	ctx, cancel := Leaving(ctx, recordTime)
	defer cancel()
	return s.engine.Resume(ctx)
}

// CheckMayChange fails for a caller who may only look at the node's state.
func (n Node) CheckMayChange() error {
	if os.Geteuid() != 0 && !safefile.IsOwn(n.Config.StateDir) {
		return errors.New("only root may change the ledger")
	}
	return nil
}

// hasNoState reports whether no hook has left any state here since the node started.
func (n Node) hasNoState() bool {
	_, err := os.Lstat(n.Config.StateDir)
	return errors.Is(err, fs.ErrNotExist)
}

func (n Node) steps() slurm.Steps { return n.Slurm.Steps(n.Name) }
