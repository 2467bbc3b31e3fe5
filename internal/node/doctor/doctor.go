// Package doctor checks a node or a job, and gives each problem its fix. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const (
	checkTimeout = 15 * time.Second
	// traceTimeout replaces checkTimeout when a real trace is taken.
	traceTimeout = 2 * time.Minute
)

// Doctor examines the node that it runs on, as the user that it runs as.
type Doctor struct {
	// Settings are the user's.
	Settings config.Config
	// Trace asks for a real one-second trace.
	Trace bool

	// node has the site's settings.
	node upkeep.Node
	// siteErr and userErr are what is wrong with the two sets of settings.
	siteErr, userErr error
	env              environ.List
	// isUser means that the caller is not root, and lacksHooks that such a caller is at a site without them.
	isUser, lacksHooks bool

	// root is the directory that holds /proc and /sys, and self is gpuwrap's program.
	root, self string
	// leastFree is the free space that the spool and the archive need.
	leastFree int64
	// libexec is the directory of this installation's hooks.
	libexec string
	// findPart is install.Find.
	findPart func(part string) (string, error)
}

// New returns the doctor of the calling user, who has the environment env.
func New(configFile string, env environ.List) Doctor {
	d := Doctor{env: nsys.RemoveInjection(env), root: "/", leastFree: roomForWindows, findPart: install.Find}
	d.isUser = os.Geteuid() != 0
	d.libexec = install.Libexec()
	d.self, _ = os.Executable() // the checks that need it report the failure to run ""
	d.node, d.siteErr = upkeep.NewNode(configFile, env.Get, upkeep.Log{Prefix: "doctor"})
	d.Settings, d.userErr = config.ForUser(configFile, env.Get, func(error) {})
	// The doctor is no hook: it looks for NVML as the caller's own jobs would.
	d.node.ListGPUs = func(context.Context) ([]gpu.Device, error) {
		return gpu.List(gpu.Within(gpu.InventoryTimeout), d.env)
	}
	return d
}

// checker makes the checks that have one ID.
type checker struct {
	id  string
	run func(context.Context, *outcomes)
}

// Run makes every check of the node.
func (d Doctor) Run(ctx context.Context) Result {
	timeout := checkTimeout
	if d.Trace {
		timeout = traceTimeout
	}
	// Some checks depend on what this finds, and it can hang as they can.
	surveyed := make(chan Doctor, 1)
	go func(d Doctor) { surveyed <- d.surveySlurm(ctx) }(d)
	select {
	case d = <-surveyed:
	case <-time.After(checkTimeout):
	case <-ctx.Done():
	}
	return runAll(ctx, timeout, d.checkers())
}

// surveySlurm learns which release reads slurm.conf, and whether the site has the hooks.
func (d Doctor) surveySlurm(ctx context.Context) Doctor {
	if d.node.Slurm.Path() != "" {
		client := slurm.Client{Env: d.env.With("SLURM_CONF=" + d.node.Slurm.Path())}
		d.node.Slurm = d.node.Slurm.AsReadBy(client.Release(ctx))
	}
	d.lacksHooks = d.isUser && !d.mayHaveHooks()
	return d
}

// checksOfHooks look at what only the hooks need or leave.
var checksOfHooks = []string{"prolog-flags", "directories", "leases", "archives-waiting", "sampler", "records"}

func (d Doctor) checkers() []checker {
	all := []checker{
		{"configuration", d.configuration},
		{"slurm-conf", d.slurmConf},
		{"hooks", d.hooks},
		{"prolog-flags", d.prologFlags},
		{"plugin", d.plugin},
		{"cgroups", d.cgroups},
		{"job", d.currentJob},
		{"directories", d.directories},
		{"archive", d.archive},
		{"nvml", d.nvml},
		{"hostengine", d.hostengine},
		{"exporter", d.exporter},
		{"counter-permission", d.permission},
		{"nsys", d.nsys},
		{"flush-library", d.libraries},
		{"leases", d.leases},
		{"archives-waiting", d.waiting},
		{"sampler", d.sampler},
		{"records", d.records},
		{"trace", d.trace},
	}
	return slices.DeleteFunc(all, func(c checker) bool { return d.lacksHooks && slices.Contains(checksOfHooks, c.id) })
}

// runAll runs the checkers side by side. One that hangs, as on a dead mount, is a problem.
func runAll(ctx context.Context, timeout time.Duration, checkers []checker) Result {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found := make([]chan []Check, len(checkers))
	for i, c := range checkers {
		found[i] = make(chan []Check, 1)
		go func() {
			out := outcomes{id: c.id}
			c.run(ctx, &out)
			found[i] <- out.checks
		}()
	}
	result := Result{Schema: 1}
	for i, c := range checkers {
		checks, finished := await(ctx, found[i])
		if !finished {
			checks = []Check{{c.id, Problem, fmt.Sprint("the check did not finish in ", timeout), "Look for a hung mount or driver."}}
		}
		result.Checks = append(result.Checks, checks...)
	}
	return result
}

// await takes checks that are ready even if ctx has ended, as it has after an earlier checker hung.
func await(ctx context.Context, found <-chan []Check) (checks []Check, finished bool) {
	select {
	case checks = <-found:
		return checks, true
	case <-ctx.Done():
	}
	if len(found) == 0 {
		return nil, false
	}
	return <-found, true
}
