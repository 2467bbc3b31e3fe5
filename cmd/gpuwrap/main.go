//go:build !manual

// Command gpuwrap runs a GPU job's workload within its limits and under Nsight
// Systems, and reports on it afterwards. Linked as "prolog", "epilog" or
// "task-prolog", it is that Slurm hook.
package main

import (
	"os"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/system/launcher"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func main() {
	isServed, err := servePlugin()
	if !isServed {
		err = run(newApp(), launcher.RestoreDashes(os.Args, proc.Host.Arguments(os.Getppid())))
	}
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		wrapper.Warn("%s", strings.TrimSuffix(line, "\n"))
	}
	os.Exit(exitStatus(err))
}
