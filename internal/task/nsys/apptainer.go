package nsys

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
)

// ForApptainer extends set, the result of Injection.Variables, so that it reaches into a
// container even under --cleanenv and --contain. It adds a copy of each variable, and a bind
// for each path that they name. prefix is APPTAINER or SINGULARITY, and dir is nsys's TMPDIR.
func ForApptainer(prefix string, env, set environ.List, dir string) environ.List {
	paths := []string{dir}
	var copies environ.List
	for _, entry := range set {
		name, value, _ := strings.Cut(entry, "=")
		if name == preloadVar {
			// The user's own preloads are meant for the host, and stay outside.
			value = set.Get(preloadedVar)
		}
		if _, chosen := env.Lookup(prefix + "ENV_" + name); !chosen {
			copies = append(copies, prefix+"ENV_"+name+"="+value)
		}
		for _, path := range splitPreload(value) {
			paths = addBind(paths, path)
		}
	}
	// Leaving the session must unset these variables too.
	if env.Get(prefix+"_MOUNT") == "" {
		set = set.With(addedVar + "=" + set.Get(addedVar) + " " + prefix + "_MOUNT")
	}
	set = set.With(addedVar + "=" + set.Get(addedVar) + " " + strings.Join(copies.Names(), " "))
	return set.With(append(copies, ApptainerBinds(prefix, env, paths...))...)
}

// addBind adds path to bound, unless it cannot be bound or is covered already.
func addBind(bound []string, path string) []string {
	// A library needs its neighbours, such as CUPTI.
	if strings.Contains(filepath.Base(path), ".so") {
		path = filepath.Dir(path)
	}
	covers := func(dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
	// Every container has /dev/null, and a bind would put one over it that cannot be opened.
	if path == "/dev/null" || !filepath.IsAbs(path) || strings.Contains(path, ",") || slices.ContainsFunc(bound, covers) {
		return bound
	}
	return append(bound, path)
}

// ApptainerBinds returns the variable that adds paths to a container. Apptainer joins
// its three variables for binds. This is the one that a job's script is least likely to overwrite.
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
