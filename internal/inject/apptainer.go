package inject

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/environ"
)

// ForApptainer adds to set what carries it into a container, even under
// --cleanenv and --contain: a copy of each variable, and a bind for each path
// that they name. prefix is APPTAINER or SINGULARITY, and dir is nsys's TMPDIR.
func ForApptainer(prefix string, env, set environ.List, dir string) environ.List {
	paths := []string{dir}
	var copies environ.List
	for _, entry := range set {
		name, value, _ := strings.Cut(entry, "=")
		if name == preloadVar {
			// The user's own preloads are the host's business.
			value = set.Get(preloadedVar)
		}
		if _, chosen := env.Lookup(prefix + "ENV_" + name); !chosen {
			copies = append(copies, prefix+"ENV_"+name+"="+value)
		}
		for _, path := range splitPreload(value) {
			// A library needs its neighbours, such as CUPTI.
			if strings.Contains(filepath.Base(path), ".so") {
				path = filepath.Dir(path)
			}
			within := func(bound string) bool { return path == bound || strings.HasPrefix(path, bound+"/") }
			if filepath.IsAbs(path) && !strings.Contains(path, ",") && !slices.ContainsFunc(paths, within) {
				paths = append(paths, path)
			}
		}
	}
	// Apptainer joins its three bind variables. This is the one that nobody sets by hand.
	mounts := make([]string, len(paths))
	for i, path := range paths {
		mounts[i] = "type=bind,src=" + path + ",dst=" + path
	}
	if own := env.Get(prefix + "_MOUNT"); own != "" {
		mounts = append(mounts, own)
	} else {
		set = set.With(addedVar + "=" + set.Get(addedVar) + " " + prefix + "_MOUNT")
	}
	set = set.With(addedVar + "=" + set.Get(addedVar) + " " + strings.Join(copies.Names(), " "))
	return set.With(append(copies, prefix+"_MOUNT="+strings.Join(mounts, "\n"))...)
}
