package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// leastFree has room for a few windows.
const leastFree = units.GiB

// existing is the nearest directory on the way to path that is there.
func existing(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

func checkRoom(e *exam, path string, least int64) {
	var stat unix.Statfs_t
	switch err := unix.Statfs(existing(path), &stat); {
	case err != nil:
		e.add(Problem, fmt.Sprintf("%s: %v", path, err), "Check its mount.")
	case stat.Flags&unix.ST_RDONLY != 0:
		e.add(Problem, path+" is on a read-only file system", "Choose another place for it.")
	case int64(stat.Bavail)*stat.Bsize < least:
		e.add(Problem, fmt.Sprintf("%s has only %s free", path, units.Size(int64(stat.Bavail)*stat.Bsize)), "Free some space, or choose another place for it.")
	}
}

func (d Doctor) directories(_ context.Context, e *exam) {
	site := d.Node.Config
	for _, dir := range []string{site.StateDir, site.SpoolDir, site.JobMappingDir} {
		info, err := os.Stat(dir)
		if err != nil {
			continue // the first Prolog makes it
		}
		if !info.IsDir() || safefile.OthersCanWrite(info) {
			e.add(Problem, dir+" is not a directory that only root can write, so the hooks refuse it", fmt.Sprintf("Run: chown root %s && chmod go-w %[1]s", text.ShellWord(dir)))
		} else if info.Mode()&0o001 == 0 {
			e.add(Problem, "jobs cannot enter "+dir, "Run: chmod o+x "+text.ShellWord(dir))
		}
	}
	checkRoom(e, site.StateDir, units.MiB)
	checkRoom(e, site.SpoolDir, leastFree)
	e.otherwise("%s and %s are sound, and have room", site.StateDir, site.SpoolDir)
}

func (d Doctor) archive(_ context.Context, e *exam) {
	layout := archive.UserLayout(d.Settings.Archive, d.Env.Get)
	dir, err := layout.Dir("CLUSTER", "JOB")
	if err == nil {
		err = unix.Access(existing(dir), unix.W_OK)
	}
	if err != nil {
		e.add(Problem, fmt.Sprintf("you cannot write %s: %v", dir, err), "Set archive to a place that you can write, or use --output.")
		return
	}
	checkRoom(e, dir, leastFree)
	if layout.IsOverQuota() {
		e.add(Problem, "your raw traces fill trace_quota, so jobs are not traced by default", "Run: gpuwrap prune")
	}
	e.otherwise("you can write %s", dir)
}
