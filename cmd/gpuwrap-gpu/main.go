// Command gpuwrap-gpu is the only part of gpuwrap that loads NVIDIA's
// libraries. It prints JSON for its parent, which may kill it at any time.
package main

import (
	"encoding/json"
	"fmt"
	"os"
)

const usage = `usage: gpuwrap-gpu inventory                   list the visible GPUs
       gpuwrap-gpu watch HOSTENGINE UUID...    sample them each second, until stdin closes;
                                               HOSTENGINE is HOST:PORT, a socket or off
       gpuwrap-gpu exercise                    run empty kernels for a second`

func main() {
	out := json.NewEncoder(os.Stdout)
	var err error
	args := os.Args[1:]
	switch {
	case len(args) == 1 && args[0] == "inventory":
		err = out.Encode(inventory())
	case len(args) >= 3 && args[0] == "watch":
		err = watch(args[1], args[2:], out)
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
