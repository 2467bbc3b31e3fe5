package ray

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const exportFile = logsDir + "/export_events/event_EXPORT_TASK_7.log"

func TestEventExportJoinsTheUsersSettings(t *testing.T) {
	for _, c := range []struct {
		name            string
		own             environ.List
		kinds, interval string
	}{
		{"nothing set", nil, "EXPORT_TASK", "200"},
		{"other kinds", environ.List{exportVariable + "=EXPORT_ACTOR"}, "EXPORT_ACTOR,EXPORT_TASK", "200"},
		{"tasks already", environ.List{exportVariable + "=EXPORT_TASK,EXPORT_NODE"}, "EXPORT_TASK,EXPORT_NODE", "200"},
		{"an interval", environ.List{intervalVariable + "=50"}, "EXPORT_TASK", "50"},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := WithEventExport(c.own)
			Equal(t, "the kinds", env.Get(exportVariable), c.kinds)
			Equal(t, "the interval", env.Get(intervalVariable), c.interval)
		})
	}
}

func TestEachJobHasItsOwnTempDir(t *testing.T) {
	dir := JobTempDir("41")
	Equal(t, "the next job shares it", JobTempDir("42") == dir, false)
	Equal(t, "the parent, which every node has", filepath.Dir(string(dir)), "/tmp")
	Equal(t, "Enter would take its name", dir.isWellFormed(), true)
}

func TestEventsOutliveRaysRotation(t *testing.T) {
	dir := leftDir(t, map[string]string{exportFile: "first"})
	current := filepath.Join(string(dir), exportFile)
	dir.KeepEvents()
	Must(t, os.Remove(current))
	WriteFile(t, current, "second")
	dir.KeepEvents()
	Must(t, os.Rename(current, current+".1"))
	WriteFile(t, current, "third")

	runDir := t.TempDir()
	Must(t, dir.Remove(runDir, false))
	var packed []string
	for _, path := range Glob(runDir, "event_EXPORT_TASK_7-*.log.gz") {
		packed = append(packed, unzip(t, path))
	}
	slices.Sort(packed)
	if want := []string{"first", "second", "third"}; !slices.Equal(packed, want) {
		t.Errorf("the packed events are %q, want %q", packed, want)
	}
}

func TestEventsThatCannotBePackedStay(t *testing.T) {
	dir := leftDir(t, map[string]string{exportFile: "an event"})
	err := dir.Remove(filepath.Join(t.TempDir(), "absent"), false)
	Fails(t, err, "task events stay in "+string(dir))
	Equal(t, "the events", Content(t, filepath.Join(string(dir), exportFile)), "an event")
}

func TestEventsAreNotKeptThroughALink(t *testing.T) {
	dir := leftDir(t, map[string]string{exportFile: "an event"})
	elsewhere := Tree(t, map[string]string{"notes": "the user's"})
	Must(t, os.Symlink(elsewhere, filepath.Join(string(dir), keptDir)))
	runDir := t.TempDir()
	Must(t, dir.Remove(runDir, false))
	Equal(t, "files where the link leads", len(Glob(elsewhere, "*")), 1)
	Equal(t, "files copied from there", len(Glob(runDir, "notes*")), 0)
}
