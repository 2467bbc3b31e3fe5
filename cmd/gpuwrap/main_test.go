package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// home is a user with no settings and no job. Commands run in it, in this process, so its tests cannot be parallel.
type home struct {
	t   *testing.T
	dir string
}

func newHome(t *testing.T) *home {
	h := &home{t: t, dir: t.TempDir()}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"GPUWRAP_", "SLURM", "XDG_", "OMP_", "CUDA_"} {
			if strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, "GPUWRAP_TEST_") {
				t.Setenv(name, "") // so that it is restored
				Must(t, os.Unsetenv(name))
			}
		}
	}
	t.Setenv("HOME", h.dir)
	t.Chdir(h.dir)
	original := siteFile
	siteFile = h.path("site.toml")
	t.Cleanup(func() { siteFile = original })
	return h
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

// outcome is what a command printed, and how it would have ended. stderr includes the error that main prints.
type outcome struct {
	t              *testing.T
	stdout, stderr string
	status         int
}

// run drives the real command tree.
func (h *home) run(args ...string) outcome {
	h.t.Helper()
	var stdout strings.Builder
	app := newApp()
	app.Writer = &stdout
	var err error
	warnings := captureStderr(h.t, func() { err = run(app, append([]string{"gpuwrap"}, args...)) })
	result := outcome{t: h.t, stdout: stdout.String(), stderr: warnings}
	if err != nil {
		result.stderr += err.Error()
		result.status = exitStatus(err)
	}
	return result
}

func (o outcome) exits(status int) outcome {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("the exit status is %d, want %d\n%s%s", o.status, status, o.stdout, o.stderr)
	}
	return o
}

// captureStderr replaces the descriptor, since warnings are written straight to it.
func captureStderr(t *testing.T, during func()) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	Must(t, err)
	defer file.Close()
	saved, err := unix.FcntlInt(uintptr(syscall.Stderr), unix.F_DUPFD_CLOEXEC, 0)
	Must(t, err)
	defer unix.Close(saved)
	Must(t, unix.Dup3(int(file.Fd()), syscall.Stderr, 0))
	defer func() { Must(t, unix.Dup3(saved, syscall.Stderr, 0)) }()
	during()
	return Content(t, file.Name())
}

// addJob copies job 7 of format 1, whose raw traces have been pruned, and returns its run's directory.
func (h *home) addJob(dir string) string {
	Must(h.t, os.CopyFS(h.path(dir), os.DirFS(InCheckout("test/formats/1/archive"))))
	return Glob(h.path(dir), "runs/*")[0]
}

func (h *home) has(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// fakeNsys puts a script on PATH that exports a bundled capture, whatever report it is given.
func (h *home) fakeNsys() {
	script := "#!/bin/sh\ncp '" + Capture(h.t, "train/healthy.sqlite") + "' \"${3#--output=}\"\n"
	WriteFile(h.t, h.path("bin/nsys"), script)
	h.t.Setenv("PATH", h.path("bin")+":"+os.Getenv("PATH"))
}
