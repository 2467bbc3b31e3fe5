// Command gpuwrap-gpu is the only part of gpuwrap that loads NVIDIA's
// libraries. It prints JSON for its parent, which may kill it at any time.
package main

import (
	"fmt"
	"os"
	"runtime"
)

const usage = `usage: gpuwrap-gpu inventory [WANTED]          list the visible GPUs, or at least those in the JSON WANTED
       gpuwrap-gpu watch HOSTENGINE UUID...    sample them each second, until stdin closes;
                                               HOSTENGINE is HOST:PORT, a socket or off
       gpuwrap-gpu watch-node UUID...          the same for the node's sampler: every 2 s, and only the cheap calls
       gpuwrap-gpu exercise                    run empty kernels for a second`

func main() {
	// Each further one costs memory, and a GPU node has hundreds of CPUs.
	const mostProcessors = 2
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), mostProcessors))
	var err error
	args := os.Args[1:]
	switch {
	case len(args) >= 1 && len(args) <= 2 && args[0] == "inventory":
		err = withOutput(func(out output) error { return printInventory(out, args[1:]) })
	case len(args) >= 3 && args[0] == "watch":
		err = withOutput(func(out output) error { return watch(args[1], args[2:], out) })
	case len(args) >= 2 && args[0] == "watch-node":
		err = withOutput(func(out output) error { return watchNode(args[1:], out) })
	case len(args) == 1 && args[0] == "exercise":
		exercise()
	default:
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gpuwrap-gpu:", err)
		os.Exit(1)
	}
}

func withOutput(command func(output) error) error {
	out, err := takeStdout()
	if err != nil {
		return err
	}
	return command(out)
}
