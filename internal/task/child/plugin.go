package child

/*
#include <stdlib.h>
#include "child.h"
*/
import "C"

import (
	"os"
	"slices"
	"syscall"
	"unsafe"
)

// SilentMode is the plugin's mode in which the process has no stderr of its own, from its very start.
const SilentMode = C.GW_PLUGIN_SILENT_MODE

// PluginCall is what Slurm's plugin wants for the task.
type PluginCall struct {
	// Mode is a value of --gpuwrap, or "on" for the option without one.
	Mode string
	// IsAsked is false if Mode is only the site's default.
	IsAsked bool
	// Argv is the task's command as Slurm would execute it, with its path first.
	Argv []string
}

// TakePluginCall reports whether the plugin has started this process. It takes the plugin's variables out of the environment.
func TakePluginCall() (PluginCall, bool) {
	call := &C.gw_plugin_call
	if call.is_made == 0 {
		return PluginCall{}, false
	}
	argv := slices.Clone(os.Args[1:])
	if call.first_word != nil {
		argv = slices.Insert(argv, 0, C.GoString(call.first_word))
	}
	name := C.CString(argv[0])
	defer C.free(unsafe.Pointer(name))
	argv[0] = C.GoString(C.gw_task_path(name))
	// Neither call can fail on a valid name.
	_ = os.Unsetenv(C.GW_PLUGIN_VARIABLE)
	_ = os.Unsetenv(C.GW_PLUGIN_COMMAND_VARIABLE)
	return PluginCall{Mode: C.GoString(&call.mode[0]), IsAsked: call.is_asked != 0, Argv: argv}, true
}

// Become replaces the process with the task's command, as if there were no plugin. It never
// returns, and is for a process that has no Family yet.
func (c PluginCall) Become(env []string) {
	arguments, _ := cStrings(c.Argv)
	variables, _ := cStrings(env)
	C.gw_become_task(&arguments[0], &variables[0])
}

// Fail ends the process as Slurm ends a task whose command cannot be executed.
func (c PluginCall) Fail(cause syscall.Errno) {
	C.gw_fail_as_task(C.CString(c.Argv[0]), C.int(cause))
}
