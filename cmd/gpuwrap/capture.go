package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

func captureCommand() *cli.Command {
	return &cli.Command{
		Name:      "capture",
		Usage:     "take a further trace window from a running job",
		ArgsUsage: "JOB",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "duration", Value: config.Default().SteadyWindow.String(), Usage: "keep the window open for this `TIME`"},
			switchFlag("here", "ask only the tasks on this node, without srun"),
			// With --here, this is how each node answers the capture that started it.
			&cli.BoolFlag{Name: "json", Hidden: true},
		},
		Action: runCapture,
	}
}

var errNoJobToCapture = errors.New("capture takes one job id, such as 123, 123_4, 123+1 or 123.0")

func jobToCapture(c *cli.Context) (id, step string, err error) {
	arg, err := resolveSLUID(c.Context, c.Args().First())
	if err != nil {
		return "", "", failure{err}
	}
	name, err := slurm.ParseJobName(arg)
	id, step, isJob := archive.ParseJob(arg)
	switch {
	case !isJob && errors.Is(err, slurm.ErrNoJobName):
		return "", "", errNoJobToCapture
	case !isJob:
		return "", "", err
	case name.IsExtern():
		step = ""
	}
	if c.Bool("here") && name.IsList() {
		return "", "", fmt.Errorf("--here takes one element of an array, and %s is a list", id)
	}
	// A component's wrappers go by the id of the whole job, and only Slurm knows its nodes.
	if c.Bool("here") && name.Component != "" {
		return "", "", fmt.Errorf("--here asks all of a job's tasks on this node, and knows no component; give %s", name.Number)
	}
	return id, step, nil
}

func runCapture(c *cli.Context) error {
	if c.NArg() != 1 {
		return errNoJobToCapture
	}
	id, step, err := jobToCapture(c)
	if err != nil {
		return err
	}
	duration, err := units.ParseDuration(c.String("duration"))
	if err != nil || duration == 0 {
		return fmt.Errorf("--duration: %q is not a length of time such as 10s", c.String("duration"))
	}
	capturer := peers.Capturer{Job: id, Step: step, Duration: duration, Env: nsys.RemoveInjection(os.Environ()), Out: c.App.Writer}
	switch {
	case !c.Bool("here"):
		err = capturer.Everywhere(c.Context)
	case c.Bool("json"):
		err = capturer.HereAsJSON()
	default:
		err = capturer.Here()
	}
	if err != nil {
		return failure{err}
	}
	return nil
}
