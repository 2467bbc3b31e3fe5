package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// roomForWindows is enough free space for a few windows.
const roomForWindows = units.GiB

// nearestExisting is path, or else the nearest of its parents that exists.
func nearestExisting(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

func checkRoom(out *outcomes, path string, least int64) {
	var stat unix.Statfs_t
	err := unix.Statfs(nearestExisting(path), &stat)
	free := int64(stat.Bavail) * stat.Bsize
	switch {
	case err != nil:
		out.problem(fmt.Sprintf("%s: %v", path, err), "Check its mount.")
	case stat.Flags&unix.ST_RDONLY != 0:
		out.problem(path+" is on a read-only file system", "Choose another place for it.")
	case free < least:
		out.problem(fmt.Sprintf("%s has only %s free", path, units.Size(free)), "Free some space, or choose another place for it.")
	}
}

func (d Doctor) directories(_ context.Context, out *outcomes) {
	site := d.node.Config
	var missing []string
	for _, dir := range []string{site.StateDir, site.SpoolDir, site.JobMappingDir} {
		info, err := os.Stat(dir)
		switch {
		case dir == "":
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, dir)
		case err != nil:
			out.problem(err.Error(), "Mend that path, or choose another in the site's settings.")
		case !info.IsDir() || safefile.OthersCanWrite(info):
			out.problem(dir+" is not a directory that only root can write, so the hooks refuse it",
				fmt.Sprintf("Run: chown root %s && chmod go-w %[1]s", text.ShellWord(dir)))
		case info.Mode()&0o001 == 0:
			out.problem("jobs cannot enter "+dir, "Run: chmod o+x "+text.ShellWord(dir))
		}
	}
	checkRoom(out, site.StateDir, units.MiB)
	checkRoom(out, site.SpoolDir, d.leastFree)
	if len(missing) > 0 {
		out.skipped("not there yet, as no hook has needed it on this host: " + strings.Join(missing, ", "))
	}
	out.otherwiseOK("%s and %s are sound, and have room", site.StateDir, site.SpoolDir)
}

func (d Doctor) archive(_ context.Context, out *outcomes) {
	layout := archive.UserLayout(d.Settings.Archive, d.env.Get)
	dir, err := layout.Dir("CLUSTER", "JOB")
	if err == nil {
		// The slash refuses a file where a directory has to be.
		err = unix.Access(nearestExisting(dir)+"/", unix.W_OK|unix.X_OK)
	}
	if err != nil {
		out.problem(fmt.Sprintf("you cannot write %s: %v", dir, err), "Set archive to a place that you can write, or use --output.")
		return
	}
	checkRoom(out, dir, d.leastFree)
	if layout.IsOverQuota() {
		out.problem("your raw traces fill trace_quota, so jobs are not traced by default", "Run: gpuwrap prune")
	}
	out.otherwiseOK("you can write %s", dir)
}
