package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

func (d Doctor) configuration(_ context.Context, out *outcomes) {
	for _, err := range []error{d.siteErr, d.userErr} {
		if err != nil {
			out.problem(strings.ReplaceAll(err.Error(), "\n", "; "),
				`Correct the setting, and let only root write the site's file. "man gpuwrap.toml" lists the settings.`)
		}
	}
	if !d.node.Config.Serves(d.env.Get("SLURM_JOB_PARTITION")) {
		out.warning("gpuwrap is switched off here", `See the settings "enabled" and "partitions".`)
	}
	out.otherwiseOK("the settings are valid")
}

func (d Doctor) leases(_ context.Context, out *outcomes) {
	const fix = "As root, run gpuwrap status --reconcile, and systemctl enable --now gpuwrap.timer."
	status := d.node.Status()
	for _, problem := range status.Problems {
		out.problem(problem, fix)
	}
	for _, holding := range status.Jobs {
		if holding.Stale != "" {
			out.problem(fmt.Sprintf("job %s is still in the ledger, though %s", holding.Job, holding.Stale), fix)
		} else if holding.LeaseOverdue() {
			out.problem(fmt.Sprintf("the lease of job %s is past its time", holding.Job), fix)
		}
	}
	if status.ResumeDue {
		out.problem("DCGM is still paused, though no job holds a lease", "See that nv-hostengine runs. "+fix)
	}
	out.otherwiseOK("the ledger has %s, and none is stale", units.Plural(len(status.Jobs), "job"))
}

func (d Doctor) waiting(_ context.Context, out *outcomes) {
	all := d.node.Waiting()
	if all == nil {
		out.skipped("only root can list the spools")
	}
	for _, w := range all {
		detail := fmt.Sprintf("job %s of user %s waits in %s: %s", w.Job, w.User, w.Spool, cmp.Or(w.Error, "no archiver has run"))
		hasFailed := w.Tries > 0 && w.Error != spool.Unfinished
		if w.Damaged {
			out.problem(detail, "Run gpuwrap status --reconcile, which replaces a damaged manifest. One from a newer gpuwrap needs that release.")
		} else if hasFailed || time.Since(w.Since) > time.Minute {
			out.problem(detail, "Make the user's archive writable. gpuwrap.timer then retries; gpuwrap status --reconcile does so at once.")
		}
	}
	out.otherwiseOK("no job waits to be archived")
}
