package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// samplerStartTime is how long after a Prolog the sampler may still be starting.
const samplerStartTime = 10 * time.Second

func (d Doctor) sampler(_ context.Context, out *outcomes) {
	const fix = "Run gpuwrap status --reconcile, which starts a new one. journalctl -t gpuwrap may say what became of the last."
	site := d.node.Config
	if !site.NodeSampler {
		out.skipped("node_sampler is off, so the records have no load")
		return
	}
	if d.isUser {
		out.skipped("only root can look at the node's sampler")
		return
	}
	current, _ := d.node.Ledger().Read()
	isAwaited := false
	for _, r := range current.Reservations {
		isAwaited = isAwaited || time.Since(r.Since) > samplerStartTime
	}
	condition := tally.In(site.StateDir).Condition()
	switch {
	case condition == tally.Hung:
		out.problem("the node's sampler hangs", fix)
	case condition != tally.Running && isAwaited:
		out.problem("GPU jobs run, and the node's sampler does not", fix)
	}
	if site.TextfileDir != "" {
		if err := safefile.CheckOwnDir(site.TextfileDir); err != nil {
			out.problem("textfile_dir: "+err.Error(), "Make it a directory that only root can write, and that node_exporter can read.")
		}
	}
	if condition == tally.Running {
		out.otherwiseOK("it measures %s", units.Plural(len(current.Reservations), "job"))
	}
	out.otherwiseOK("it rests until a GPU job starts")
}

func (d Doctor) records(_ context.Context, out *outcomes) {
	site := d.node.Config
	if d.isUser {
		out.skipped("only root can look at the site's records")
		return
	}
	// The first Epilog makes it.
	if err := safefile.CheckOwnDir(site.RecordDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		out.problem("record_dir: "+err.Error(), "Make it a directory that only root can write, on the node's own disk.")
	}
	checkRoom(out, site.RecordDir, units.MiB)
	if site.SharedRecordDir == "" {
		out.otherwiseOK("the jobs' lines go to %s", site.RecordDir)
		return
	}
	const fix = "shared_record_dir must exist, and be writable by root alone, from this node too: export it with no_root_squash. " +
		"The lines wait in record_dir meanwhile."
	if last := records.LastShipping(site.RecordDir); last.Error != "" {
		out.problem(fmt.Sprintf("no line has been copied since %s: %s", last.FailingSince.Local().Format(time.DateTime), last.Error), fix)
	} else if err := checkWritable(site.SharedRecordDir); err != nil {
		out.problem("shared_record_dir: "+err.Error(), fix)
	}
	out.otherwiseOK("the jobs' lines go to %s, and are copied to %s", site.RecordDir, site.SharedRecordDir)
}

// checkWritable asks the file system, since a server may not take root for root.
func checkWritable(dir string) error {
	if err := safefile.CheckOwnDir(dir); err != nil {
		return err
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return &fs.PathError{Op: "write", Path: dir, Err: err}
	}
	return nil
}
