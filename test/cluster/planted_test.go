package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// plantedInCI are the programs that CI has time for.
var plantedInCI = []string{"loader_slow_storage.py", "ranks_one_logs.py"}

var plantedMark = regexp.MustCompile(`# planted: ([a-z-]+)(?: rank (\d+))?`)

// planted is the right answer for a program of test/planted. Its id is empty for a healthy one.
type planted struct {
	id         string
	line, rank int
}

func plantedIn(source string) planted {
	for number, line := range strings.Split(source, "\n") {
		if mark := plantedMark.FindStringSubmatch(line); mark != nil {
			rank, _ := strconv.Atoi(mark[2])
			return planted{id: mark[1], line: number + 1, rank: rank}
		}
	}
	return planted{}
}

// withPyTorchOnSimGPU gives the user PyTorch, and the simulated GPU as an installed package.
func (u *user) withPyTorchOnSimGPU() *user {
	bin := filepath.Join(Tools(), "python-3.12/bin")
	Want(u.t, len(Glob(bin, "torchrun")) > 0, "PyTorch")
	other := u.withSimGPU()
	u.run("mkdir site-packages")
	WriteFile(u.t, u.path("site-packages/simgpu.py"), Content(u.t, InCheckout("test/simgpu/simgpu.py")))
	WriteFile(u.t, u.path("site-packages/device.py"), Content(u.t, InCheckout("test/planted/site-packages/device.py")))
	other.env = append(other.env, "PATH="+bin+":/usr/bin:/bin", "PYTHONPATH="+u.work+"/site-packages")
	return other
}

// runPlanted runs a program of several ranks with two on each node, and any other on one node.
func (u *user) runPlanted(name, node string) *report.Report {
	if !strings.Contains(name, "ranks") {
		return u.sbatch("-w "+node+" -c2 --mem=3G --gres=gpu:1", "srun -c2 gpuwrap -- python "+name).finish()
	}
	const torchrun = "torchrun --nnodes=2 --nproc-per-node=2 --node-rank=$SLURM_NODEID --master-addr=n1 --master-port=29511 "
	return u.sbatch("-N2 -c2 --mem=3500M --gres=gpu:2", "srun -c2 gpuwrap -- sh -c 'exec "+torchrun+name+"'").finish()
}

func TestThePlantedLineIsNamedFirst(t *testing.T) {
	for position, path := range Glob(InCheckout("test/planted"), "*.py") {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(plantedInCI, name) {
				Lengthy(t)
			}
			u := logIn(t).withPyTorchOnSimGPU()
			source := Content(t, path)
			WriteFile(t, u.path(name), source)
			r := u.runPlanted(name, nodes[position%len(nodes)])
			defer func() {
				if t.Failed() || os.Getenv("GPUWRAP_TEST_SHOW") != "" {
					t.Log("\n" + u.run("cat *.out; gpuwrap report "+r.Jobs[0].Job))
				}
			}()
			Equal(t, "the job's state", r.Jobs[0].State, "completed")
			plantedIn(source).check(t, r, name)
		})
	}
}

func (want planted) check(t *testing.T, r *report.Report, name string) {
	warnings := r.Warnings()
	if want.id == "" {
		Equal(t, "warnings", len(warnings), 0)
		Equal(t, "workers with a steady state", r.Account.Workers > 0, true)
		return
	}
	if len(warnings) == 0 || warnings[0].Where == nil {
		t.Fatal("no line is named first")
	}
	first := warnings[0]
	Equal(t, "the first finding", first.ID, want.id)
	Equal(t, "its rank", first.Rank, want.rank)
	Equal(t, "its line", fmt.Sprint(filepath.Base(first.Where.File), ":", first.Where.Line), fmt.Sprint(name, ":", want.line))
}
