package launcher

import (
	"path/filepath"
	"slices"
)

// RestoreDashes returns a command line with the "--" that its launcher was given, and has dropped.
// torchrun does so, as does every program that reads its arguments with Python's argparse.
func RestoreDashes(args, launcherArgs []string) []string {
	start := len(launcherArgs) - len(args) - 1
	if start < 1 || filepath.Base(launcherArgs[start]) != filepath.Base(args[0]) {
		return args
	}
	typed := launcherArgs[start+1:]
	dashes := slices.Index(typed, "--")
	if dashes < 0 || !slices.Equal(slices.Concat(typed[:dashes], typed[dashes+1:]), args[1:]) {
		return args
	}
	return slices.Concat(args[:1], typed)
}
