package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// Ray's "nsight" runtime env starts each worker like this: through bash, under an nsys of its own.
func TestProfilerInsideTheWorkloadGetsItsProcessesAlone(t *testing.T) {
	u := newTracingUser(t)
	u.gpuwrap("-- bash -c", "probe range outer 1; exec "+anyNsys()+" profile -t nvtx -s none -o inner probe range inner 1").Exits(0)
	r := u.report()
	Equal(t, "our ranges", rangeNames(r), "outer")
	Equal(t, "our trace", Verdicts(r), "partial:other-profiler")
	Equal(t, "its ranges", rangeNames(u.report(Glob(u.home, "inner.*")[0])), "inner")
}

func TestProfilerOutsideOrAsTheCommandIsLeftAlone(t *testing.T) {
	u := newTracingUser(t)
	profile := anyNsys() + " profile -f true -t nvtx -s none -o theirs "
	for _, line := range []string{profile + "gpuwrap -- probe ranges 3", "gpuwrap -- " + profile + "probe ranges 3"} {
		u.shell(line).Exits(0)
		r := u.report()
		Equal(t, "why it is untraced", r.Tasks[0].Untraced, "it runs under another profiler")
		Equal(t, "its ranges", u.report(Glob(u.home, "theirs.*")[0]).Totals.NVTXRanges, 3)
	}
}

func TestInnerGpuwrapTakesOver(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		const script = "probe range outer 1; gpuwrap --output inner -- probe range inner 1; gpuwrap --profile=off -- env >env"
		u.gpuwrap("--output outer -- sh -c", script).Exits(0)
		Equal(t, "the outer's ranges", rangeNames(u.report("outer")), "outer")
		Equal(t, "the inner's ranges", rangeNames(u.report("inner")), "inner")
		Equal(t, "--profile=off leaves nsys in", strings.Contains(Content(t, u.path("env")), "INJECTION"), false)
	})
}

func canUnshare() bool {
	return exec.Command("unshare", "--mount", "--pid", "--fork", "true").Run() == nil
}

func TestNamespacesThatHideNsysCostOnlyTheTrace(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		Need(t, canUnshare(), "root")
		for _, flags := range []string{"--net", "--pid --fork --mount-proc"} {
			p := u.gpuwrap("--quiet -- unshare " + flags + " probe ranges 2 exit 3").Exits(3)
			Equal(t, "stderr", p.Err.String(), "")
			Equal(t, "trace with "+flags, Verdicts(u.report()), "empty:container")
		}
	})
}

func TestFullDiskCostsOnlyTheTrace(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		Need(t, canUnshare(), "root")
		u.shell(`unshare --mount sh -c 'mount -t tmpfs -o size=300m tmpfs $TMPDIR &&
		gpuwrap -- sh -c "probe ranges 4; fallocate -l 200M $TMPDIR/ballast; probe tick 1500 exit 3"'`).Exits(3)
		Equal(t, "trace", Verdicts(u.report()), "partial:disk-full")
	})
}

func TestApptainerGetsWhatNsysNeeds(t *testing.T) {
	bin := filepath.Join(Tools(), "apptainer/bin")
	Want(t, len(Glob(bin, "apptainer")) > 0, "Apptainer")
	Need(t, canUnshare(), "root")
	u := newTracingUser(t).with("PATH=" + bin + ":" + prefix + "/bin:" + os.Getenv("PATH"))
	// An image of the probe and the C and C++ libraries, and nothing of nsys or gpuwrap.
	u.shell(`mkdir -p image/{etc,bin,tmp,proc,sys,dev,var/tmp} && touch image/etc/{passwd,group} &&
		cp ` + prefix + `/bin/probe /bin/sh image/bin &&
		ldconfig -p | sed -En 's/^\s*(ld-linux.*|lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so.*) => //p' | xargs cp --parents -t image &&
		cp --parents $(ldd /bin/sh | grep -o '/[^ ]*/ld-linux[^ ]*') image; echo data >data`).Exits(0)
	const workload = " image probe ranges 5 exit 3"
	for line, want := range map[string]string{
		"apptainer -s exec --userns" + workload:                                                      "complete",
		"apptainer -s exec --userns --cleanenv --contain" + workload:                                 "complete",
		"sh -c 'apptainer -s exec --userns --contain" + workload + "'":                               "complete",
		"apptainer -s exec --userns --containall" + workload:                                         "empty:container",
		"env APPTAINER_BIND=data:/d apptainer -s exec --userns image probe await /d ranges 5 exit 3": "complete",
	} {
		p := u.shell("gpuwrap --quiet -- " + line).Exits(3)
		Equal(t, "stderr of "+line, p.Err.String(), "")
		Equal(t, "trace of "+line, Verdicts(u.report()), want)
	}
}
