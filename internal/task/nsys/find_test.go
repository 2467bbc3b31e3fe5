package nsys

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestCandidatesComeInOrder(t *testing.T) {
	inOrder := []string{
		"module/nsys",
		"conda/nsight-compute-2025.3/host/target-linux-x64/nsys",
		"opt/nvidia/nsight-systems/2025.3/bin/nsys",
		"opt/nvidia/nsight-systems/2024.1/bin/nsys",
		"opt/nvidia/nsight-compute/2025.3/host/target-linux-x64/nsys",
	}
	root := Tree(t, map[string]string{"usr/bin/nsys": "not executable"})
	var want []string
	for _, name := range inOrder {
		want = append(want, WriteFile(t, filepath.Join(root, name), "#!"))
	}
	t.Chdir(filepath.Join(root, "module"))
	env := environ.List{"PATH=.:" + root + "/module:" + root + "/module", "CONDA_PREFIX=" + root + "/conda"}
	if got := Candidates(root, env.Get); !slices.Equal(got, want) {
		t.Errorf("the candidates are %q, want %q", got, want)
	}
}

func TestFindPrefersTheChosenNsys(t *testing.T) {
	root := Tree(t, map[string]string{"on-path/nsys": "#!", "chosen/nsys": "#!"})
	env := environ.List{"PATH=" + root + "/on-path"}
	found, err := Find("", env.Get)
	Must(t, err)
	Equal(t, "without a choice", found, root+"/on-path/nsys")
	found, err = Find(root+"/chosen/nsys", env.Get)
	Must(t, err)
	Equal(t, "with one", found, root+"/chosen/nsys")
	found, err = Find("nsys", env.Get)
	Must(t, err)
	Equal(t, "with a bare name", found, root+"/on-path/nsys")
}

func TestAChosenNsysThatCannotRunIsAnError(t *testing.T) {
	t.Chdir(Tree(t, map[string]string{"nsys": "#!", "dir/text": "not executable"}))
	for _, c := range []struct{ name, chosen, want string }{
		{"a missing file", "./absent", "no such file"},
		{"a directory", "./dir", "not a regular file"},
		{"a plain file", "dir/text", "permission denied"},
		{"a name that is only in the working directory", "nsys", "not on PATH"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Find(c.chosen, Getenv("PATH=."))
			Fails(t, err, "cannot run nsys "+c.chosen, c.want)
		})
	}
}

func TestTheImporterIsFoundThroughLinks(t *testing.T) {
	root, err := filepath.EvalSymlinks(Tree(t, map[string]string{
		"usr/bin/other":                     "",
		"opt/target-linux-x64/nsys":         "#!",
		"opt/host-linux-x64/QdstrmImporter": "#!",
	}))
	Must(t, err)
	Must(t, os.Symlink("../../opt/target-linux-x64/nsys", root+"/usr/bin/nsys"))
	Equal(t, "the importer", strings.Join(importers(root+"/usr/bin/nsys"), " "), root+"/opt/host-linux-x64/QdstrmImporter")

	launched := Session{
		options:  Options{Nsys: root + "/usr/bin/other"},
		Injected: environ.List{nvtxVar + "=" + root + "/opt/target-linux-x64/libToolsInjection64.so"},
	}
	Equal(t, "the nsys behind a launcher script", launched.Program(), root+"/opt/target-linux-x64/nsys")
}
