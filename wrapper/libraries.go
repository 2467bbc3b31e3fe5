package wrapper

import (
	"errors"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// preloadTimeout allows for a cold network file system.
const preloadTimeout = 5 * time.Second

func (w *wrapping) findLibraries() (libraries nsys.Libraries) {
	libraries.Guard = w.library(install.GuardLibrary, "nsys may harm the processes that it enters")
	if w.settings.Flush {
		libraries.Flush = w.library(install.FlushLibrary, "killed processes will lose their kernels")
	}
	// It is the guard library that loads the flush library.
	if libraries.Guard == "" {
		libraries.Flush = ""
	}
	return libraries
}

// library returns the path of one of gpuwrap's libraries if it loads here, so
// that the workload never meets a loader error. Otherwise it warns of the consequence.
func (w *wrapping) library(name, consequence string) string {
	path, err := install.Find(name)
	if err == nil {
		err = tryPreload(w.family, path)
	}
	if err != nil {
		if w.isSpeaker() {
			Warn("%s: %v", consequence, err)
		}
		return ""
	}
	return path
}

// tryPreload runs an idle helper with a library in LD_PRELOAD, and returns the loader's complaint.
func tryPreload(family *child.Family, library string) error {
	helper := child.Idle()
	helper.Env = []string{"LD_PRELOAD=" + library, "LD_BIND_NOW=1"}
	output, err := family.Output(helper, true, preloadTimeout)
	complaint, _, _ := strings.Cut(string(output), "\n")
	if complaint == "" {
		return err
	}
	complaint = strings.TrimPrefix(complaint, "ERROR: ld.so: ")
	return errors.New(strings.TrimSuffix(complaint, ": ignored."))
}
