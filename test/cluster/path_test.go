package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func ledgerOf(t *testing.T, node string) (l ledger.Ledger) {
	err := safefile.ReadJSON(filepath.Join(dir, node, "run/gpuwrap/ledger.json"), ledger.Format, &l)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return l
}

func gpuUUIDs(task report.Task) any {
	var uuids []string
	for _, gpu := range task.GPUs {
		uuids = append(uuids, gpu.UUID)
	}
	return strings.Join(uuids, "+")
}

func TestWholePath(t *testing.T) {
	u := logIn(t)
	p := u.start("srun -n2 -w n1 --gres=gpu:1 --mem=900M gpuwrap -- probe ranges 25 hold 40 say up await go").Await("up\nup\n")
	held := ledgerOf(t, "n1").Reservations
	Equal(t, "reservations", len(held), 1)
	Equal(t, "the reserved GPU", held[0].GPUs[0].UUID, "GPU-n1-minor0")
	id := held[0].Job

	other := u.as("user2").on("n1")
	for _, path := range []string{"/run/gpuwrap/jobs/" + id + ".json", "/home/user1/gpuwrap/testbed/" + id + "/runs"} {
		Contains(t, other.start("cat "+path).Exits(1).Err.String(), "Permission denied")
	}
	Contains(t, other.start("echo >/run/gpuwrap/ledger.json").Exits(1).Err.String(), "Permission denied")
	spool := filepath.Base(Glob(dir, "n1/spool/gpuwrap", id+".*")[0])
	Contains(t, other.start("ls /var/spool/gpuwrap/"+spool+"/runs").Exits(2).Err.String(), "Permission denied")

	u.touch("go")
	said := p.Exits(0).Err.String()
	Equal(t, "gists", strings.Count(said, "for more: gpuwrap report "+id), 1)
	r := batch{u, id}.finish()
	Equal(t, "traces", Verdicts(r), "complete complete")
	Equal(t, "endings", endings(r), "0 0")
	Equal(t, "GPUs", column(r, gpuUUIDs), "GPU-n1-minor0 GPU-n1-minor0")
	Equal(t, "CPUs", column(r, func(task report.Task) any { return task.CPUs }), "1 1")
	for i, task := range r.Tasks {
		if r.Traces[i].NVTXRanges < 25 || *task.PeakMemoryBytes < 40<<20 {
			t.Errorf("task %d has %d ranges and a peak of %d bytes", i, r.Traces[i].NVTXRanges, *task.PeakMemoryBytes)
		}
		if hasCgroups {
			Equal(t, "memory limit", *task.MemoryLimitBytes, 900<<20)
			Equal(t, "tasks that share it", task.MemorySharedBy, 2)
		}
	}
	manifest, err := archive.ReadManifest(u.archived(id, job.ManifestPattern)[0])
	Must(t, err)
	Equal(t, "the archived manifest's source", manifest.Source, "prolog")
	Equal(t, "its CPUs", manifest.CPUs, 2)
	Equal(t, "it has an end", !manifest.EndedAt.IsZero(), true)
	for _, path := range slices.Concat(u.archived(id, "*"), u.archived(id, "runs/*"), u.archived(id, "runs/*/*")) {
		if info, _ := os.Stat(path); info.Mode()&0o077 != 0 || info.Sys().(*syscall.Stat_t).Uid != 7001 {
			t.Errorf("%s is not private to its user", path)
		}
	}
	Contains(t, u.run("gpuwrap report "+id), "Job "+id+" (probe): completed", "2 tasks on n1", "1 × Stub GPU")
	Contains(t, u.run("gpuwrap ls | head -n 2"), id, "completed")
}

func TestEachTaskKnowsItsOwnGPU(t *testing.T) {
	u := logIn(t)
	r := u.sbatch("-N2 -n4 --gpus-per-task=1", "srun gpuwrap --profile=off -- true").finish()
	Equal(t, "GPUs", column(r, gpuUUIDs), "GPU-n1-minor0 GPU-n1-minor1 GPU-n2-minor0 GPU-n2-minor1")
}

func TestStdioAndDescriptorsUnderSrun(t *testing.T) {
	u := logIn(t)
	for _, flags := range []string{"--mpi=pmi2", "--pty"} {
		state := func(wrapper string) string {
			p, _ := StartOnTerminal(t, u.command("srun --quiet -w n1 --gres=gpu:1 "+flags+" "+wrapper+" inherited probe say end"))
			return strings.Split(p.Await("end").Exits(0).Out.String(), "end")[0]
		}
		Equal(t, "state under "+flags, state("gpuwrap --quiet --"), state(""))
	}
	Equal(t, "the answer on PMI_FD and stdin", u.run(`echo in | srun --mpi=pmi2 --gres=gpu:1 gpuwrap --quiet -- bash -c '
		echo cmd=init pmi_version=2 pmi_subversion=0 >&$PMI_FD; read -r answer _ <&$PMI_FD; echo $answer $(cat)' 2>/dev/null`), "cmd=response_to_init in\n")
	Contains(t, u.start("srun gpuwrap -- no-such-command").Exits(127).Err.String(), "command not found")
}

func TestRunsNeverOverwriteEachOther(t *testing.T) {
	u := logIn(t)
	key := func(task report.Task) any {
		return fmt.Sprint(task.Attempt, "/", task.Step, "/", task.Task, "=", *task.ExitCode)
	}

	b := u.sbatch("-n2 --requeue", `export GPUWRAP_PROFILE=off
		gpuwrap -- probe exit 1; gpuwrap -- probe exit 2
		srun gpuwrap -- probe exit 3; srun -n1 gpuwrap -- probe exit 4
		[ -n "$SLURM_RESTART_COUNT" ] || exec probe say requeue-me await never`).await("requeue-me", 1)
	b.run("scontrol requeue " + b.id)
	const attempt = "%d/batch/0=1 %[1]d/batch/0=2 %[1]d/%d/0=3 %[1]d/%[2]d/1=3 %[1]d/%[3]d/0=4"
	Equal(t, "runs", column(b.finish(), key), fmt.Sprintf(attempt, 0, 0, 1)+" "+fmt.Sprintf(attempt, 1, 0, 1))
	Equal(t, "one step's runs", len(u.report(b.id+".1").Tasks), 2)

	array := u.sbatch("--array=3,5", "gpuwrap -- probe exit $SLURM_ARRAY_TASK_ID")
	Equal(t, "the array's endings", endings(array.finish()), "3 5")
	Equal(t, "one element's ending", endings(u.report(array.id+"_5")), "5")

	id := strings.TrimSpace(u.run(`salloc --quiet bash -c 'gpuwrap -- probe exit 1; gpuwrap -- probe exit 2; srun gpuwrap -- probe exit 3; echo $SLURM_JOB_ID'`))
	Equal(t, "runs in one salloc", column(u.report(id), key), "0/shell/0=1 0/shell/0=2 0/0/0=3")
}

func TestSrunBelowTheWrapper(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("-N2 --gres=gpu:1", `gpuwrap -- srun probe say plain
		gpuwrap -- bash -c 'probe ranges 1; srun probe say inherited; srun gpuwrap -- probe ranges 7'`)
	r := b.finish()
	Contains(t, b.output(), "put gpuwrap inside: srun gpuwrap -- COMMAND", "plain\nplain\n", "inherited\ninherited\n")
	Equal(t, "endings", endings(r), "0 0 0 0")
	Equal(t, "the first inner task's ranges", r.Traces[1].NVTXRanges, 7)
	Equal(t, "the second inner task's ranges", r.Traces[2].NVTXRanges, 7)
}

func TestWithoutHooksOrSpool(t *testing.T) {
	u := logIn(t)
	for name, setUp := range map[string]string{
		"no hooks":         "export GPUWRAP_STATE_DIR=/nowhere",
		"unwritable spool": `srun sh -c 'chmod 0 $(sed -n "s/.*\"spool\": \"\(.*\)\".*/\1/p" /run/gpuwrap/jobs/$SLURM_JOB_ID.json)/runs'`,
	} {
		r := u.sbatch("-N2 --gres=gpu:1", setUp+"\nsrun gpuwrap -- probe ranges 4 exit 3").finish()
		Equal(t, "endings with "+name, endings(r), "3 3")
		Equal(t, "traces with "+name, Verdicts(r), "complete complete")
		Equal(t, "ranges with "+name, r.Totals.NVTXRanges, 8)
		Equal(t, "GPUs with "+name, column(r, gpuUUIDs), "GPU-n1-minor0 GPU-n2-minor0")
	}
	Equal(t, "files left in /tmp", len(Glob(dir, "n?/tmp/gpuwrap-*")), 0)
}

func TestUnwrappedJobLeavesNoArchive(t *testing.T) {
	u := logIn(t)
	id := strings.TrimSpace(u.run("srun --gres=gpu:1 printenv SLURM_JOB_ID"))
	Eventually(t, "the Epilog", func() bool { return u.run("squeue --noheader") == "" })
	Equal(t, "archives", len(u.archived(id, "")), 0)
}

func TestEpilogArchivesWhatTheWrapperCouldNot(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("--gres=gpu:1", "mkdir -m 0 locked; srun gpuwrap --output locked/out -- probe ranges 9; chmod 700 locked")
	Eventually(t, "the archive", func() bool { return len(Glob(u.path("locked/out/manifest.*"))) > 0 })
	Contains(t, b.output(), "the Epilog will try again")
	Equal(t, "ranges", u.report("locked/out").Totals.NVTXRanges, 9)
}

func TestSummarizeSpreadsOverNodes(t *testing.T) {
	u := logIn(t)
	// The wrappers leave the work undone, as another workload of the job is running.
	b := u.sbatch("-N2 -n2 --gres=gpu:1", `srun --overlap gpuwrap --profile=off -- probe await done &
		srun --overlap gpuwrap -- probe ranges 3 sleep 500; touch done; wait
		echo streams: $(ls ~/gpuwrap/testbed/$SLURM_JOB_ID/runs/*/*.qdstrm | wc -l)
		srun gpuwrap summarize $SLURM_JOB_ID`)
	Equal(t, "ranges", b.finish().Totals.NVTXRanges, 6)
	Contains(t, b.output(), "streams: 2\nsummarized 1 trace\nsummarized 1 trace\n")
}

func TestCaptureReachesEveryNode(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("-N2 -n4 --gres=gpu:1", "srun gpuwrap --tasks=1,2 -- probe say up await go exit 3").await("up\n", 4)
	Contains(t, u.run("gpuwrap capture --duration=1s "+b.id), "task 1 on n1: saved window 1", "task 2 on n2: saved window 1", "task 0 on n1: no window: it is not traced")
	Equal(t, "traces, from the login node", Verdicts(u.report(b.id)), "complete complete complete complete")
	u.as("user2").start("gpuwrap capture " + b.id).Exits(1)
	u.touch("go")
	Equal(t, "endings", endings(b.finish()), "3 3 3 3")
}
