package nsys

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
)

// scriptTimeout leaves a script time to load a module from shared storage.
const scriptTimeout = 15 * time.Second

// These match lines of the log of glibc's loader. It names a program as the script did, which
// may be without a path. But nsys also looks for its libraries in its own directory.
var (
	startedProgram = regexp.MustCompile(`(?m)initialize program: (/.*)$`)
	nsysDirectory  = regexp.MustCompile(`trying file=(/.*/target-linux-[^/\n]*)/`)
)

// findImporters is importers for an nsys that may be a site's script, far from the real program.
func findImporters(ctx context.Context, nsys string, env environ.List) []string {
	found := importers(nsys)
	if len(found) > 0 {
		return found
	}
	for _, program := range programsStartedBy(ctx, nsys, env) {
		found = append(found, importers(program)...)
	}
	return slices.Compact(found)
}

// programsStartedBy runs a script that stands for nsys, and has the loader log what it starts.
// A run's record also names the real nsys, but a stored file must not choose a program.
func programsStartedBy(ctx context.Context, script string, env environ.List) []string {
	dir, err := os.MkdirTemp(env.Get("TMPDIR"), "gpuwrap-nsys-")
	if err != nil {
		return nil
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	logging := env.With("LD_DEBUG=libs", "LD_DEBUG_OUTPUT="+filepath.Join(dir, "log"))
	_ = subprocess.Command{Path: script, Args: []string{"--version"}, Env: logging}.Run(ctx)

	var programs []string
	logs, _ := os.ReadDir(dir)
	for _, log := range logs {
		content, _ := os.ReadFile(filepath.Join(dir, log.Name()))
		for _, match := range startedProgram.FindAllSubmatch(content, -1) {
			programs = append(programs, string(match[1]))
		}
		for _, match := range nsysDirectory.FindAllSubmatch(content, -1) {
			programs = append(programs, filepath.Join(string(match[1]), "nsys"))
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs)
}
