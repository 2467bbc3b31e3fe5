package archive

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func namesIn(dir string) string {
	var names []string
	for _, path := range Glob(dir, "*") {
		names = append(names, filepath.Base(path))
	}
	return strings.Join(names, " ")
}

func replaceSyncDir(t *testing.T, replacement func(string) error) {
	original := syncDir
	syncDir = replacement
	t.Cleanup(func() { syncDir = original })
}

// skipSyncs keeps a test from waiting on whatever else a busy disk has to write.
func skipSyncs(t *testing.T) { replaceSyncDir(t, func(string) error { return nil }) }

func TestCopyRunTakesOnlyPlainFiles(t *testing.T) {
	from := Tree(t, map[string]string{"run.json": "record", "window-0.qdstrm": "trace", ".unfinished": "", "scratch/a": ""})
	Must(t, os.Symlink("run.json", filepath.Join(from, "link")))
	Must(t, syscall.Mkfifo(filepath.Join(from, "fifo"), 0o600))
	to := filepath.Join(t.TempDir(), "job/runs/run")
	Must(t, CopyRun(from, to, ""))
	Equal(t, "the copies", namesIn(to), "run.json window-0.qdstrm")
	Equal(t, "the trace", Content(t, filepath.Join(to, "window-0.qdstrm")), "trace")
	info, err := os.Stat(to)
	Must(t, err)
	Equal(t, "the directory's mode", info.Mode().Perm(), 0o700)
}

func TestRawTracesGoOnlyToADirectoryNamedAfterTheRun(t *testing.T) {
	skipSyncs(t)
	from := Tree(t, map[string]string{"run.json": "", "window-0.qdstrm": ""})
	for _, c := range []struct{ name, rawDir, wantRun, wantRaw string }{
		{"as the wrapper names it", "scratch/run", "run.json", "window-0.qdstrm"},
		{"any other", "results", "run.json window-0.qdstrm", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := t.TempDir()
			to := filepath.Join(root, "runs/run")
			rawDir := filepath.Join(root, c.rawDir)
			Must(t, CopyRun(from, to, rawDir))
			Equal(t, "in the archive", namesIn(to), c.wantRun)
			Equal(t, "in raw_dir", namesIn(rawDir), c.wantRaw)
		})
	}
}

func TestACopyIsSyncedWithEveryDirectoryMadeForIt(t *testing.T) {
	source := WriteFile(t, filepath.Join(t.TempDir(), "a"), "content")
	root := t.TempDir()
	to := filepath.Join(root, "job/runs/run")
	var synced []string
	replaceSyncDir(t, func(dir string) error {
		Equal(t, "the copies when "+dir+" is synced", namesIn(to), "a")
		synced = append(synced, dir)
		return nil
	})
	Must(t, CopyFile(source, to))
	for _, dir := range []string{to, filepath.Join(root, "job/runs"), filepath.Join(root, "job"), root} {
		Equal(t, dir+" being synced", slices.Contains(synced, dir), true)
	}

	replaceSyncDir(t, func(string) error { return syscall.EIO })
	Equal(t, "a failed sync failing the copy", errors.Is(CopyFile(source, to), syscall.EIO), true)
}

func TestAFileOfMode000IsCopiedWithTheRest(t *testing.T) {
	skipSyncs(t)
	from := Tree(t, map[string]string{"a": "closed", "b": ""})
	Must(t, os.Chmod(filepath.Join(from, "a"), 0))
	to := t.TempDir()
	Must(t, CopyRun(from, to, ""))
	Equal(t, "the copies", namesIn(to), "a b")
	Equal(t, "its content", Content(t, filepath.Join(to, "a")), "closed")
}

func TestOneFailureDoesNotStopTheOtherFiles(t *testing.T) {
	skipSyncs(t)
	from := Tree(t, map[string]string{"a": "", "b": "copied"})
	to := Tree(t, map[string]string{"a/in-the-way": ""})
	Fails(t, CopyRun(from, to, ""), filepath.Join(to, "a"))
	Equal(t, "the other file", Content(t, filepath.Join(to, "b")), "copied")
}
