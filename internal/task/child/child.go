// Package child starts and reaps the wrapper's children, and passes signals on
// to the workload, so that the workload cannot tell that it is wrapped.
//
// There are two kinds of child. The workload inherits all that the wrapper did. A
// Helper inherits nothing; Start runs one, and Output also waits for what it prints.
//
// A Family waits for every child of the process, so a program that makes one
// must not use os/exec or package subprocess.
package child

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
#include "child.h"
*/
import "C"

import (
	"os"
	"syscall"
)

// PlaceholderArg makes gpuwrap write its environment to descriptor 3, each
// variable ended by NUL and the list by an empty one, and then idle until that
// descriptor closes.
const PlaceholderArg = C.GW_PLACEHOLDER

// PlaceholderName is the process name that it then has.
const PlaceholderName = C.GW_PLACEHOLDER_NAME

// IsIndispensable reports whether a flag or variable asks for --ray or
// --torch-distributed, without which the command would do something else.
func IsIndispensable() bool { return C.gw_is_indispensable() != 0 }

// ExitAs ends the wrapper the way that a process with this status ended.
func ExitAs(status syscall.WaitStatus) {
	if status.Signaled() {
		C.gw_die_by(C.int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
}
