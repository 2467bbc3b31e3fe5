package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// Only the backfill scheduler starts a heterogeneous job, which can take half a minute.
func TestAHeterogeneousJobIsReachedByEachOfItsNames(t *testing.T) {
	Lengthy(t)
	u := logIn(t)
	const traced = "--mem=1G gpuwrap --profile=trace --duration=0.2 -- probe tick 100000"
	WriteFile(t, u.path("tasks.py"), liveTasks)
	b := u.sbatch("-w n1 -n1 --mem=2G : -w n2 -n1 --mem=2G --output=/dev/null", "srun "+traced+" : "+traced+` &
		until [ -e second ]; do sleep 0.1; done
		srun --het-group=1 --overlap --mem=500 gpuwrap --profile=off -- python3 tasks.py`)
	Eventually(t, "both first windows", func() bool { return len(b.archived(b.id, "runs/*/window-0*")) >= 2 })
	leader, _ := strconv.Atoi(b.id)
	second := fmt.Sprint(leader + 1)

	Contains(t, u.run("gpuwrap stacks --wait=1m "+b.id), "Live stacks of 2 ranks on n1, n2")
	Contains(t, u.run("gpuwrap capture --duration=0.2 "+b.id), "task 0 on n1: saved window 1", "task 1 on n2: saved window 1")
	for _, name := range []string{b.id + "+1", second + ".0"} {
		captured := u.run("gpuwrap capture --duration=0.2 " + name)
		Contains(t, captured, "task 1 on n2: saved window")
		Equal(t, name+" reaching n1", strings.Contains(captured, "on n1"), false)
	}

	b.touch("second")
	Eventually(t, "the second step", func() bool { return len(b.runs(b.id)) == 3 })
	b.await("up", 1)
	// Each name is taken from Slurm's own output.
	for _, name := range strings.Fields(u.run("squeue --noheader --format='%i %A'; squeue --noheader --steps --format=%i | grep -v batch")) {
		Contains(t, u.run("gpuwrap stacks --wait=1m "+name), "Live stacks of ")
	}
	Equal(t, "tasks of the first component's steps", len(u.report(b.id+"+0").Tasks), 2)
	Equal(t, "tasks of the second's", len(u.report(second).Tasks), 3)

	watching, _ := StartOnTerminal(t, u.command("gpuwrap watch --wait=1m "+b.id))
	Eventually(t, "three screens", func() bool { return strings.Count(watching.Out.String(), "is running") >= 3 })
	Equal(t, "a node falling silent", strings.Contains(watching.Out.String(), "Not live"), false)
	b.run("scancel " + b.id)
	watching.Await("has ended").Exits(0)
	b.finish()
}

func TestAnArrayIsNamedAsSqueuePrintsIt(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("--hold --array=1,3,5-9%2", "true")
	name := "'" + strings.TrimSpace(u.run("squeue --noheader --format=%i")) + "'"
	Equal(t, "its name", name, "'"+b.id+"_[1,3,5-9%2]'")
	Contains(t, u.start("gpuwrap report "+name).Exits(1).Err.String(), "is pending", "JobHeldUser")
	Contains(t, u.run("gpuwrap watch "+name), "is pending", "JobHeldUser")
	Contains(t, u.start("gpuwrap capture "+name).Exits(1).Err.String(), "is not running")
}
