package nodesampler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// NamesCommand is the subcommand of "gpuwrap hook" that calls PrintNames.
const NamesCommand = "names"

const (
	namesTimeout = 5 * time.Second
	namesTries   = 3
	maxJobName   = 100
	maxAnswer    = 1000
)

// nameSearch finds a job's name and its place in an array, by which its owner will ask for its report.
// Slurm tells those to no hook. They are in the job's environment, so a child reads them, as the job's user.
type nameSearch struct {
	tries int
	// answer is nil unless a child is at it. It gives nil for a failure.
	answer chan *tally.Names
}

// advance never waits.
func (n *nameSearch) advance(j *sampledJob) {
	if n.answer != nil {
		select {
		case j.sums.Names = <-n.answer:
			n.answer = nil
		default:
		}
		return
	}
	if j.sums.Names != nil || n.tries == namesTries {
		return
	}
	if pid := j.host.findTask(); pid > 0 {
		n.tries++
		answer := make(chan *tally.Names, 1)
		n.answer = answer
		go func() { answer <- askForNames(j.manifest, pid) }()
	}
}

// findTask returns a process that a slurmstepd has started as the job's user, or 0.
func (h *hostWatch) findTask() int {
	h.findDaemons()
	for _, daemon := range h.daemons {
		for _, pid := range h.proc.Children(daemon) {
			info, err := os.Stat(filepath.Join(string(h.proc), strconv.Itoa(pid)))
			if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != h.manifest.UID {
				continue
			}
			if stat, err := h.proc.Stat(pid); err == nil && !stat.Forked {
				return pid
			}
		}
	}
	return 0
}

func askForNames(manifest job.Manifest, pid int) *tally.Names {
	self, err := os.Executable()
	if err != nil || manifest.GID < 0 {
		return nil
	}
	output := subprocess.Buffer{Limit: maxAnswer}
	child := subprocess.Command{Path: self, Args: []string{"hook", NamesCommand, manifest.Job, strconv.Itoa(pid)}, Dir: "/", Stdout: &output}
	if manifest.UID != os.Geteuid() {
		child.User = &syscall.Credential{Uid: uint32(manifest.UID), Gid: uint32(manifest.GID)}
	}
	ctx, cancel := context.WithTimeout(context.Background(), namesTimeout)
	defer cancel()
	var names tally.Names
	if child.Run(ctx) != nil || json.Unmarshal([]byte(output.String()), &names) != nil {
		return nil
	}
	return &names
}

// PrintNames is that child. It reads the environment of one of the job's processes.
func PrintNames(jobID, process string, out io.Writer) error {
	pid, err := strconv.Atoi(process)
	if err != nil {
		return errors.New("only the node's sampler runs this command")
	}
	env, err := proc.Host.Environ(pid)
	if err != nil {
		return err
	}
	task, isInJob := slurm.Env(environ.List(env).Get).ReadTask()
	if !isInJob || task.ID != jobID {
		return fmt.Errorf("process %d does not have the variables of job %s", pid, text.Printable(jobID))
	}
	names := tally.Names{JobName: text.Clip(task.Name, maxJobName), ArrayJob: task.ArrayJob, ArrayTask: task.ArrayTask, Array: task.ArrayShape()}
	return json.NewEncoder(out).Encode(names)
}
