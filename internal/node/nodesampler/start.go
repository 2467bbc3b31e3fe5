package nodesampler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
)

const (
	unit = "gpuwrap-sampler.service"
	// lockWait outlasts a hook's look at the lock, and a predecessor's last steps.
	lockWait = 2 * time.Second
	// systemdWait is how long systemd gets to start the sampler.
	systemdWait = 4 * time.Second
)

// Start is what a hook leaves running. It has systemd run the sampler, and where that fails it becomes the sampler itself.
func Start(node upkeep.Node) {
	replaceIfHung(node)
	if node.ConfigFile == config.SiteFile && startBySystemd(node) {
		return
	}
	if node.Slurm.Lists("PrologFlags", "RunInJob") && isInsideJob() {
		node.Warn(errors.New("not started: under PrologFlags=RunInJob it would be part of a job, so systemd or the timer has to start it"))
		return
	}
	Run(node)
}

// replaceIfHung makes way for a new sampler.
func replaceIfHung(node upkeep.Node) {
	dir := tally.In(node.Config.StateDir)
	if dir.Condition() != tally.Hung {
		return
	}
	holder := dir.Holder()
	if dir.BreakLock() != nil {
		return // another has just done so
	}
	node.Warn(fmt.Errorf("replacing process %d, which has not sampled for %v", holder.PID, tally.HungAfter))
	if alive, _ := node.Proc.Alive(holder); alive {
		_ = syscall.Kill(holder.PID, syscall.SIGKILL)
	}
}

// startBySystemd reports whether a sampler runs afterwards, or none is needed any more.
func startBySystemd(node upkeep.Node) bool {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdWait)
	defer cancel()
	// systemd ignores the request while the last sampler is still ending, so it is repeated.
	for ctx.Err() == nil {
		if (subprocess.Command{Path: "/bin/systemctl", Args: []string{"start", "--no-block", unit}}).Run(ctx) != nil {
			return false
		}
		time.Sleep(250 * time.Millisecond)
		if !node.NeedsSampler() {
			return true
		}
	}
	return false
}

func isInsideJob() bool {
	groups, _ := cgroup.Self("/")
	return groups.Memory.SlurmPlace().JobPath != "" || groups.Accounting.SlurmPlace().JobPath != ""
}

// Run samples until no GPU job is left, unless another process does so.
func Run(node upkeep.Node) {
	defer node.Recover()
	// slurmd's children inherit its immunity from the OOM killer, which this one should not have.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	runtime.GOMAXPROCS(1) // each further one costs memory, and a GPU node has hundreds of CPUs
	debug.SetGCPercent(50)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	origin := noteOrigin(node.ConfigFile)

	// A Prolog that still found the lock taken has not started another sampler, so the ledger is read again without it.
	for node.NeedsSampler() && ctx.Err() == nil {
		if !sampleUnderLock(ctx, node, origin) {
			return
		}
		if origin.hasChanged() {
			node.WarnIf("starting afresh", origin.startAfresh())
			return
		}
	}
}

// sampleUnderLock reports whether this process may go on being the node's sampler.
func sampleUnderLock(ctx context.Context, node upkeep.Node, origin origin) bool {
	waiting, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock, err := tally.In(node.Config.StateDir).TakeLock(waiting, node.Proc.Self())
	if err != nil {
		if !errors.Is(err, safefile.ErrLocked) {
			node.Warn(err)
		}
		return false
	}
	defer lock.Release()
	s := newSampler(node, newGPUWatch(runInstalledHelper))
	s.run(ctx, func() bool { return lock.Beat() && !origin.hasChanged() })
	if !lock.Beat() {
		return false
	}
	s.complain("emptying the textfile", s.textfile.update(nil, time.Now()))
	return true
}

// origin is the program and the settings that the sampler began with. A busy node's sampler
// never rests, so it starts afresh when either is replaced.
type origin struct {
	program, configFile string
	stamp               string
}

func noteOrigin(configFile string) origin {
	var o origin
	o.program, _ = os.Executable()
	o.configFile, _ = filepath.Abs(configFile)
	o.stamp = o.currentStamp()
	return o
}

func (o origin) currentStamp() (stamp string) {
	for _, path := range []string{o.program, o.configFile} {
		var stat syscall.Stat_t
		_ = syscall.Stat(path, &stat) // a missing file has a stamp too
		stamp += fmt.Sprintln(stat.Ino, stat.Size, stat.Mtim)
	}
	return stamp
}

func (o origin) hasChanged() bool { return o.currentStamp() != o.stamp }

// startAfresh returns only if it fails, or if the package has been removed.
func (o origin) startAfresh() error {
	err := syscall.Exec(o.program, []string{o.program, "hook", upkeep.SamplerCommand, "--config", o.configFile}, os.Environ())
	if errors.Is(err, syscall.ENOENT) {
		return nil
	}
	return err
}
