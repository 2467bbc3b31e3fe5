package code

import (
	"path"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// BuiltIn is the file of a function that is written in C. Only the PyTorch profiler records those.
const BuiltIn = "<built-in>"

// IsOwn reports whether a frame is in the user's code, and not in Python's, an installed package's or generated code.
// It goes by the frame alone. Locate also knows python -c, and programs that are wholly installed.
func IsOwn(frame job.Frame) bool {
	file := frame.File
	switch {
	case file == "<stdin>" || strings.HasPrefix(file, "<ipython-input-") || strings.HasPrefix(file, "<python-input-"):
		return true
	case file == "" || file[0] == '<':
		return false
	}
	return libraryPath(file) == "" && !isGenerated(file) && !isGpuwraps(file) && !mayBeConsoleScript(frame)
}

// libraryPath returns a library's file without the directory that it is installed in, as in "torch/nn/init.py". It is "" for any other file.
func libraryPath(file string) string {
	if installed := belowSitePackages(file); installed != "" {
		return installed
	}
	if !path.IsAbs(file) {
		// The PyTorch profiler strips the directory, so only the name is left to go by.
		if isKnownLibrary(file) {
			return file
		}
		return ""
	}
	// NVIDIA's containers have had PyTorch built in place.
	if _, rest, found := strings.Cut(file, "/pytorch/pytorch/torch/"); found {
		return "torch/" + rest
	}
	return belowStandardLibrary(file)
}

func belowSitePackages(file string) string {
	at := -1
	for _, dir := range []string{"/site-packages/", "/dist-packages/", "/__pypackages__/", ".egg/"} {
		if found := strings.LastIndex(file, dir); found >= 0 {
			at = max(at, found+len(dir))
		}
	}
	if at < 0 {
		return ""
	}
	return file[at:]
}

// installedPackage returns the top package or module of a file in site-packages, or "".
func installedPackage(file string) string {
	top, _, _ := strings.Cut(belowSitePackages(file), "/")
	return strings.TrimSuffix(top, ".py")
}

// belowStandardLibrary knows directories such as lib/python3.12, lib64/python3.13t and lib/python312.zip.
func belowStandardLibrary(file string) string {
	for _, dir := range []string{"/lib/python3", "/lib64/python3"} {
		at := strings.LastIndex(file, dir)
		if at < 0 {
			continue
		}
		version, rest, _ := strings.Cut(file[at+len(dir):], "/")
		version = strings.TrimRight(strings.TrimSuffix(version, ".zip"), "td")
		top, _, _ := strings.Cut(rest, "/")
		name := strings.TrimSuffix(strings.TrimSuffix(top, ".pyc"), ".py")
		isStandard := strings.HasPrefix(name, "_") || hasWord(standardPackages, name) || hasWord(standardModules, name) ||
			hasWord(ambiguousModules, name)
		if version != "" && strings.Trim(version, ".0123456789") == "" && isStandard {
			return rest
		}
	}
	return ""
}

func isKnownLibrary(file string) bool {
	top, rest, isPackage := strings.Cut(file, "/")
	if !isPackage {
		name := strings.TrimSuffix(top, ".py")
		return strings.HasPrefix(name, "_") && name != "__main__" || hasWord(standardModules, name) || name == "typing_extensions"
	}
	// Many projects have a datasets directory of their own.
	if top == "datasets" {
		next, _, _ := strings.Cut(rest, "/")
		return hasWord("arrow_dataset.py iterable_dataset.py dataset_dict.py fingerprint.py table.py formatting features", next)
	}
	return hasWord(standardPackages, top) || isFramework(top) || hasWord(commonPackages, top) || path.Ext(file) == ".pyx"
}

// isGenerated knows the code that compilers write, and that libraries download into their caches.
func isGenerated(file string) bool {
	for _, part := range []string{"/.triton/", "/__autograph_generated_file", "/torch_compile_cache/", "/transformers_modules/", "/torch/hub/"} {
		if strings.Contains(file, part) {
			return true
		}
	}
	// Inductor names a module by its hash, in a directory that has two letters of that. Its cache can be anywhere.
	const hashLength = 52
	name := strings.TrimSuffix(path.Base(file), ".py")
	return len(name) == hashLength && name[0] == 'c' && name[1:3] == path.Base(path.Dir(file))
}

func isGpuwraps(file string) bool {
	name := path.Base(file)
	return name == "sitecustomize.py" || strings.HasPrefix(name, "gpuwrap_") && hasWord("python .", path.Base(path.Dir(file)))
}

// isFramework reports whether a package runs other people's code, and so is never the user's program.
func isFramework(name string) bool {
	return hasWord(`torch ray joblib dask distributed accelerate deepspeed lightning pytorch_lightning lightning_fabric horovod
		mpi4py submitit hydra pytest _pytest coverage debugpy IPython ipykernel ipykernel_launcher papermill pip pkg_resources wandb
		tensorboard triton jax tensorflow numpy`, name)
}

// CallName is a library's function as its user would write it, as in "torch.cuda.synchronize".
func CallName(frame job.Frame) string {
	if frame.File == BuiltIn {
		return frame.Function
	}
	if strings.HasPrefix(frame.File, "<frozen importlib") {
		return "import"
	}
	module := libraryPath(frame.File)
	if frozen, isFrozen := strings.CutPrefix(frame.File, "<frozen "); isFrozen {
		module = strings.TrimSuffix(frozen, ">")
	} else if module == "" {
		module = path.Base(frame.File)
	}
	module = strings.TrimSuffix(strings.TrimSuffix(module, ".py"), "/__init__")
	return strings.ReplaceAll(module, "/", ".") + "." + frame.Function
}
