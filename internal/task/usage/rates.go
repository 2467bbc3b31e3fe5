package usage

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/network"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// rates follows the bytes that the workload moves to and from files, and the node to and from the network.
type rates struct {
	root string
	// disk is nil until a count could be read. diskBefore is as of the series' last point.
	disk       *job.DiskUse
	diskBefore job.DiskUse

	// counter is nil until the workload has run for a moment. It was last read at countedAt.
	counter   *network.Counter
	countedAt time.Time
	network   *job.NetworkUse
}

// readDisk returns the totals so far. The kernel adds an ended process's counts to its parent's.
func (r *rates) readDisk(procfs proc.FS, seen look) *job.DiskUse {
	sum := seen.finished.IO
	isKnown := sum != proc.IO{}
	// Parents come first, so a child that is reaped meanwhile is missed once, and never counted twice.
	for _, p := range seen.processes {
		if io, err := procfs.IO(p.PID); err == nil {
			sum.DiskRead += io.DiskRead
			sum.DiskWritten += io.DiskWritten
			sum.Read += io.Read
			sum.Written += io.Written
			isKnown = true
		}
	}
	if !isKnown {
		return r.disk
	}
	var before job.DiskUse
	if r.disk != nil {
		before = *r.disk
	}
	r.disk = &job.DiskUse{
		Read: max(before.Read, sum.DiskRead), Written: max(before.Written, sum.DiskWritten),
		AllRead: max(before.AllRead, sum.Read), AllWritten: max(before.AllWritten, sum.Written),
	}
	return r.disk
}

func (r *rates) startNetwork(now time.Time) {
	if r.counter == nil {
		r.counter = network.NewCounter(r.root)
		r.countedAt = now
	}
}

// closePoint adds the known rates over a span that ends now to values, and returns the network's totals.
func (r *rates) closePoint(now time.Time, span time.Duration, values map[job.Metric]float64) *job.NetworkUse {
	if r.disk != nil {
		values[job.DiskRead] = perSecond(r.disk.Read-r.diskBefore.Read, span)
		values[job.DiskWrite] = perSecond(r.disk.Written-r.diskBefore.Written, span)
		values[job.AllRead] = perSecond(r.disk.AllRead-r.diskBefore.AllRead, span)
		values[job.AllWrite] = perSecond(r.disk.AllWritten-r.diskBefore.AllWritten, span)
		r.diskBefore = *r.disk
	}
	counted := now.Sub(r.countedAt)
	if r.counter == nil || counted <= 0 {
		return r.network
	}
	r.countedAt = now
	moved, known := r.counter.Moved()
	if !known {
		return r.network
	}
	values[job.NetworkReceive] = perSecond(moved.Received, counted)
	values[job.NetworkSend] = perSecond(moved.Sent, counted)
	var before job.NetworkUse
	if r.network != nil {
		before = *r.network
	}
	r.network = &job.NetworkUse{Received: before.Received + moved.Received, Sent: before.Sent + moved.Sent, Span: before.Span + counted}
	return r.network
}

// perSecond is in whole bytes, which keeps the stored series short.
func perSecond(bytes int64, span time.Duration) float64 {
	return float64(int64(float64(bytes) / span.Seconds()))
}
