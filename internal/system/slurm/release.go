package slurm

import (
	"context"
	"fmt"
	"strings"
)

// Release is one of Slurm's major releases, such as 2405 for 24.05. It is 0 where that is unknown.
type Release int

// The releases that changed how slurm.conf is read.
const (
	// includesBesideConf is the first to look for a nested Include beside slurm.conf, and not beside the file that names it.
	includesBesideConf Release = 2302
	// SeveralHooks is the first to run every Prolog and Epilog line, and not only the last.
	SeveralHooks Release = 2405
	// deferBatchAllocates is the first in which DeferBatch implies Alloc.
	deferBatchAllocates Release = 2605
)

func (r Release) String() string { return fmt.Sprintf("%02d.%02d", int(r)/100, int(r)%100) }

// Release asks the commands here, which does not involve the controller.
func (c Client) Release(ctx context.Context) Release {
	for _, program := range []string{"slurmd", "sinfo"} {
		output, _ := c.output(ctx, program, "-V")
		if release := parseRelease(output); release != 0 {
			return release
		}
	}
	return 0
}

// parseRelease reads "slurm 24.05.1", or Debian's "slurm-wlm 22.05.8".
func parseRelease(output string) Release {
	for line := range strings.Lines(output) {
		var name string
		var year, month int
		_, err := fmt.Sscanf(line, "%s %2d.%2d", &name, &year, &month)
		if err == nil && strings.HasPrefix(name, "slurm") && year > 0 && month > 0 {
			return Release(100*year + month)
		}
	}
	return 0
}
