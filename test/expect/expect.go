// Package expect holds the assertions and fixtures that all tests share. It
// imports nothing of the product, so any package's tests may use it.
package expect

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// Need skips a test for want of something that test/setup.sh installs. In CI that is a failure.
func Need(t testing.TB, present bool, what string) {
	t.Helper()
	if !present && os.Getenv("CI") == "true" {
		t.Fatalf("CI must have %s", what)
	}
	Want(t, present, what)
}

// Want skips a test for want of something that not every machine can have.
func Want(t testing.TB, present bool, what string) {
	t.Helper()
	if present {
		return
	}
	if list, err := os.OpenFile(os.Getenv("GPUWRAP_TEST_SKIPPED"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintln(list, what)
		_ = list.Close()
	}
	t.Skip("no", what)
}

// Eventually waits for a condition, far longer than it should take.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// Equal fails the test, but lets it go on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

// Contains fails the test, but lets it go on, unless text has each of parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// Fails fails the test, but lets it go on, unless err has each of parts.
func Fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one with %q", parts)
		return
	}
	Contains(t, err.Error(), parts...)
}

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Getenv turns "A=1 B=2" into a getenv. Later values win.
func Getenv(assignments string) func(string) string {
	values := map[string]string{}
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

// Lengthy leaves a test to "make test-all", so that CI stays within its time.
func Lengthy(t testing.TB) {
	t.Helper()
	Want(t, !testing.Short(), `the time ("make test-all" runs these)`)
}

// Rounds is how many of a property test's rounds to run. The race detector is
// many times slower, so "make unit" runs a twentieth, and "make check" all of them.
func Rounds(all int) int {
	if underRaceDetector {
		return max(all/20, 1)
	}
	return all
}
