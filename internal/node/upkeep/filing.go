package upkeep

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// ShipCommand is the subcommand of "gpuwrap hook" that calls ShipRecords.
const ShipCommand = "ship"

const (
	// recordLockWait is far longer than any hook holds the lock.
	recordLockWait = 300 * time.Millisecond
	// shipTimeout ends a copy to a directory that hangs. The timer tries again.
	shipTimeout = time.Minute
)

// file appends lines to the node's own records. A hook never touches the shared directory, which may hang.
func (n Node) file(lines []records.Line) {
	// Hooks that are tried out without root have only the log, unless they are given a record_dir.
	if os.Geteuid() != 0 && n.Config.RecordDir == config.Default().RecordDir {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), recordLockWait)
	defer cancel()
	for _, line := range lines {
		n.WarnIf("filing the line of job "+line.Job, records.Append(ctx, n.Config.RecordDir, line))
	}
	n.tendRecords()
}

// tendRecords applies the retention, and has new lines copied to the shared directory.
func (n Node) tendRecords() {
	site := n.Config
	if site.SharedRecordDir == "" {
		n.WarnIf("removing old records", records.Prune(site.RecordDir, site.RecordRetention))
	} else if records.IsShippingDue(site.RecordDir, site.SharedRecordDir, site.RecordRetention) {
		n.WarnIf("starting to copy the records", n.Detach(ShipCommand, "--config", n.ConfigFile))
	}
}

// ShipRecords is the work of the process that tendRecords starts. A failure that lasts is logged once.
func (n Node) ShipRecords() {
	site := n.Config
	if site.SharedRecordDir == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), shipTimeout)
	defer cancel()
	before := records.LastShipping(site.RecordDir)
	err := records.Ship(ctx, site.RecordDir, site.SharedRecordDir, site.RecordRetention)
	switch {
	case errors.Is(err, safefile.ErrLocked):
	case err == nil && before.Error != "":
		n.Note("the records have reached %s again", site.SharedRecordDir)
	case err != nil && err.Error() != before.Error:
		n.WarnIf("the records stay on the node for a later try", err)
	}
}
