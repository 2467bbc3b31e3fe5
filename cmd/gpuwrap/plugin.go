package main

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

// The questions that Slurm's plugin asks, and the word that ends each answer. wrapper/spank/program.c is the other side.
const (
	readyQuestion = "--plugin-ready"
	undoQuestion  = "--plugin-undo"
	lastWord      = "gpuwrap-plugin-1"
)

// servePlugin does what Slurm's plugin has started the process for, if it has.
func servePlugin() (isServed bool, err error) {
	if call, isTask := child.TakePluginCall(); isTask {
		status, err := wrapper.RunForPlugin(call, siteFile)
		if err == nil {
			child.ExitAs(status)
		}
		return true, err
	}
	switch {
	case slices.Equal(os.Args[1:], []string{readyQuestion}):
		return true, answerPlugin(nil)
	case slices.Equal(os.Args[1:], []string{undoQuestion}):
		env := environ.List(os.Environ())
		undone := wrapper.WithoutWrapper(env)
		return true, answerPlugin(append(undone.Dropped(env), undone.Changes(env)...))
	}
	return false, nil
}

func answerPlugin(words []string) error {
	_, err := io.WriteString(os.Stdout, strings.Join(append(words, lastWord), "\x00")+"\x00")
	return err
}
