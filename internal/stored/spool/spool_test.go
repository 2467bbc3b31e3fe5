package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func ownManifest() job.Manifest {
	return job.Manifest{Format: job.Format, Job: "7", User: "ann", UID: os.Geteuid(), GID: os.Getegid(), StartedAt: time.Unix(1000, 0)}
}

func create(t *testing.T) Spool {
	s, err := Create(filepath.Join(t.TempDir(), "spool"), ownManifest())
	Must(t, err)
	return s
}

func mode(t *testing.T, path string) fs.FileMode {
	info, err := os.Stat(path)
	Must(t, err)
	return info.Mode().Perm()
}

func TestANewSpoolIsPrivateAndOpen(t *testing.T) {
	s := create(t)
	Equal(t, "its job", s.Job(), "7")
	Equal(t, "its mode", mode(t, string(s)), 0o711)
	Equal(t, "the mode of its runs", mode(t, s.Runs()), 0o700)
	manifest, err := s.Manifest()
	Must(t, err)
	Equal(t, "the manifest's spool", manifest.Spool, string(s))
	Equal(t, "it is open", manifest.EndedAt.IsZero(), true)

	Must(t, s.Close(manifest))
	manifest, err = s.Manifest()
	Must(t, err)
	Equal(t, "it is open after Close", manifest.EndedAt.IsZero(), false)
}

func TestListFindsOnlySpools(t *testing.T) {
	s := create(t)
	root := filepath.Dir(string(s))
	WriteFile(t, root+"/lost+found/file", "")
	WriteFile(t, root+"/8.123", "a file")
	Must(t, os.Symlink(string(s), root+"/9.123"))
	spools, err := List(root)
	Must(t, err)
	Equal(t, "spools", len(spools), 1)
	Equal(t, "the spool", spools[0], s)

	spools, err = List(root + "/missing")
	Must(t, err)
	Equal(t, "spools under a missing root", len(spools), 0)
}

func TestARootThatOthersCanWriteIsRefused(t *testing.T) {
	root := t.TempDir()
	Must(t, os.Chmod(root, 0o777))
	_, err := Create(root, ownManifest())
	Fails(t, err, "users other than root can write it")
	_, err = List(root)
	Fails(t, err, "users other than root can write it")
}

func TestASpoolIsBeingMadeUntilItsModeIsSet(t *testing.T) {
	s := create(t)
	Equal(t, "a finished one", s.IsBeingMade(time.Hour), false)
	Must(t, os.Chmod(string(s), 0o700))
	Equal(t, "an unfinished one", s.IsBeingMade(time.Hour), true)
	Must(t, os.Chtimes(string(s), time.Time{}, time.Now().Add(-2*time.Hour)))
	Equal(t, "one that was left unfinished long ago", s.IsBeingMade(time.Hour), false)
}

func TestAManifestThatDoesNotFitItsSpoolIsDamaged(t *testing.T) {
	for name, content := range map[string]string{
		"no job":       `{"format": 1}`,
		"another job":  `{"format": 1, "job": "8", "uid": ` + strconv.Itoa(os.Geteuid()) + `}`,
		"another user": `{"format": 1, "job": "7", "uid": ` + strconv.Itoa(os.Geteuid()+1) + `}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := create(t)
			WriteFile(t, s.manifestFile(), content)
			_, err := s.Manifest()
			Fails(t, err, "describes another job or user")
		})
	}
}

func TestInferManifest(t *testing.T) {
	s := create(t)
	inferred, err := s.InferManifest()
	Must(t, err)
	Equal(t, "source", inferred.Source, Inferred)
	Equal(t, "job", inferred.Job, "7")
	Equal(t, "user", inferred.UID, os.Geteuid())
	Equal(t, "a group that the spool's maker has too", inferred.GID, -1)

	Must(t, os.Remove(s.Runs()))
	_, err = s.InferManifest()
	Equal(t, "without runs, it has no owner", errors.Is(err, fs.ErrNotExist), true)
}

func TestOnlyAnEmptySpoolIsRemoved(t *testing.T) {
	s := create(t)
	file := WriteFile(t, s.Runs()+"/file", "")
	Fails(t, s.RemoveIfEmpty(), "not empty")
	Must(t, os.Remove(file))
	Must(t, s.RemoveIfEmpty())
	Equal(t, "spools left", len(Glob(string(s))), 0)
}

func TestOneArchiverAtATimeClaimsASpool(t *testing.T) {
	s := create(t)
	claim, err := s.Claim()
	Must(t, err)
	_, err = s.Claim()
	Equal(t, "a second claim's error", err, safefile.ErrLocked)
	Must(t, claim.Close())
	claim, err = s.Claim()
	Must(t, err)
	Must(t, claim.Close())
}

func TestTheLastAttemptIsKept(t *testing.T) {
	s := create(t)
	Equal(t, "before any", s.LastAttempt(), Attempt{})
	Must(t, s.RecordAttempt(Attempt{Tries: 2, Error: "full", Bytes: 9}))
	Equal(t, "after one", s.LastAttempt(), Attempt{Tries: 2, Error: "full", Bytes: 9})
}

func TestSync(t *testing.T) {
	s := create(t)
	Equal(t, "the error for a sound spool", s.Sync(), nil)
	Must(t, os.Remove(s.manifestFile()))
	Must(t, os.Mkdir(s.manifestFile(), 0o700))
	Fails(t, s.Sync(), "not a regular file")
	Must(t, s.RemoveIfEmpty())
	Equal(t, "the error for one that has gone", s.Sync(), nil)
}
