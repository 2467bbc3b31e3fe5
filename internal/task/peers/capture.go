package peers

// This file asks the wrappers of a running job for one more window.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// savedMark is in the line for each task that saved a window.
const savedMark = ": saved window "

// Capture is one capture.
type Capture struct {
	Job      string
	Duration time.Duration
	Env      environ.List
	Out      io.Writer
}

// Here asks the wrappers on this node, all at once, and prints a line for each.
// A node without any is no error: a job need not be wrapped on all of its nodes.
func (r Capture) Here() error {
	pids := Live(r.Job)
	lines := make([]string, len(pids))
	var asking sync.WaitGroup
	for i, pid := range pids {
		asking.Go(func() {
			switch reply, err := Ask(r.Job, pid, Request{Duration: r.Duration}); {
			case err != nil:
				lines[i] = fmt.Sprintf("wrapper %d: no window: %v", pid, err)
			case reply.Error != "":
				lines[i] = fmt.Sprintf("%s: no window: %s", reply.Task, reply.Error)
			default:
				lines[i] = fmt.Sprint(reply.Task, savedMark, reply.Window)
			}
		})
	}
	asking.Wait()
	slices.Sort(lines)
	for _, line := range lines {
		if _, err := fmt.Fprintln(r.Out, text.Printable(line)); err != nil {
			return err
		}
	}
	return nil
}

// Everywhere asks on all of the job's nodes. It fails unless some task saved a window.
func (r Capture) Everywhere() error {
	var replies bytes.Buffer
	out := r.Out
	r.Out = io.MultiWriter(out, &replies)
	ask := r.throughSlurm
	if strings.HasPrefix(r.Job, job.LocalCluster) {
		ask = r.Here
	}
	switch err := ask(); {
	case strings.Contains(replies.String(), savedMark):
		fmt.Fprintln(out, "see it with: gpuwrap report", r.Job)
		return err
	case err != nil:
		return err
	case replies.Len() == 0:
		return fmt.Errorf("job %s has no workload running under gpuwrap", r.Job)
	}
	return errors.New("no window was saved")
}

func (r Capture) throughSlurm() error {
	// The caller may be inside another job, whose variables srun would take for options.
	env := slices.DeleteFunc(r.Env.Without(), func(entry string) bool {
		name := environ.Name(entry)
		slurms := strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "SRUN_") || strings.HasPrefix(name, "SQUEUE_")
		return slurms && !strings.HasPrefix(name, "SLURM_CONF") && name != "SLURM_JWT"
	})
	squeue := exec.Command("squeue", "--noheader", "--states=RUNNING", "--format=%A %D", "--jobs="+r.Job)
	squeue.Env = env
	listing, err := squeue.Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return fmt.Errorf("job %s is not running: %s", r.Job, bytes.TrimSpace(exit.Stderr))
	} else if err != nil {
		return err
	}
	// srun knows an array's element only by its own id.
	fields := strings.Fields(string(listing))
	switch {
	case len(fields) == 0:
		return fmt.Errorf("job %s is not running", r.Job)
	case len(fields) > 2:
		return fmt.Errorf("job %s is an array; name one of its elements, as in %s_0", r.Job, r.Job)
	}
	id, nodes := fields[0], fields[1]
	self, err := os.Executable()
	if err != nil {
		return err
	}
	srun := exec.Command("srun", "--jobid="+id, "--overlap", "--nodes="+nodes, "--ntasks="+nodes, "--ntasks-per-node=1",
		"--cpus-per-task=1", "--gres=none", "--mem=0", "--mpi=none", "--job-name=gpuwrap-capture", "--chdir=/", "--input=none",
		self, "capture", "--here", "--duration="+r.Duration.String(), id)
	srun.Env, srun.Stdout, srun.Stderr = env, r.Out, os.Stderr
	if err := srun.Run(); err != nil {
		return fmt.Errorf("srun: %w", err)
	}
	return nil
}
