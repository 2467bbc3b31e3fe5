package safefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

type record struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
}

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	Must(t, err)
	return info.Mode().Perm()
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	written := record{Format: 1, Name: "n1"}
	for name, c := range map[string]struct {
		write func(path string) error
		mode  fs.FileMode
	}{
		"private": {func(path string) error { return WriteJSON(path, written) }, 0o600},
		"public":  {func(path string) error { return WriteJSON(path, written, Public) }, 0o644},
		"durable": {func(path string) error { return WriteDurably(path, JSON(written)) }, 0o600},
	} {
		t.Run(name, func(t *testing.T) {
			path := WriteFile(t, filepath.Join(t.TempDir(), "record.json"), "old")
			Must(t, c.write(path))
			var read record
			Must(t, ReadJSON(path, 1, &read))
			Equal(t, "record", read, written)
			Equal(t, "mode", modeOf(t, path), c.mode)
		})
	}
}

func TestAFailedWriteLeavesOnlyTheOldFile(t *testing.T) {
	dir := Tree(t, map[string]string{"record.json": "old"})
	path := filepath.Join(dir, "record.json")
	full := func(*os.File) error { return syscall.ENOSPC }
	Fails(t, WriteDurably(path, JSON("new"), full, Public), "no space")
	Equal(t, "content", Content(t, path), "old")
	Equal(t, "files", len(Glob(dir, "*")), 1)
}

func TestWriteReplacesALinkAndSparesItsTarget(t *testing.T) {
	dir := Tree(t, map[string]string{"target": "precious"})
	Must(t, os.Symlink("target", dir+"/link"))
	Must(t, WriteJSON(dir+"/link", 1))
	Equal(t, "the target", Content(t, dir+"/target"), "precious")
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"empty":               {``, "damaged JSON"},
		"cut short":           {`{"format":1,"name":"n`, "damaged JSON"},
		"a field's type":      {`{"format":1,"name":7}`, "damaged JSON"},
		"no format":           {`{"name":"n1"}`, "no format number"},
		"newer":               {`{"format":2,"name":7}`, "format 2: written by a newer gpuwrap"},
		"newer, said at last": {`{"name":"n1","format":2}`, "format 2: written by a newer gpuwrap"},
	} {
		t.Run(name, func(t *testing.T) {
			Fails(t, DecodeJSON(strings.NewReader(c.content), 1, &record{}), c.want)
		})
	}
}

func TestReadDoesNotWaitOnAFIFO(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	Must(t, syscall.Mkfifo(path, 0o600))
	Fails(t, ReadJSON(path, 1, &record{}), "not a regular file")
}

func open(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestOnlySharedLocksAreHeldTogether(t *testing.T) {
	dir := t.TempDir()
	Must(t, TryLock(open(t, dir), Shared))
	Equal(t, "a second shared lock", TryLock(open(t, dir), Shared), nil)
	Equal(t, "an exclusive lock", TryLock(open(t, dir), Exclusive), ErrLocked)
}

func TestLockWaitsForTheHolder(t *testing.T) {
	dir := t.TempDir()
	holder := open(t, dir)
	Must(t, TryLock(holder, Exclusive))
	time.AfterFunc(10*time.Millisecond, func() { _ = holder.Close() })
	Must(t, Lock(t.Context(), open(t, dir), Exclusive))
	Equal(t, "another try", TryLock(open(t, dir), Shared), ErrLocked)
}

func TestAWaiterThatGaveUpKeepsNoLock(t *testing.T) {
	dir := t.TempDir()
	holder := open(t, dir)
	Must(t, TryLock(holder, Exclusive))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	waiter := open(t, dir)
	Equal(t, "the wait", Lock(ctx, waiter, Exclusive), ErrLocked)
	Must(t, waiter.Close())
	Must(t, holder.Close())

	ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	Equal(t, "the next wait", Lock(ctx, open(t, dir), Exclusive), nil)
}

// ownedBy is a file's details with another owner, which only root could give a real file.
type ownedBy struct {
	fs.FileInfo
	uid  int
	mode fs.FileMode
}

func (f ownedBy) Mode() fs.FileMode { return f.mode }
func (f ownedBy) Sys() any          { return &syscall.Stat_t{Uid: uint32(f.uid)} }

func TestWhoCanChangeADirectory(t *testing.T) {
	stranger := os.Geteuid() + 1
	for name, c := range map[string]struct {
		dir                  ownedBy
		canWrite, canReplace bool
	}{
		"root's":               {ownedBy{uid: 0, mode: 0o755}, false, false},
		"the caller's":         {ownedBy{uid: os.Geteuid(), mode: 0o755}, false, false},
		"a stranger's":         {ownedBy{uid: stranger, mode: 0o755}, true, true},
		"open to its group":    {ownedBy{uid: 0, mode: 0o775}, true, true},
		"open to all":          {ownedBy{uid: 0, mode: 0o757}, true, true},
		"sticky":               {ownedBy{uid: 0, mode: 0o777 | fs.ModeSticky}, true, false},
		"sticky, a stranger's": {ownedBy{uid: stranger, mode: 0o777 | fs.ModeSticky}, true, true},
	} {
		Equal(t, name+": others can write", OthersCanWrite(c.dir), c.canWrite)
		Equal(t, name+": others can replace", OthersCanReplace(c.dir), c.canReplace)
	}
}

func TestEnsureOwnDir(t *testing.T) {
	root := Tree(t, map[string]string{"file": ""})
	path := filepath.Join(root, "a/b")
	Equal(t, "it is missing at first", errors.Is(CheckOwnDir(path), fs.ErrNotExist), true)
	Must(t, EnsureOwnDir(path))
	Equal(t, "its mode", modeOf(t, path), 0o711)
	Equal(t, "its parent's mode", modeOf(t, filepath.Dir(path)), 0o711)

	Must(t, os.Chmod(path, 0o777))
	Fails(t, EnsureOwnDir(path), "users other than root can write it")
	Fails(t, EnsureOwnDir(root+"/file"), "not a directory")
}

func TestALinkIsNobodysOwn(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.Symlink(dir, dir+"/link"))
	Equal(t, "the directory", IsOwn(dir), true)
	Equal(t, "the link", IsOwn(dir+"/link"), false)
	Equal(t, "a missing file", IsOwn(dir+"/missing"), false)
}
