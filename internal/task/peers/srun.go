package peers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
)

// askThroughSlurm runs "gpuwrap capture --here --json" on each of the job's nodes.
func (c Capturer) askThroughSlurm(ctx context.Context, job RunningJob, take func(Reply) error) error {
	srun, err := OnEachNode(job, c.Env, nil, "capture", "--here", "--json", "--duration="+c.Duration.String(), StepName(job.ID, c.Step))
	if err != nil {
		return err
	}
	replies := &replyReader{take: take, other: c.Out}
	srun.Stdout = replies
	srun.Stderr = os.Stderr
	srun.Foreground = true
	err = srun.Run(ctx)
	flushErr := replies.flush()
	if err != nil {
		return fmt.Errorf("srun: %w", err)
	}
	return flushErr
}

// OnEachNode returns an srun that runs this program with args, once on each of a job's nodes.
// The step takes nothing from the job's own steps. Each node gets all of input, which
// may be nil, and has to be for a job of several parts.
func OnEachNode(job RunningJob, env environ.List, input io.Reader, args ...string) (subprocess.Command, error) {
	self, err := os.Executable()
	var words []string
	for i, part := range job.Parts {
		if i > 0 {
			words = append(words, ":")
		}
		if part.Component != "" {
			words = append(words, "--het-group="+part.Component)
		}
		nodes := strconv.Itoa(part.Nodes)
		words = append(words, "--jobid="+job.ID, "--overlap", "--nodes="+nodes, "--ntasks="+nodes, "--ntasks-per-node=1",
			"--cpus-per-task=1", "--gres=none", "--mem=0", "--mpi=none", "--job-name=gpuwrap-"+args[0], "--chdir=/")
		if input == nil {
			words = append(words, "--input=none")
		}
		words = slices.Concat(words, []string{self}, args)
	}
	return subprocess.Command{Path: "srun", Args: words, Env: withoutSlurmOptions(env), Stdin: input}, err
}

// withoutSlurmOptions is for a caller inside another job, whose variables srun would
// take for options. It keeps those that say how to reach the controller.
func withoutSlurmOptions(env environ.List) environ.List {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name := environ.Name(entry)
		if strings.HasPrefix(name, "SLURM_CONF") || name == "SLURM_JWT" {
			return false
		}
		return strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "SRUN_") || strings.HasPrefix(name, "SQUEUE_")
	})
}

// replyReader takes srun's output, and hands over each Reply as soon as its line is whole.
type replyReader struct {
	take func(Reply) error
	// other gets the lines that are no replies, such as those of a site's task prolog.
	other   io.Writer
	partial []byte
}

func (r *replyReader) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		r.partial = append(r.partial, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		if err := r.flush(); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// flush takes what has come since the last line for a whole one.
func (r *replyReader) flush() error {
	line := r.partial
	r.partial = nil
	var reply Reply
	if json.Unmarshal(line, &reply) == nil && reply.Task != "" {
		return r.take(reply)
	}
	_, err := r.other.Write(line)
	return err
}
