package ray

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// logsDir is where Ray keeps a session's logs, below a TempDir.
const logsDir = "ray/session_2026-01-01_00-00-00_1/logs"

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// leftDir is the directory of a cluster whose tasks have all ended.
func leftDir(t *testing.T, files map[string]string) TempDir {
	t.Helper()
	dir := TempDir(filepath.Join(t.TempDir(), "ray-gw01234567"))
	inUse, err := dir.Enter()
	Must(t, err)
	Must(t, inUse.Close())
	for name, content := range files {
		WriteFile(t, filepath.Join(string(dir), name), content)
	}
	return dir
}

func unzip(t *testing.T, path string) string {
	t.Helper()
	reader, err := gzip.NewReader(strings.NewReader(Content(t, path)))
	Must(t, err)
	content, err := io.ReadAll(reader)
	Must(t, err)
	return string(content)
}

// packedLogs returns the content of each file in a run's LogsFile.
func packedLogs(t *testing.T, runDir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	reader := tar.NewReader(strings.NewReader(unzip(t, filepath.Join(runDir, LogsFile))))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		Must(t, err)
		content, err := io.ReadAll(reader)
		Must(t, err)
		files[header.Name] = string(content)
	}
}

func TestARecordCannotChooseWhatIsRemoved(t *testing.T) {
	for _, c := range []struct{ name, recorded, precious string }{
		{"any directory", "/thesis", "thesis/notes.log"},
		{"a directory whose name starts like ours", "/ray-gw-project", "ray-gw-project/notes.log"},
		{"a directory named just like ours", "/ray-gwprojects", "ray-gwprojects/notes.log"},
		{"a file", "/ray-gw01234567", "ray-gw01234567"},
		{"a link", "/ray-gwlinklink", "thesis/notes.log"},
		{"a link with a slash after it", "/ray-gwlinklink/", "thesis/notes.log"},
	} {
		t.Run(c.name, func(t *testing.T) {
			home := Tree(t, map[string]string{c.precious: "the user's"})
			Must(t, os.Symlink("thesis", filepath.Join(home, "ray-gwlinklink")))
			runDir := t.TempDir()
			Must(t, TempDir(home+c.recorded).Salvage(runDir))
			Equal(t, "the user's file is left", exists(filepath.Join(home, c.precious)), true)
			Equal(t, "files copied into the run", len(Glob(runDir, "*")), 0)
		})
	}
}

func TestARelativePathIsNotRemoved(t *testing.T) {
	dir := leftDir(t, nil)
	t.Chdir(filepath.Dir(string(dir)))
	Must(t, TempDir(filepath.Base(string(dir))).Salvage(t.TempDir()))
	Equal(t, "the directory is left", exists(string(dir)), true)
}

func TestAnInvitationCannotChooseWhatIsMade(t *testing.T) {
	path := filepath.Join(t.TempDir(), "elsewhere")
	_, err := TempDir(path).Enter()
	Fails(t, err, path)
	Equal(t, "the directory was made", exists(path), false)
}

func TestEnterRefusesALink(t *testing.T) {
	link := filepath.Join(t.TempDir(), "ray-gw01234567")
	Must(t, os.Symlink(t.TempDir(), link))
	_, err := TempDir(link).Enter()
	Fails(t, err, "belongs to somebody else")
}

func TestTheLastTaskToLeaveRemovesTheDirectory(t *testing.T) {
	dir := leftDir(t, map[string]string{logsDir + "/raylet.out": "fine"})
	runDir := t.TempDir()
	otherTask, err := dir.Enter()
	Must(t, err)
	Must(t, dir.Remove(runDir, false))
	Equal(t, "it exists while a task uses it", exists(string(dir)), true)

	Must(t, otherTask.Close())
	Must(t, dir.Remove(runDir, false))
	Equal(t, "it exists after the last task", exists(string(dir)), false)
	Equal(t, "files kept of a cluster that did not fail", len(Glob(runDir, "*")), 0)
}

func TestSalvageKeepsTheEndOfEachLog(t *testing.T) {
	long := strings.Repeat("x", int(keptPerLog)) + "the end"
	dir := leftDir(t, map[string]string{
		"start-task0.log":       "started",
		logsDir + "/raylet.out": long,
		"token":                 "secret",
		logsDir + "/export_events/event_EXPORT_TASK_7.log": "an event",
	})
	outside := WriteFile(t, filepath.Join(t.TempDir(), "private"), "not Ray's")
	Must(t, os.Symlink(outside, filepath.Join(string(dir), logsDir, "link.log")))
	runDir := t.TempDir()
	Must(t, dir.Salvage(runDir))

	logs := packedLogs(t, runDir)
	Equal(t, "logs, without the token, the events and the link", len(logs), 2)
	Equal(t, "the short log", logs["start-task0.log"], "started")
	Equal(t, "the long log's size", int64(len(logs[logsDir+"/raylet.out"])), keptPerLog)
	Equal(t, "the long log has its end", strings.HasSuffix(logs[logsDir+"/raylet.out"], "the end"), true)
	Equal(t, "the directory exists", exists(string(dir)), false)
}

func TestNewTempDirLeavesRoomForSockets(t *testing.T) {
	for _, c := range []struct{ name, tmpdir, parent string }{
		{"a short TMPDIR", "/scratch/7", "/scratch/7"},
		{"a long one", "/scratch/projects/physics/alice/7", "/tmp"},
		{"a relative one", "tmp", "/tmp"},
		{"none", "", "/tmp"},
	} {
		t.Run(c.name, func(t *testing.T) {
			Equal(t, "the parent", filepath.Dir(string(newTempDir(c.tmpdir))), c.parent)
		})
	}
}

func TestADirectoryFromBeforeTheMarkerIsSalvaged(t *testing.T) {
	dir := leftDir(t, map[string]string{logsDir + "/raylet.out": "died"})
	Must(t, os.Remove(dir.path(markerFile)))
	runDir := t.TempDir()
	Must(t, dir.Salvage(runDir))
	Equal(t, "the log", packedLogs(t, runDir)[logsDir+"/raylet.out"], "died")
	Equal(t, "the directory exists", exists(string(dir)), false)
}
