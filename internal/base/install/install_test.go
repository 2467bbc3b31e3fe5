package install

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestWhereAPartIsFound(t *testing.T) {
	const installed, beside = "libexec/gpuwrap/" + GPUHelper, "bin/" + GPUHelper
	for _, c := range []struct {
		name  string
		files map[string]string
		want  string
	}{
		{"libexec comes first", map[string]string{installed: "", beside: ""}, installed},
		{"after go install", map[string]string{beside: ""}, beside},
		{"a directory is no part", map[string]string{installed + "/file": "", beside: ""}, beside},
	} {
		t.Run(c.name, func(t *testing.T) {
			prefix := Tree(t, c.files)
			path, err := findFrom(filepath.Join(prefix, "bin"), GPUHelper)
			Must(t, err)
			Equal(t, "the path", path, filepath.Join(prefix, c.want))
		})
	}
}

func TestTheSearchStartsFromTheRunningProgram(t *testing.T) {
	self, err := os.Executable()
	Must(t, err)
	path, err := Find(filepath.Base(self))
	Must(t, err)
	Equal(t, "a part beside the program", path, self)
	Equal(t, "libexec", Libexec(), filepath.Join(filepath.Dir(filepath.Dir(self)), "libexec/gpuwrap"))
}

func TestTheWorkingDirectoryIsNotSearched(t *testing.T) {
	t.Chdir(Tree(t, map[string]string{"some-part": ""}))
	_, err := Find("some-part")
	Fails(t, err, "some-part is not installed in "+Libexec())
}
