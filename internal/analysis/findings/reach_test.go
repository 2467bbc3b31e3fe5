package findings

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWhatRanOutOfSightIsNamed(t *testing.T) {
	began := time.Unix(1e9, 0)
	run := func(nodeList, node, step, program string, calledSrun bool, after time.Duration) *job.Run {
		return &job.Run{
			Manifest: job.Manifest{Job: "7", NodeList: nodeList, Node: node}, Step: step, Program: program, CalledSrun: calledSrun,
			StartedAt: began.Add(after), UpdatedAt: began.Add(after + time.Minute),
		}
	}
	script := run("n1", "n1", "batch", "bash job.sh", true, 0)
	for name, c := range map[string]struct {
		runs []*job.Run
		want string
	}{
		"around mpirun": {
			[]*job.Run{run("n[1-7]", "n1", "batch", "mpirun", false, 0)}, "This report leaves out n2, n3, n4, n5 and 2 more: gpuwrap did not run there.",
		},
		"around srun on one node":   {[]*job.Run{script}, "This report leaves out the tasks that srun started."},
		"with only a later step":    {[]*job.Run{script, run("n1", "n1", "1", "python", false, time.Hour)}, "This report leaves out the tasks that srun started."},
		"with srun's tasks wrapped": {[]*job.Run{script, run("n1", "n1", "0", "python", false, time.Second)}, ""},
		"before a wrapped step": {
			[]*job.Run{run("n[1-2]", "n1", "batch", "python", false, 0), run("n[1-2]", "n2", "0", "python", false, time.Hour)}, "",
		},
		"a step on some of the nodes": {[]*job.Run{run("n[1-2]", "n1", "0", "python", false, 0)}, ""},
		"after salloc":                {[]*job.Run{run("n1", "login", "shell", "python a.py", false, 0)}, "python a.py ran on login, outside the job's allocation."},
		"srun after salloc":           {[]*job.Run{run("n1", "login", "shell", "srun", false, 0)}, ""},
	} {
		summaries := ""
		for _, f := range aboutReach(c.runs) {
			summaries += f.Summary
		}
		Equal(t, name, summaries, c.want)
	}
}
