package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const reinstall = "Install all of gpuwrap, from a package or with make install."

func (d Doctor) nsys(ctx context.Context, out *outcomes) {
	path, err := nsys.Find(d.Settings.Nsys, d.env.Get)
	if err != nil {
		out.problem(err.Error(), `Install Nsight Systems, load its module, or name it in the setting "nsys".`)
		return
	}
	help, err := subprocess.Command{Path: path, Args: []string{"profile", "--help"}, Env: d.env, Dir: "/"}.Output(ctx)
	if err == nil && !bytes.Contains(help, []byte("--session-new")) {
		err = errors.New("it has no --session-new")
	}
	if err != nil {
		out.problem(fmt.Sprintf("%s does not run, or is too old: %v", path, err), "Use Nsight Systems 2022.4 or later.")
		return
	}
	if err := nsys.CheckImporter(ctx, path, d.env); err != nil {
		out.problem("captures are kept, but cannot be converted here: "+err.Error(),
			"Install nsys's host part, and the library that it names (libdw1 or elfutils-libs).")
	}
	out.otherwiseOK("%s runs, and so does its importer", path)
}

func (d Doctor) libraries(ctx context.Context, out *outcomes) {
	parts := []struct{ name, without string }{
		{install.FlushLibrary, "killed processes lose their kernels"},
		{install.GuardLibrary, "nsys may harm the processes that it enters"},
		{install.Sitecustomize, "Ray and Dask see the whole node"},
	}
	for _, part := range parts {
		path, err := d.findPart(part.name)
		if err == nil && filepath.Ext(path) == ".so" {
			err = d.tryLoading(ctx, path)
		}
		if err != nil {
			out.problem(fmt.Sprintf("%v, so %s", err, part.without), reinstall)
		}
	}
	out.otherwiseOK("the flush library and its companions are installed, and load")
}

// tryLoading preloads a library into gpuwrap. The loader reports a failure only on stderr, and runs the program anyway.
func (d Doctor) tryLoading(ctx context.Context, library string) error {
	var stderr bytes.Buffer
	env := []string{"LD_PRELOAD=" + library, "LD_BIND_NOW=1"}
	err := subprocess.Command{Path: d.self, Args: []string{"--version"}, Env: env, Stderr: &stderr}.Run(ctx)
	if stderr.Len() > 0 {
		return errors.New(strings.TrimSpace(stderr.String()))
	}
	return err
}

// trace runs kernels for a second under the wrapper. The workload ends by _exit,
// so they are all there only if the flush library works too.
func (d Doctor) trace(ctx context.Context, out *outcomes) {
	if !d.Trace {
		out.skipped("--trace runs a real one-second trace on a GPU")
		return
	}
	helper, err := d.findPart(install.GPUHelper)
	if err != nil {
		out.problem(err.Error(), reinstall)
		return
	}
	dir, err := os.MkdirTemp("", "gpuwrap-doctor-")
	if err != nil {
		out.problem(err.Error(), "Set TMPDIR to a directory that you can write.")
		return
	}
	defer os.RemoveAll(dir)
	launched, err := d.launchKernels(ctx, helper, dir)
	if err != nil {
		out.problem("no kernel could be run: "+err.Error(), "Run this where there is a GPU: srun --gres=gpu:1 gpuwrap doctor --trace")
		return
	}
	var selection archive.Selection
	selection.Add(dir, nil)
	r := report.Build(ctx, selection, &summarize.Summarizer{Nsys: d.Settings.Nsys, Env: d.env})
	if r.Totals.Kernels != launched {
		detail := fmt.Sprintf("the trace holds %d of %d kernels.", r.Totals.Kernels, launched)
		fix := "See the checks of nsys and the flush library."
		if len(r.Traces) > 0 && r.Traces[0].Cause != nil {
			detail += " " + r.Traces[0].Explanation
			fix = r.Traces[0].Remedy
		}
		out.problem(detail, fix)
	}
	out.otherwiseOK("the trace holds all %d kernels of a process that ended by _exit", launched)
}

// launchKernels traces the GPU helper's test workload into dir, and returns how many kernels that ran.
func (d Doctor) launchKernels(ctx context.Context, helper, dir string) (int64, error) {
	wrapper := subprocess.Command{
		Path: d.self,
		Args: []string{"--profile=trace", "--quiet", "--tasks=all", "--nsys=" + d.Settings.Nsys, "--output", dir, "--", helper, "exercise"},
		Env:  gpu.HelperEnv(d.env).With("XDG_STATE_HOME=" + dir),
		Dir:  "/",
	}
	output, _ := wrapper.Output(ctx) // the workload prints either the count or its error
	answer := strings.TrimSpace(string(output))
	launched, err := strconv.ParseInt(answer, 10, 64)
	if err != nil {
		return 0, errors.New(cmp.Or(answer, "the test program said nothing"))
	}
	return launched, nil
}
