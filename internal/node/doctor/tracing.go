package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const reinstall = "Install all of gpuwrap, from a package or with make install."

func (d Doctor) nsys(ctx context.Context, e *exam) {
	path, err := nsys.Find(d.Settings.Nsys, d.Env.Get)
	if err != nil {
		e.add(Problem, err.Error(), "Install Nsight Systems, load its module, or name it in the setting nsys.")
		return
	}
	help, err := subprocess.Command{Path: path, Args: []string{"profile", "--help"}, Env: d.Env, Dir: "/"}.Output(ctx)
	if err != nil || !bytes.Contains(help, []byte("--session-new")) {
		e.add(Problem, fmt.Sprintf("%s does not run, or is too old: %v", path, cmp.Or(err, errors.New("it has no --session-new"))), "Use Nsight Systems 2022.4 or later.")
		return
	}
	if err := nsys.CheckImporter(ctx, path, d.Env); err != nil {
		e.add(Problem, "captures are kept, but cannot be converted here: "+err.Error(), "Install nsys's host part, and the library that it names (libdw1 or elfutils-libs).")
	}
	e.otherwise("%s runs, and so does its importer", path)
}

func (d Doctor) libraries(ctx context.Context, e *exam) {
	for _, part := range [][2]string{
		{install.FlushLibrary, "killed processes lose their kernels"},
		{install.GuardLibrary, "nsys may harm the processes that it enters"},
		{install.Sitecustomize, "Ray and Dask see the whole node"},
	} {
		path, err := install.Find(part[0])
		if self, _ := os.Executable(); err == nil && filepath.Ext(path) == ".so" {
			load := exec.CommandContext(ctx, self, "--version")
			var complaint bytes.Buffer
			load.Env, load.Stderr = []string{"LD_PRELOAD=" + path, "LD_BIND_NOW=1"}, &complaint
			if err = load.Run(); complaint.Len() > 0 {
				err = errors.New(strings.TrimSpace(complaint.String()))
			}
		}
		if err != nil {
			e.add(Problem, fmt.Sprintf("%v, so %s", err, part[1]), reinstall)
		}
	}
	e.otherwise("the flush library and its companions are installed, and load")
}

// trace runs kernels for a second under the wrapper. The workload ends by _exit,
// so they are all there only if the flush library works too.
func (d Doctor) trace(ctx context.Context, e *exam) {
	if !d.Trace {
		e.add(Skipped, "--trace runs a real one-second trace on a GPU", "")
		return
	}
	helper, err := install.Find(install.GPUHelper)
	self, _ := os.Executable()
	dir, dirErr := os.MkdirTemp("", "gpuwrap-doctor-")
	if err = cmp.Or(err, dirErr); err != nil {
		e.add(Problem, err.Error(), reinstall)
		return
	}
	defer os.RemoveAll(dir)
	args := []string{"--profile=trace", "--quiet", "--tasks=all", "--nsys=" + d.Settings.Nsys, "--output", dir, "--", helper, "exercise"}
	output, _ := subprocess.Command{Path: self, Args: args, Env: gpu.HelperEnv(d.Env).With("XDG_STATE_HOME=" + dir), Dir: "/"}.Output(ctx)
	launched, err := strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64)
	if err != nil {
		e.add(Problem, "no kernel could be run: "+cmp.Or(strings.TrimSpace(string(output)), "the test program said nothing"), "Run this where there is a GPU: srun --gres=gpu:1 gpuwrap doctor --trace")
		return
	}
	var selection archive.Selection
	selection.Add(dir, nil)
	r := report.Build(ctx, selection, &summarize.Summarizer{Nsys: d.Settings.Nsys, Env: d.Env})
	if r.Totals.Kernels == launched {
		e.ok("the trace holds all %d kernels of a process that ended by _exit", launched)
		return
	}
	detail, fix := fmt.Sprintf("the trace holds %d of %d kernels.", r.Totals.Kernels, launched), "See the checks of nsys and the flush library."
	if len(r.Traces) > 0 && r.Traces[0].Cause != nil {
		detail, fix = detail+" "+r.Traces[0].Explanation, r.Traces[0].Remedy
	}
	e.add(Problem, detail, fix)
}

// Job checks what a job has left in its archive.
func Job(r *report.Report) Result {
	e := exam{id: "records"}
	for _, problem := range r.Problems {
		e.add(Problem, problem, "Check that the archive's file system is whole.")
	}
	for _, j := range r.Jobs {
		if j.UnrecordedTasks > 0 {
			e.add(Problem, fmt.Sprintf("job %s has no record of %s", j.Job, units.Plural(j.UnrecordedTasks, "task")), "They may wait on their nodes, where root's gpuwrap status lists them.")
		}
	}
	e.otherwise("%s on record", units.Plural(len(r.Tasks), "task"))
	traces, said := exam{id: "traces"}, map[job.Cause]bool{}
	for _, trace := range r.Traces {
		if trace.Cause != nil && !said[*trace.Cause] {
			said[*trace.Cause] = true
			traces.add(Problem, fmt.Sprintf("task %d is %s: %s", trace.Task, trace.State, trace.Explanation), trace.Remedy)
		}
	}
	if len(r.Traces) == 0 && len(r.Tasks) > 0 {
		traces.add(Warning, "nothing was traced: "+r.Tasks[0].Untraced, "--profile=trace traces every task.")
	}
	traces.otherwise("%s, all complete", units.Plural(len(r.Traces), "trace"))
	checks := slices.Concat(e.checks, traces.checks)
	for _, f := range r.Findings {
		if slices.Contains([]string{"no-counters", "foreign-processes", "gpu-errors", "out-of-memory"}, f.ID) {
			checks = append(checks, Check{f.ID, Problem, f.Summary, f.Fix})
		}
	}
	return Result{1, checks}
}
