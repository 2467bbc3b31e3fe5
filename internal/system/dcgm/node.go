package dcgm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Engines are the programs on a node that may hold the counters.
type Engines struct {
	Hostengine bool
	// EmbeddedExporter is a dcgm-exporter with an engine of its own, which a
	// pause of the hostengine never reaches.
	EmbeddedExporter bool
}

// FindEngines looks at the node's processes. Only root can see that an exporter
// was pointed at the hostengine through its environment.
func FindEngines(fs proc.FS) (found Engines) {
	for _, pid := range fs.All() {
		switch fs.Name(pid) {
		case "nv-hostengine":
			found.Hostengine = true
		case "dcgm-exporter":
			found.EmbeddedExporter = found.EmbeddedExporter || embedsEngine(fs, pid)
		}
	}
	return found
}

// embedsEngine reports whether an exporter is running, and was not pointed at a hostengine.
func embedsEngine(fs proc.FS, pid int) bool {
	if stat, err := fs.Stat(pid); err == nil && stat.Gone() {
		return false
	}
	env, _ := fs.Environ(pid)
	return !slices.ContainsFunc(append(fs.Arguments(pid), env...), namesHostengine)
}

func namesHostengine(flagOrVariable string) bool {
	name, _, _ := strings.Cut(flagOrVariable, "=")
	return name == "-r" || strings.TrimLeft(name, "-") == "remote-hostengine-info" || name == "DCGM_REMOTE_HOSTENGINE_INFO"
}

// AdminOnly reports whether the driver keeps the counters from ordinary users.
func AdminOnly(fs proc.FS) bool {
	params, _ := os.ReadFile(filepath.Join(string(fs), "driver/nvidia/params"))
	return slices.Contains(strings.Split(string(params), "\n"), "RmProfilingAdminOnly: 1")
}
