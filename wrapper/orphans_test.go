package wrapper

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const orphansTrace = "window-0" + job.StreamExt

// orphan is what a killed wrapper has left on node n1. A test changes it, and then calls rescue.
type orphan struct {
	t        *testing.T
	rescuer  rescuer
	run      job.Run
	workDir  string
	runDir   string // where the user's settings put it
	tempRoot string
}

func newOrphan(t *testing.T) *orphan {
	o := &orphan{t: t, run: sampleRun(), tempRoot: t.TempDir()}
	home := t.TempDir()
	layout := userLayout(config.Default(), environ.List{"HOME=" + home, "USER=u"})
	o.rescuer = rescuer{tempRoots: []string{o.tempRoot}, layout: layout, node: "n1", procfs: proc.Host}
	o.run.Archive = filepath.Join(home, "gpuwrap/c/12")
	o.run.UpdatedAt = time.Now()
	o.run.Wrapper = proc.Host.Self()
	o.run.Wrapper.StartTicks--
	o.runDir = filepath.Join(o.run.Archive, job.RunsDir, o.run.DirName())
	o.workDir = filepath.Join(o.tempRoot, tempPrefix+"1")
	Must(t, os.Mkdir(o.workDir, 0o700))
	WriteFile(t, filepath.Join(o.workDir, orphansTrace), "capture")
	return o
}

func (o *orphan) rescue() {
	Must(o.t, safefile.WriteJSON(filepath.Join(o.workDir, job.RunFile), o.run))
	o.rescuer.rescueAll()
}

func (o *orphan) predateBoot() {
	o.run.Wrapper.Scope = "another-boot pid:[1]"
	o.run.UpdatedAt = proc.Host.BootTime().Add(-time.Minute)
}

// addRayDir gives the run a directory of Ray's below parent.
func (o *orphan) addRayDir(parent string) string {
	dir := filepath.Join(parent, filepath.Base(string(ray.JobTempDir("12"))))
	inUse, err := ray.TempDir(dir).Enter()
	Must(o.t, err)
	Must(o.t, inUse.Close())
	o.run.Ray = &job.Ray{TempDir: dir}
	return dir
}

func TestWhichRunsAreRescued(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*orphan)
		rescued bool
	}{
		"killed":                    {func(*orphan) {}, true},
		"still running":             {func(o *orphan) { o.run.Wrapper = proc.Host.Self() }, false},
		"from before a reboot":      {(*orphan).predateBoot, true},
		"in a container":            {func(o *orphan) { o.run.Wrapper.Scope = proc.Host.BootID() + " pid:[1]" }, false},
		"on a machine of this name": {func(o *orphan) { o.run.Wrapper.Scope = "another-boot pid:[1]" }, false},
		"others can write to it":    {func(o *orphan) { Must(o.t, os.Chmod(o.workDir, 0o777)) }, false},
		"on another node": {func(o *orphan) {
			o.predateBoot()
			o.run.Manifest.Node = "n2"
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrphan(t)
			c.change(o)
			o.rescue()
			Equal(t, "the trace is archived", exists(o.runDir, orphansTrace), c.rescued)
			Equal(t, "the work directory is left", exists(o.workDir), !c.rescued)
		})
	}
}

func TestAnOrphansRecordChoosesNoPlaceToWrite(t *testing.T) {
	o := newOrphan(t)
	elsewhere := t.TempDir()
	o.run.Archive = elsewhere
	o.rescue()
	Equal(t, "entries where archive points", len(Glob(elsewhere, "*")), 0)
	Equal(t, "the trace is still on the node", exists(o.workDir, orphansTrace), true)

	o = newOrphan(t)
	o.run.RawDir = filepath.Join(elsewhere, o.run.DirName())
	o.rescue()
	Equal(t, "entries where raw_dir points", len(Glob(elsewhere, "*")), 0)
	Equal(t, "the trace is in the user's archive", exists(o.runDir, orphansTrace), true)
}

func TestAnOrphanReturnsToARememberedOutput(t *testing.T) {
	o := newOrphan(t)
	o.run.Archive = t.TempDir()
	Must(t, o.rescuer.layout.Remember("c", "12", o.run.Archive))
	o.rescue()
	Equal(t, "the trace is in the --output directory", exists(o.run.Archive, job.RunsDir, o.run.DirName(), orphansTrace), true)
}

func TestAnOrphansRecordChoosesNoPlaceToDelete(t *testing.T) {
	o := newOrphan(t)
	elsewhere := o.addRayDir(t.TempDir())
	o.rescue()
	Equal(t, "a directory outside the temporary ones is left", exists(elsewhere), true)

	o = newOrphan(t)
	own := o.addRayDir(o.tempRoot)
	o.rescue()
	Equal(t, "Ray's own directory is left", exists(own), false)
	Equal(t, "its logs are archived", exists(o.runDir, ray.LogsFile), true)
}

func TestAnOrphanStaysWhileTheArchiveFails(t *testing.T) {
	o := newOrphan(t)
	WriteFile(t, o.run.Archive, "a file where the job's directory should be")
	o.rescue()
	Equal(t, "the trace is still on the node", exists(o.workDir, orphansTrace), true)
}
