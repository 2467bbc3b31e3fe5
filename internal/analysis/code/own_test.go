package code_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// stackOf reads "FILE:LINE:FUNCTION" with spaces between the frames, innermost first. SITE and STD stand for the usual directories.
func stackOf(frames string) (stack []job.Frame) {
	expand := strings.NewReplacer("SITE", "/env/lib/python3.12/site-packages", "STD", "/env/lib/python3.12", "~", " ")
	for frame := range strings.FieldsSeq(frames) {
		parts := strings.Split(expand.Replace(frame), ":")
		line, _ := strconv.Atoi(parts[1])
		stack = append(stack, job.Frame{File: parts[0], Line: line, Function: parts[2]})
	}
	return stack
}

func TestWhichFilesAreTheUsers(t *testing.T) {
	hash := "cab" + strings.Repeat("x", 49)
	for file, want := range map[string]bool{
		"/home/ada/train.py":                               true,
		"/home/ada/torch/utils/data.py":                    true,
		"/home/ada/my-site-packages/train.py":              true,
		"/home/ada/lib/python3-tools/queue.py":             true,
		"/home/ada/lib/python3.12/project/train.py":        true,
		"/home/ada/torchinductor_trials/train.py":          true,
		"/home/ada/gpuwrap_trial.py":                       true,
		"/home/ada/app.pyz/__main__.py":                    true,
		"<stdin>":                                          true,
		"datasets/coco.py":                                 true,
		"test.py":                                          true,
		"":                                                 false,
		"/opt/conda/lib/python3.9/threading.py":            false,
		"/usr/lib64/python3.11/json/decoder.py":            false,
		"/usr/lib/python3/dist-packages/yaml/__init__.py":  false,
		"/uv/cpython-3.13/lib/python3.13t/code.py":         false,
		"/usr/lib/python312.zip/os.py":                     false,
		"/v/lib/python3.12/site-packages/anything.py":      false,
		"/opt/pytorch/pytorch/torch/nn/init.py":            false,
		"/usr/libexec/gpuwrap/python/gpuwrap_libraries.py": false,
		"/usr/libexec/gpuwrap/python/sitecustomize.py":     false,
		"/scratch/cache/ab/" + hash + ".py":                false,
		"<eval_with_key>.3":                                false,
		"<frozen importlib._bootstrap>":                    false,
		"torch/nn/modules/linear.py":                       false,
		"datasets/arrow_dataset.py":                        false,
		"typing.py":                                        false,
	} {
		Equal(t, file, code.IsOwn(job.Frame{File: file, Line: 5, Function: "f"}), want)
	}
}

func TestLocate(t *testing.T) {
	const forked = " STD/multiprocessing/process.py:314:_bootstrap STD/multiprocessing/popen_fork.py:71:_launch /p/train.py:30:<module>"
	const spawned = " STD/multiprocessing/spawn.py:122:spawn_main <string>:1:<module>"
	for _, c := range []struct{ name, stack, own, call string }{
		{"a call into a library", "SITE/torch/cuda/__init__.py:9:synchronize /p/a.py:3:step /p/a.py:9:<module>", "a.py:3 in step", "torch.cuda.synchronize"},
		{"a decorated call", "SITE/t/d.py:9:all_sum SITE/t/log.py:2:wrapper /p/a.py:3:step", "a.py:3 in step", "t.d.all_sum"},
		{"an import", "<frozen~importlib._bootstrap>:9:_find_and_load /p/a.py:1:<module>", "a.py:1 in <module>", "import"},
		{"a forked worker at work", "/p/data.py:7:get" + forked, "data.py:7 in get", ""},
		{"an idle forked worker", "STD/selectors.py:415:select" + forked, "", ""},
		{"a spawned worker that starts", "STD/pickle.py:1:load" + spawned, "", ""},
		{"python -c", "STD/json/__init__.py:1:loads <string>:2:slow <string>:4:<module>", "<string>:2 in slow", "json.loads"},
		{"a thread of python -c", "<string>:2:slow STD/threading.py:1:run STD/threading.py:2:_bootstrap", "<string>:2 in slow", ""},
		{"a dataclass", "<string>:3:__init__ /p/a.py:8:make", "a.py:8 in make", "<string>.__init__"},
		{"python -m", "/p/a.py:8:<module> <frozen~runpy>:88:_run_code", "a.py:8 in <module>", ""},
		{"an installed program", "SITE/numpy/f.py:1:sum SITE/mine/cli.py:5:main /env/bin/mine:8:<module>", "cli.py:5 in main", "numpy.f.sum"},
		{"an installed module", "SITE/mine/a.py:5:go SITE/mine/__main__.py:2:<module> <frozen~runpy>:88:_run_code", "a.py:5 in go", ""},
		{"a launcher", "SITE/torch/distributed/run.py:5:main /env/bin/torchrun:8:<module>", "", ""},
		{"the user's script in bin", "SITE/numpy/f.py:1:sum /home/ada/bin/train:8:<module>", "train:8 in <module>", "numpy.f.sum"},
		{"no frames", "", "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			place := code.Locate(stackOf(c.stack))
			var own, call string
			if place.Own != nil {
				own = place.Own.String()
			}
			if place.Call != nil {
				call = code.CallName(*place.Call)
			}
			Equal(t, "the line", own, c.own)
			Equal(t, "the call", call, c.call)
		})
	}
}

func TestAComprehensionBelongsToItsLine(t *testing.T) {
	for frames, want := range map[string]string{
		"/u/a.py:5:<lambda> /u/a.py:5:<genexpr> /u/a.py:5:load": "a.py:5 in load",
		"/u/a.py:6:<genexpr> /u/a.py:5:load":                    "a.py:6 in <genexpr>",
		"/u/a.py:5:<lambda> /u/b.py:5:load":                     "a.py:5 in <lambda>",
	} {
		Equal(t, "the line of "+frames, code.Locate(stackOf(frames)).Own.String(), want)
	}
}
