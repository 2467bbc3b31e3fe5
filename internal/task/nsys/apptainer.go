package nsys

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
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
	if env.Get(prefix+"_MOUNT") == "" {
		set = set.With(addedVar + "=" + set.Get(addedVar) + " " + prefix + "_MOUNT")
	}
	set = set.With(addedVar + "=" + set.Get(addedVar) + " " + strings.Join(copies.Names(), " "))
	return set.With(append(copies, ApptainerBinds(prefix, env, paths...))...)
}

// ApptainerBinds returns the variable that adds paths to a container. Apptainer
// joins its three bind variables, and this is the one that nobody sets by hand.
func ApptainerBinds(prefix string, env environ.List, paths ...string) string {
	var mounts []string
	for _, path := range paths {
		mounts = append(mounts, "type=bind,src="+path+",dst="+path)
	}
	if own := env.Get(prefix + "_MOUNT"); own != "" {
		mounts = append(mounts, own)
	}
	return prefix + "_MOUNT=" + strings.Join(mounts, "\n")
}
