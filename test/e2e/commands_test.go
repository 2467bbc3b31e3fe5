package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestWrongCommandLinesAreRefused(t *testing.T) {
	u := newUser(t)
	for line, want := range map[string]string{
		"--profle=off -- probe say ran":              "unknown flag --profle; did you mean --profile?",
		"--profile=trcae -- probe say ran":           "did you mean trace?",
		"--delay=soon -- probe say ran":              `--delay: "soon" is not a duration`,
		"--tasks=3-1 -- probe say ran":               "--tasks:",
		"--range=cuda --delay=1 -- probe say ran":    "choose one",
		"--nsys-arg=--duration=5 -- probe say ran":   "use --duration",
		"--nsys-arg=--kill=sigkill -- probe say ran": "--kill is gpuwrap's to set",
		"--nsys-arg=python -- probe say ran":         "is not an option",
		"--output -- probe say ran":                  "--output needs a value",
		"--quiet stray -- probe say ran":             `"stray" before --`,
		"python train.py":                            "gpuwrap -- python train.py",
		"reprot 12":                                  "did you mean report?",
		"report 12 --jsno":                           "did you mean --json?",
		"capture":                                    "one job id",
		"--":                                         "no command to run",
		"":                                           "no command to run",
	} {
		p := u.gpuwrap(line).Exits(125)
		Contains(t, p.Err.String(), want)
		Equal(t, "stdout", p.Out.String(), "")
	}
	Contains(t, u.with("GPUWRAP_FLUSH=maybe").gpuwrap("-- true").Exits(125).Err.String(), "GPUWRAP_FLUSH")
	WriteFile(t, u.path(".config/gpuwrap/gpuwrap.toml"), "\nprofil = 'off'\n")
	Contains(t, u.gpuwrap("-- true").Exits(125).Err.String(), "gpuwrap.toml:2", "did you mean profile?")
}

func TestGistAndListing(t *testing.T) {
	u := newUser(t)
	Contains(t, u.gpuwrap("report").Exits(1).Err.String(), "no jobs yet")
	Equal(t, "stderr of a short run", u.gpuwrap("--quiet -- true").Exits(0).Err.String(), "")
	gist := u.gpuwrap("-- probe hold 30 exit 4").Exits(4).Err.String()
	Contains(t, gist, "exit 4 after", "peak memory")
	_, id, _ := strings.Cut(strings.TrimSpace(gist), "for more: gpuwrap report ")
	Contains(t, u.gpuwrap("report", id).Exits(0).Out.String(), "Job "+id+" (probe): failed", "Not traced: the task has no GPU")
	listing := strings.Split(u.gpuwrap("ls").Exits(0).Out.String(), "\n")
	Equal(t, "lines", len(listing), 4)
	Contains(t, listing[1], id, "failed")
	Contains(t, listing[2], "true", "completed")
	Contains(t, u.gpuwrap("report 999").Exits(1).Err.String(), "job 999 is not in")
}

func TestJSONKeepsTheContract(t *testing.T) {
	u := newUser(t)
	u.gpuwrap("--output out -- true").Exits(0)
	var decoded struct {
		Schema                  int
		Tasks, Traces, Findings []map[string]any
	}
	output := u.gpuwrap("report out", Capture(t, "train/healthy.sqlite"), "--json").Exits(0).Out.String()
	Must(t, json.Unmarshal([]byte(output), &decoded))
	Equal(t, "the schema", decoded.Schema, 1)
	Equal(t, "findings being an array", decoded.Findings != nil, true)
	for _, key := range []string{"task", "node", "cpus", "memory_limit_bytes", "exit_code"} {
		if _, ok := decoded.Tasks[0][key]; !ok {
			t.Errorf("a task lacks %q", key)
		}
	}
	for key, want := range map[string]any{
		"task": 0.0, "state": "complete", "cause": nil,
		"kernels": 1140.0, "kernel_ns": 227385294.0, "gpu_busy_ns": 247620651.0, "nvtx_ranges": 60.0,
	} {
		if got, ok := decoded.Traces[0][key]; !ok || got != want {
			t.Errorf("a trace's %q is %v, want %v", key, got, want)
		}
	}
}

func TestBadFilesAreNamedAndTheRestReported(t *testing.T) {
	u := newUser(t)
	good := Capture(t, "train/healthy.sqlite")
	content := Content(t, good)
	bad := []string{
		WriteFile(t, u.path("notes.txt"), "hello"),
		WriteFile(t, u.path("empty.nsys-rep"), ""),
		WriteFile(t, u.path("other.json"), `{"a": 1}`),
		WriteFile(t, u.path("cut.sqlite"), content[:len(content)/2]),
		u.path("fifo"),
	}
	Must(t, syscall.Mkfifo(u.path("fifo"), 0o600))
	args := slices.Concat(bad, []string{good, "gone.sqlite"})
	r := u.report(args...)
	Equal(t, "traces", Verdicts(r), strings.Repeat("unreadable:bad-file ", len(bad))+"complete")
	Equal(t, "kernels", r.Totals.Kernels, 1140)
	text := u.gpuwrap("report", args...).Exits(0).Out.String()
	Contains(t, text, bad...)
	Contains(t, text, "gone.sqlite", "1,140", "cut short")
	Contains(t, u.gpuwrap("report notes.txt").Exits(1).Err.String(), "notes.txt: not a trace")
	Equal(t, "the input afterwards", Content(t, good), content)
}

func TestOutputDirectoryIsPrivateAndFoundByID(t *testing.T) {
	u := newUser(t)
	u.shell("umask 0; for i in 1 2; do gpuwrap --output 'my dir' -- probe exit $i; done").Exits(2)
	Equal(t, "default archives", len(Glob(u.home, "gpuwrap")), 0)
	Equal(t, "runs in the directory", len(u.report("my dir").Tasks), 2)
	latest := u.report()
	Equal(t, "runs of the latest job", len(u.report(latest.Jobs[0].Job).Tasks), 1)
	for _, path := range append(Glob(u.home, "my dir/runs/*/*"), u.path("my dir")) {
		info, err := os.Stat(path)
		Must(t, err)
		Equal(t, "others' access to "+path, info.Mode()&0o077, 0)
	}
}

func TestUnwritableArchiveKeepsTheFilesOnTheNode(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		u.touch("gpuwrap")
		said := u.gpuwrap("-- probe ranges 3 sleep 150 exit 8").Exits(8).Err.String()
		Contains(t, said, "not a directory", "files stay in")
		_, dir, _ := strings.Cut(strings.TrimSpace(said), "for more: gpuwrap report ")
		r := u.report(dir)
		Equal(t, "exit code", *r.Tasks[0].ExitCode, 8)
		Equal(t, "ranges", r.Totals.NVTXRanges, int64(3*len(r.Traces)))
	})
}

func TestLocalGPUsComeFromNVML(t *testing.T) {
	u := newUser(t).withGPU("gpu GPU-second 1 /dev/null Other GPU").with("GPUWRAP_NSYS=/missing", "LD_BIND_NOW=1")
	Contains(t, u.with("CUDA_VISIBLE_DEVICES=1").gpuwrap("-- true").Exits(0).Err.String(), "running without a trace")
	r := u.report()
	gpus := r.Tasks[0].GPUs
	if len(gpus) != 1 || gpus[0].Index == nil {
		t.Fatalf("the task's GPUs are %+v, want one with an index", gpus)
	}
	Equal(t, "the GPU's UUID", gpus[0].UUID, "GPU-second")
	Equal(t, "its name", gpus[0].Name, "Other GPU")
	Equal(t, "its memory", gpus[0].MemoryBytes, 80<<30)
	Equal(t, "its index", *gpus[0].Index, 1)
	Equal(t, "trace", Verdicts(r), "missing:no-nsys")

	u.withGPU("hang").gpuwrap("-- probe exit 3").Exits(3)
	Contains(t, u.report().Tasks[0].GPUNote, "no answer")
	u.leavesNothing()
}
