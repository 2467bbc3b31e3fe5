package wrapper

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

// rescuer does for this user's killed runs what the Epilog does where there are
// hooks: it archives what they left on the node, and removes the rest.
//
// A record in a temporary directory may be from anywhere, such as an unpacked tarball.
// So a place that it names is written or deleted only if the user's settings allow for it.
type rescuer struct {
	tempRoots []string
	// rayRoot is the user's RAY_TMPDIR, a further place for Ray's directory.
	rayRoot string
	layout  archive.Layout
	node    string
	procfs  proc.FS
}

// rescueOrphans starts the rescue, once in a run, and does not wait for it.
func (w *wrapping) rescueOrphans() {
	w.rescueOnce.Do(func() {
		r := rescuer{tempRoots: w.workspace.tempRoots, layout: userLayout(w.settings, w.env), node: w.task.Node, procfs: proc.Host}
		r.rayRoot = filepath.Clean(w.env.Get("RAY_TMPDIR"))
		go guarded(r.rescueAll)
	})
}

func (r rescuer) rescueAll() {
	for _, root := range r.tempRoots {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			if entry.IsDir() && strings.HasPrefix(entry.Name(), tempPrefix) {
				r.rescue(filepath.Join(root, entry.Name()))
			}
		}
	}
}

// rescue leaves a directory as it is after any doubt or failure. A later run tries again.
func (r rescuer) rescue(dir string) {
	if !safefile.IsOwn(dir) || safefile.CheckOwnDir(dir) != nil {
		return
	}
	run, err := archive.ReadRun(dir)
	if err != nil || !r.isOrphan(run) {
		return
	}
	runDir, rawDir, err := r.layout.Destination(run)
	// A run that was meant for another archive waits for a wrapper with those settings.
	if err != nil || runDir != filepath.Join(run.Archive, job.RunsDir, run.DirName()) {
		return
	}
	if run.Ray != nil && r.isInTempRoot(run.Ray.TempDir) {
		_ = ray.TempDir(run.Ray.TempDir).Salvage(dir) // the traces matter more
	}
	if archive.CopyRun(dir, runDir, rawDir) == nil {
		_ = os.RemoveAll(dir)
	}
}

// isOrphan reports whether the run's wrapper is known to have ended.
func (r rescuer) isOrphan(run *job.Run) bool {
	if alive, known := r.procfs.Alive(run.Wrapper); known {
		return !alive
	}
	// Other nodes may share the temporary directory, and their boots differ from this one too.
	return r.procfs.IsFromOtherBoot(run.Wrapper) && run.Manifest.Node == r.node && run.UpdatedAt.Before(r.procfs.BootTime())
}

func (r rescuer) isInTempRoot(path string) bool {
	return path == filepath.Clean(path) && (slices.Contains(r.tempRoots, filepath.Dir(path)) || filepath.Dir(path) == r.rayRoot)
}
