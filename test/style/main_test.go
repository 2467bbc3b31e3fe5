package main

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestCheck(t *testing.T) {
	for body, want := range map[string]string{
		"if err := f(); err != nil {}":     "",
		"switch n := f(); n {}":            "",
		"switch n := f(); { case n > 0: }": "",
		"a, b = b, a":                      "",
		"a, err := f()":                    "",
		"if a = nil; b {}":                 "x.go:1: a statement is hidden in an if",
		"if a := f(); b {}":                "x.go:1: a statement is hidden in an if",
		"if f(); b {}":                     "x.go:1: a statement is hidden in an if",
		"switch f(); { case b: }":          "x.go:1: a statement is hidden in a switch",
		"a, b := 1, 2":                     "x.go:1: several assignments are made as one",
		"f(); g()":                         "x.go:1: several statements share a line",
	} {
		faults, err := check("x.go", "package x; func x() { "+body+" }")
		Must(t, err)
		Equal(t, body, strings.Join(faults, "\n"), want)
	}
}
