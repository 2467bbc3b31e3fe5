package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/epilog"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Value: config.SiteFile, Usage: "read the site's settings from `FILE`"}
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show which job holds which GPUs and the counter lease on this node",
		Flags: []cli.Flag{
			jsonFlag(), configFlag(),
			switchFlag("reconcile", "as root: first reclaim stale entries, resume DCGM if it is due, and retry archives"),
			&cli.StringFlag{Name: "release", Usage: "as root: first end the entry of `JOB`, which nothing proves to have gone, or of all"},
		},
		Action: runStatus,
	}
}

func runStatus(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("status takes no argument, and got %q", c.Args().First())
	}
	log := upkeep.Log{Prefix: "status"}
	node := nodeSteward(siteSettings(c.String("config"), log), log)
	if c.Bool("reconcile") || c.IsSet("release") {
		if os.Geteuid() != 0 && !safefile.IsOwn(node.Config.StateDir) {
			return failure{errors.New("only root may change the ledger")}
		}
		if id := c.String("release"); c.IsSet("release") {
			chosen := slices.DeleteFunc(node.Status().Jobs, func(h upkeep.Holding) bool { return h.Job != id && id != "all" })
			if len(chosen) == 0 && id != "all" {
				return failure{fmt.Errorf("job %q holds nothing on this node", id)}
			}
			for _, holding := range chosen {
				node.Account(node.End(holding.Job, "root released it"), nil)
			}
		}
		epilog.Tend(node, c.String("config"), true)
	}
	status := node.Status()
	if c.Bool("json") {
		return printJSON(c, status)
	}
	_, err := fmt.Fprintln(c.App.Writer, strings.Join(statusLines(status), "\n"))
	return asFailure(err)
}

func statusLines(status upkeep.Status) []string {
	moment := func(t time.Time) string { return t.Local().Format(time.DateTime) }
	lines := []string{"No job holds a GPU here."}
	if len(status.Jobs) > 0 {
		table := text.NewTable("JOB", "USER", "SINCE", "GPUS", "COUNTER LEASE", "NOTE")
		for _, h := range status.Jobs {
			lease := "none"
			if h.Lease != nil {
				lease = "until " + moment(h.Lease.Until)
			}
			var gpus, notes []string
			for _, gpu := range h.GPUs {
				gpus = append(gpus, gpu.Label())
			}
			if slices.ContainsFunc(h.GPUs, func(g job.GPU) bool { return g.Shared }) {
				notes = append(notes, "may be shared")
			}
			if h.Foreign.Processes > 0 {
				notes = append(notes, fmt.Sprintf("foreign processes at its start: %d, %s", h.Foreign.Processes, units.Size(h.Foreign.MemoryBytes)))
			}
			if h.Stale != "" {
				notes = append(notes, "stale: "+h.Stale)
			} else if h.LeaseOverdue() {
				notes = append(notes, "stale: the lease's time is up")
			}
			table.Add(h.Job, h.User, moment(h.Since), strings.Join(gpus, ","), lease, strings.Join(notes, "; "))
		}
		lines = table.Lines()
	}
	switch {
	case status.ResumeDue:
		lines = append(lines, "DCGM has been paused since "+moment(*status.PausedSince)+", and its resume has failed so far.")
	case status.PausedSince != nil:
		lines = append(lines, "DCGM has been paused since "+moment(*status.PausedSince)+".")
	default:
		lines = append(lines, "gpuwrap has not paused DCGM.")
	}
	if len(status.Waiting) > 0 {
		table := text.NewTable("JOB", "USER", "ENDED", ">SIZE", ">TRIES", "LAST ERROR")
		for _, w := range status.Waiting {
			size := ""
			if w.Bytes > 0 {
				size = units.Size(w.Bytes)
			}
			table.Add(w.Job, w.User, moment(w.Since), size, strconv.Itoa(w.Tries), text.Clip(w.Error, 200))
		}
		lines = append(append(lines, "", "Waiting to be archived:"), table.Lines()...)
	}
	for _, problem := range status.Problems {
		lines = append(lines, text.Printable(problem))
	}
	return lines
}
