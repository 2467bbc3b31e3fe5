package reportfile

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestRootsPageIsPrivateAndReplacesItsOwn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.html")
	Must(t, os.Chmod(filepath.Dir(path), 0o755))
	Must(t, SaveForRoot(path, "first"))
	Must(t, SaveForRoot(path, "second"))
	Equal(t, "the page", Content(t, path), "second")
	info, err := os.Stat(path)
	Must(t, err)
	Equal(t, "its mode", info.Mode(), 0o600)
	Fails(t, SaveForRoot(Capture(t, "train/healthy.sqlite"), "page"), "trace")
}

func TestRootsPageFollowsNoLinkThatAnotherCanChange(t *testing.T) {
	target := WriteFile(t, filepath.Join(t.TempDir(), "target"), "kept")
	link := filepath.Join(t.TempDir(), "page.html")
	Must(t, os.Symlink(target, link))
	Must(t, os.Chmod(filepath.Dir(link), 0o777))
	Fails(t, SaveForRoot(link, "page"), "another user can change it")
	Equal(t, "the link's target", Content(t, target), "kept")

	Must(t, os.Chmod(filepath.Dir(link), 0o755))
	Must(t, SaveForRoot(link, "page"))
	Equal(t, "the target of a link that only the caller can change", Content(t, target), "page")
}
