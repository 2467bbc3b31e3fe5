//go:build manual

package main

import (
	"fmt"
	"os"

	"github.com/gpuwrap/gpuwrap/cmd/gpuwrap/manual"
)

// With the tag "manual", this program does not run its commands, but writes their manual into the checkout:
//
//	go run -tags manual ./cmd/gpuwrap .
func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run -tags manual ./cmd/gpuwrap CHECKOUT")
		os.Exit(exitRefused)
	}
	if err := manual.Write(newApp(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitFailed)
	}
}
