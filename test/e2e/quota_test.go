package e2e

import (
	"fmt"
	"os"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// traceJob runs a traced job, and returns its id and what the wrapper said.
func (u *user) traceJob(flags string) (id, said string) {
	said = u.gpuwrap(flags + " -- probe ranges 3").Exits(0).Err.String()
	return u.report().Jobs[0].Job, said
}

func (u *user) hasRaw(id string) bool { return u.report(id).Traces[0].Path != "" }

func TestTheOldestSummarisedTracesGoPastTheQuota(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t)
	kept, _ := u.traceJob("--keep")
	marked, _ := u.traceJob("")
	u.gpuwrap("keep " + marked).Exits(0)
	old, _ := u.traceJob("")
	size := len(Content(t, u.report(old).Traces[0].Path))
	latest, said := u.with(fmt.Sprint("GPUWRAP_TRACE_QUOTA=", size*3/2)).traceJob("")
	Contains(t, said, "removed your 1 oldest raw trace")
	Equal(t, "the raw trace under --keep", u.hasRaw(kept), true)
	Equal(t, "the one under gpuwrap keep", u.hasRaw(marked), true)
	Equal(t, "the oldest other one", u.hasRaw(old), false)
	Equal(t, "the latest one", u.hasRaw(latest), true)
	Contains(t, u.gpuwrap("report "+old).Exits(0).Out.String(), "Raw traces of this job are gone", "trace_quota")
	Equal(t, "its ranges", u.report(old).Totals.NVTXRanges, 3)

	u.gpuwrap("keep --undo " + marked).Exits(0)
	Contains(t, u.gpuwrap("prune --older-than 1d").Exits(0).Out.String(), "removed 0 raw traces")
	Contains(t, u.gpuwrap("prune --to 0 --dry-run").Exits(0).Out.String(), "would remove 2 raw traces")
	Contains(t, u.gpuwrap("prune", marked, kept).Exits(0).Out.String(), "removed 1 raw trace")
	Equal(t, "the raw trace under --keep, after pruning", u.hasRaw(kept), true)
	Equal(t, "the one that is no longer kept", u.hasRaw(marked), false)
	Equal(t, "the one that was not named", u.hasRaw(latest), true)
}

func TestUnsummarisedTracesStayAndStopTheDefaultTracing(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t).withGPU().with("GPUWRAP_PROFILE=auto")
	first, _ := u.traceJob("")
	Must(t, os.Remove(u.archived("*.summary.json")[0]))
	tight := u.with("GPUWRAP_TRACE_QUOTA=1K")
	Contains(t, tight.gpuwrap("-- probe ranges 3").Exits(0).Err.String(), "not summarised take")
	Contains(t, tight.gpuwrap("-- true").Exits(0).Err.String(), "not tracing, as your raw traces fill their quota")
	Contains(t, tight.gpuwrap("prune").Exits(0).Out.String(), "removed 1 raw trace")
	Equal(t, "it was summarised first", u.report(first).Totals.NVTXRanges, 3)
	Contains(t, tight.gpuwrap("-- true").Exits(0).Err.String(), "tracing with nsys")
}

func TestRawTracesCanGoToScratch(t *testing.T) {
	t.Parallel()
	u := newTracingUser(t)
	id, _ := u.with("GPUWRAP_RAW_ARCHIVE="+u.path("scratch/{job}"), "GPUWRAP_TRACE_QUOTA=1K").traceJob("")
	Equal(t, "raw traces in the archive", len(u.archived("window-0.[nq]*")), 0)
	Equal(t, "files on scratch", len(Glob(u.path("scratch"), id, "*/*")), 1)
	counts, _, _ := u.timeline(id)
	Equal(t, "ranges", counts["user_annotation"], 3)
}
