package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	// answerTime is how long each command may take. Both retry for far longer when their daemon is down.
	answerTime = 3 * time.Second
	// maxAnswer bounds the output that is read, as one job may have 40,000 steps.
	maxAnswer = 8 << 20
)

// Client asks Slurm about jobs, for a command that a user has typed. Hooks and wrappers must
// not use it, because thousands of them would ask at once.
type Client struct {
	// Env is the caller's environment.
	Env environ.List
}

// Serves reports whether the commands here may be those of a cluster. That is so unless it is known to be another.
func (c Client) Serves(cluster string) bool {
	name := cmp.Or(Env(c.Env.Get).FindConf().Value("ClusterName"), c.Env.Get("SLURM_CLUSTER_NAME"))
	return name == "" || strings.EqualFold(name, cluster)
}

// Queue asks the controller, which forgets a job some minutes after its end. A job is 123 or 123_4.
// One that it does not know has no record, which is no error.
func (c Client) Queue(ctx context.Context, jobs ...string) ([]Record, error) {
	return c.ask(ctx, "squeue", "--noheader", "--all", "--states=all", "--Format="+queueColumns, "--jobs="+strings.Join(jobs, ","))
}

// Accounting asks the site's database, if it has one, about each attempt and step of some jobs.
func (c Client) Accounting(ctx context.Context, jobs ...string) ([]Record, error) {
	return c.ask(ctx, "sacct", "--noheader", "--parsable2", "--duplicates", "--format="+accountingColumns, "--jobs="+strings.Join(jobs, ","))
}

func (c Client) ask(ctx context.Context, program string, args ...string) ([]Record, error) {
	output, err := c.output(ctx, program, args...)
	return parseRecords(output), err
}

func (c Client) output(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	answer := subprocess.Buffer{Limit: maxAnswer}
	complaint := subprocess.Buffer{Limit: maxAnswer}
	command := subprocess.Command{Path: program, Args: args, Env: c.commandEnv(), Stdout: &answer, Stderr: &complaint}
	err := command.Run(ctx)
	// squeue fails for an unknown job, but only if that is the only one.
	if err != nil && !strings.Contains(complaint.String(), "Invalid job id") {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return answer.String(), nil
}

// commandEnv leaves out the variables that would filter the answer, change its form, or send the question to another cluster.
func (c Client) commandEnv() environ.List {
	env := slices.DeleteFunc(slices.Clone(c.Env), func(entry string) bool {
		return strings.HasPrefix(entry, "SQUEUE_") || strings.HasPrefix(entry, "SACCT_")
	})
	return env.Without("SLURM_CLUSTERS").With("SLURM_TIME_FORMAT=%s")
}

// Standing is where a job stands in Slurm's queue.
type Standing struct {
	// Job is as the user gave it.
	Job string
	Record
}

// Standing asks about one job, by any of its names. An array runs if any of its elements does, and is
// otherwise pending if any is. It reports false if Slurm is absent or down, or does not know the job.
func (c Client) Standing(ctx context.Context, job string) (Standing, bool) {
	name, err := ParseJobName(job)
	if err != nil {
		return Standing{}, false
	}
	records := c.recordsOf(ctx, name)
	if len(records) == 0 {
		return Standing{}, false
	}
	for _, state := range []string{Running, Pending} {
		if at := slices.IndexFunc(records, func(r Record) bool { return r.State == state }); at >= 0 {
			return Standing{job, records[at]}, true
		}
	}
	return Standing{job, records[0]}, true
}

// String explains why a job has no record in the archive, as in "job 7 is pending (Resources), so it has not started yet".
func (s Standing) String() string {
	state := strings.ToLower(text.Printable(s.State))
	switch {
	case s.State == Pending:
		reason := text.Printable(cmp.Or(s.Reason, "None"))
		return fmt.Sprintf("job %s is pending (Slurm's reason: %s), so it has not started yet", s.Job, reason)
	case s.HasEnded():
		return fmt.Sprintf("job %s has ended (Slurm's state: %s) and left no record: nothing in it started under gpuwrap", s.Job, state)
	}
	return fmt.Sprintf("job %s is %s, but has no record yet: nothing in it has started under gpuwrap so far", s.Job, state)
}
