package expect

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// InCheckout returns a path in the checkout.
func InCheckout(path string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", path)
}

// Capture returns the path of a capture, such as "train/healthy.sqlite". It skips
// the test if the capture is neither bundled nor in the larger, optional set.
func Capture(t testing.TB, name string) string {
	t.Helper()
	if len(Glob(InCheckout("test/traces/"+name+".gz"))) == 0 {
		path := filepath.Join(MoreTraces(), name)
		Want(t, len(Glob(path)) > 0, "the larger set of traces (GPUWRAP_TEST_TRACES)")
		return path
	}
	unzipped, err := gzip.NewReader(strings.NewReader(Content(t, InCheckout("test/traces/"+name+".gz"))))
	var content bytes.Buffer
	if err == nil {
		_, err = io.Copy(&content, unzipped)
	}
	if err != nil {
		t.Fatal(err)
	}
	return WriteFile(t, filepath.Join(t.TempDir(), filepath.Base(name)), content.String())
}

// Content returns a file's content.
func Content(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// WriteFile makes a file and its directories, and returns its path. A script is made executable.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	// A child that another test forked meanwhile would hold the file open, and a script could then not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

// Glob is filepath.Glob of a pattern in parts.
func Glob(parts ...string) []string {
	matches, _ := filepath.Glob(filepath.Join(parts...))
	return matches
}

// MoreTraces is the folder of the optional captures.
func MoreTraces() string {
	return cmp.Or(os.Getenv("GPUWRAP_TEST_TRACES"), InCheckout("../shared/traces"))
}

// Tree writes files below a new directory, and returns that.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		WriteFile(t, filepath.Join(root, name), content)
	}
	return root
}
