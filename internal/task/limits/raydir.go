package limits

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// longestRayDir is LONGEST in gpuwrap_raydir.py.
const longestRayDir = 41

// rayMayNeedADirectory reports whether Ray's own choice is too long or another user's. A task
// with the whole node then gets sitecustomize all the same, which looks again if Ray is started.
func (t Task) rayMayNeedADirectory() bool {
	dir := filepath.Join(cmp.Or(t.env.Get("RAY_TMPDIR"), t.env.Get("TMPDIR"), "/tmp"), "ray")
	isAnothers := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil && !safefile.IsOwn(path)
	}
	return len(dir) > longestRayDir || isAnothers(dir) || isAnothers(filepath.Join(dir, "ray_current_cluster"))
}
