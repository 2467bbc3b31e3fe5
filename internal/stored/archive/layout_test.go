package archive

import (
	"path/filepath"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestDir(t *testing.T) {
	layout := Layout{Template: "{home}/{user}/{cluster}/{job}", Home: "/h", User: "ann"}
	for _, c := range []struct{ name, cluster, id, want string }{
		{"plain", "c", "5_1", "/h/ann/c/5_1"},
		{"names that would climb out", "..", "../x", "/h/ann/_../_.._x"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir, err := layout.Dir(c.cluster, c.id)
			Must(t, err)
			Equal(t, "the directory", dir, c.want)
		})
	}
	_, err := Layout{Template: "{home}/{job}"}.Dir("c", "1")
	Fails(t, err, "no home directory", "--output")
}

func TestOutputLinksFollowXDG(t *testing.T) {
	for _, c := range []struct{ name, env, want string }{
		{"unset", "HOME=/h", "/h/.local/state/gpuwrap/outputs"},
		{"set", "HOME=/h XDG_STATE_HOME=/s", "/s/gpuwrap/outputs"},
		{"relative", "HOME=/h XDG_STATE_HOME=s", "/h/.local/state/gpuwrap/outputs"},
	} {
		Equal(t, c.name, UserLayout("/a/{job}", Getenv(c.env)).Outputs, c.want)
	}
}

func TestARecordAloneDoesNotChooseItsDestination(t *testing.T) {
	const name = "attempt0-step0-task0-a"
	f := newFixture(t)
	f.RawTemplate = "{home}/scratch/{job}"
	Must(t, f.Remember("c", "7", f.path("out")))
	for _, c := range []struct{ name, archive, raw, wantJob, wantRaw string }{
		{"the settings' places", f.path("gpuwrap/c/7"), f.path("scratch/7/" + name), "gpuwrap/c/7", f.path("scratch/7/" + name)},
		{"a remembered --output", f.path("out"), "", "out", ""},
		{"places of its own choice", f.path(".ssh"), f.path("data/" + name), "gpuwrap/c/7", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			record := newRecord("7")
			record.Archive = c.archive
			record.RawDir = c.raw
			runDir, rawDir, err := f.Destination(record)
			Must(t, err)
			Equal(t, "the run's directory", runDir, filepath.Join(f.path(c.wantJob), "runs", name))
			Equal(t, "the raw traces' directory", rawDir, c.wantRaw)
		})
	}
}
