package child

// #include "child.h"
import "C"

import (
	"os"
	"strings"
)

// The workload gets the variables that tuning.c has hidden from Go's runtime.
func init() {
	for _, entry := range C.gw_hidden_tunings {
		if entry != nil {
			name, value, _ := strings.Cut(C.GoString(entry), "=")
			_ = os.Setenv(name, value) // it cannot fail on a valid name
		}
	}
}
