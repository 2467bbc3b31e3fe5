package code

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// The names of the activities.
const (
	Compiling   = "compiling"
	Checkpoints = "checkpoints"
	Imports     = "imports"
	Evaluation  = "evaluation"
	Loading     = "loading"
	Other       = "other"
	// Unknown is time for which there are no stacks.
	Unknown = "unknown"
)

// Activity is a kind of work, such as imports, and the GPU time that the job held for it.
type Activity struct {
	Name  string        `json:"name"`
	GPUNS time.Duration `json:"gpu_ns"`
	// TimeNS is wall-clock time, summed over runs. Share is of that where the job held no GPU, and else of GPUNS.
	TimeNS time.Duration `json:"time_ns"`
	Share  float64       `json:"share"`
}

// activityRule knows an activity by a library's frames, or by the names of the user's functions.
type activityRule struct {
	name      string
	libraries []pattern
	// A function's name must be one of names, have one of the words, or have one of the verbs and one of the objects.
	names, words, verbs, objects string
}

// activityRules is in order of precedence: a compiler's imports are compiling, and an evaluation's loader is evaluation.
func activityRules() []activityRule {
	const lightningCheckpoints = "save_checkpoint load_checkpoint _restore_modules_and_callbacks restore_training_state"
	const compiled = "model models module graph graphs kernel kernels step fn function extension code all"
	return []activityRule{
		{name: Compiling, names: "compile", words: "recompile autotune", verbs: "compile", objects: compiled, libraries: []pattern{
			{"torch/__init__.py", "compile"}, {"torch/_dynamo/convert_frame.py", "_compile compile_inner"},
			{"torch/_inductor/compile_fx.py", "compile_fx compile_fx_inner"}, {"torch/_inductor/async_compile.py", "wait"},
			{"torch/_inductor/runtime/triton_heuristics.py", "precompile autotune_to_one_config"},
			{"torch/jit/", "script trace trace_module"}, {"torch/export/", "export"}, {"torch/utils/cpp_extension.py", "_jit_compile"},
			{"triton/compiler/", "compile"}, {"triton/runtime/autotuner.py", "_bench"}, {"numba/core/dispatcher.py", "compile"},
			{"jax/_src/compiler.py", "backend_compile backend_compile_and_load compile_or_get_cached"},
			{"jax/_src/interpreters/", "trace_to_jaxpr_dynamic trace_to_jaxpr lower_jaxpr_to_module"}, {"jax/_src/stages.py", "compile"},
			{"tensorflow/python/framework/func_graph.py", "func_graph_from_py_func"}, {"cupy/cuda/compiler.py", "compile_using_nvrtc"},
		}},
		{
			// Alone, "checkpoint" saves one. In "checkpoint_block" it recomputes activations.
			name: Checkpoints, names: "checkpoint save snapshot", verbs: "save write dump store load restore resume",
			objects: "checkpoint checkpoints ckpt snapshot state weights model", libraries: []pattern{
				{"torch/serialization.py", "save"}, {"torch/distributed/checkpoint/", "save async_save load save_state_dict load_state_dict"},
				{"safetensors/", "save_file save_model"}, {"transformers/trainer.py", "_save_checkpoint save_model _load_from_checkpoint"},
				{"transformers/", "save_pretrained"}, {"accelerate/", "save_state load_state"}, {"deepspeed/", "save_checkpoint load_checkpoint"},
				{"lightning", lightningCheckpoints}, {"pytorch_lightning/", lightningCheckpoints},
				{"orbax/checkpoint/", "save restore wait_until_finished"}, {"flax/training/checkpoints.py", ""}, {"keras/", "save_model save_weights"},
			},
		},
		{name: Imports},
		{name: Evaluation, words: "eval evaluate evaluation validate validation val test", libraries: []pattern{
			{"transformers/trainer", "evaluate evaluation_loop"}, {"keras/", "evaluate"},
			{"lightning/pytorch/loops/evaluation_loop.py", ""}, {"pytorch_lightning/loops/evaluation_loop.py", ""},
		}},
		{
			name: Loading, names: "load loading", words: "loader dataloader getitem collate preprocess augment tokenize download prefetch",
			verbs:   "load read fetch get next make prepare decode",
			objects: "batch batches data dataset datasets sample samples shard shards image images file files item input inputs corpus audio video",
			libraries: []pattern{
				{"torch/utils/data/", ""}, {"torch/serialization.py", "load"}, {"torchvision/datasets/", ""}, {"torchdata/", ""}, {"webdataset/", ""},
				{"datasets/", ""}, {"transformers/", "from_pretrained"}, {"safetensors/", "load_file"}, {"huggingface_hub/", "hf_hub_download"},
				{"nvidia/dali/", "__next__"}, {"tensorflow/python/data/", "__next__"}, {"grain/", "__next__"}, {"ray/data/", ""}, {"h5py/", "__getitem__"},
				{"numpy/lib/", "load loadtxt genfromtxt"}, {"pandas/io/", "read_csv read_parquet read_json read_hdf"},
			},
		},
	}
}

// activityOf names what a rank's main thread is doing.
func (r *Reading) activityOf(frames []job.Frame, wait Wait) string {
	libraries := libraryFrames(frames)
	// What called the training, such as test_model or load_and_run, is not what goes on in it.
	var names [][]string
	for _, frame := range frames {
		if !IsOwn(frame) && frame.File != commandLine && (r.program == "" || installedPackage(frame.File) != r.program) {
			continue
		}
		words := wordsOf(frame.Function)
		if namesTraining(words) {
			break
		}
		names = append(names, words)
	}
	for _, rule := range activityRules() {
		if anyIs(libraries, rule.libraries...) || slices.ContainsFunc(names, rule.isNamedBy) || rule.name == Imports && isImporting(frames) {
			return rule.name
		}
	}
	if wait == ForLoader {
		return Loading
	}
	return Other
}

// namesTraining is false for a name in which "train" only says which data is meant.
func namesTraining(words []string) bool {
	const aboutData = "data dataset loader dataloader batch batches images samples set state checkpoint"
	return hasAny("train training fit", words) && !hasAny(aboutData, words) || hasAny("cross kfold", words) && hasAny("validate validation val", words)
}

func (rule activityRule) isNamedBy(words []string) bool {
	return len(words) == 1 && hasWord(rule.names, words[0]) || hasAny(rule.words, words) || hasAny(rule.verbs, words) && hasAny(rule.objects, words)
}

func hasAny(list string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return hasWord(list, word) })
}

// isImporting is false for a program that does its training as it is imported.
func isImporting(frames []job.Frame) bool {
	for _, frame := range frames {
		if strings.HasPrefix(frame.File, "<frozen importlib") {
			return true
		}
		if namesTraining(wordsOf(frame.Function)) && IsOwn(frame) {
			return false
		}
	}
	return false
}

// wordsOf splits a name such as "saveModel" or "_run_eval" into words in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, letter := range name[strings.LastIndexByte(name, '.')+1:] {
		if unicode.IsUpper(letter) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(letter))
		previous = letter
	}
	return strings.FieldsFunc(spaced.String(), func(letter rune) bool { return !unicode.IsLetter(letter) })
}

// Activities divides the length of the recording's Spans by what the ranks' main threads did in each.
// The sum is less than that length if some had no Python frames.
func (r *Reading) Activities() map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, span := range r.Spans {
		active, sampled := r.activeRanks(span.Spent)
		var whole time.Duration
		for _, spent := range active {
			whole += spent.Time
		}
		length := min(span.End.Sub(span.Start), sampled)
		for _, spent := range active {
			times[r.meaningOf(spent.Stack).activity] += scale(length, ratio(spent.Time, whole))
		}
	}
	return times
}

// activeRanks leaves out the ranks that idle, or wait for the others to end, unless all do.
// sampled is the longest time for which any rank has frames.
func (r *Reading) activeRanks(all []stacks.Spent) (active []stacks.Spent, sampled time.Duration) {
	byLane := map[int]time.Duration{}
	isActive := map[int]bool{}
	// Before there is any rank, the time is the launcher's.
	role := stacks.RoleSupport
	if slices.ContainsFunc(all, r.isRank) {
		role = stacks.RoleRank
	}
	for _, spent := range all {
		m := r.meaningOf(spent.Stack)
		if lane := &r.Lanes[spent.Lane]; lane.Role != role || !lane.Main || m.innermost == nil {
			continue
		}
		active = append(active, spent)
		byLane[spent.Lane] += spent.Time
		sampled = max(sampled, byLane[spent.Lane])
		isLauncher := m.wait == ForRay || r.Lanes[spent.Lane].Rank == nil && (m.wait == ForProcess || m.wait == ForProgram)
		if !isLauncher && (m.Own != nil || spent.State != stacks.Asleep) {
			isActive[spent.Lane] = true
		}
	}
	if len(isActive) > 0 {
		active = slices.DeleteFunc(active, func(spent stacks.Spent) bool { return !isActive[spent.Lane] })
	}
	return active, sampled
}

// States sums the time of the ranks' and workers' threads that have no Python frames, by state.
// A program's other threads count only while they are awake, since most are parked.
func (r *Reading) States() map[stacks.State]time.Duration {
	times := map[stacks.State]time.Duration{}
	for _, span := range r.Spans {
		for _, spent := range span.Spent {
			lane := &r.Lanes[spent.Lane]
			if lane.Role != stacks.RoleSupport && len(r.Stacks[spent.Stack]) == 0 && (lane.Main || spent.State != stacks.Asleep) {
				times[spent.State] += spent.Time
			}
		}
	}
	return times
}
