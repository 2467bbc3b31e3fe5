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
			if stat, err := fs.Stat(pid); err == nil && stat.Gone() {
				continue
			}
			env, _ := fs.Environ(pid)
			remote := slices.ContainsFunc(append(fs.Arguments(pid), env...), func(word string) bool {
				name, _, _ := strings.Cut(word, "=")
				return name == "-r" || strings.TrimLeft(name, "-") == "remote-hostengine-info" || name == "DCGM_REMOTE_HOSTENGINE_INFO"
			})
			found.EmbeddedExporter = found.EmbeddedExporter || !remote
		}
	}
	return found
}

// AdminOnly reports whether the driver keeps the counters from ordinary users.
func AdminOnly(fs proc.FS) bool {
	params, _ := os.ReadFile(filepath.Join(string(fs), "driver/nvidia/params"))
	return slices.Contains(strings.Split(string(params), "\n"), "RmProfilingAdminOnly: 1")
}
