package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/doctor"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Usage:     "check this node or a job, and print each problem with its fix",
		ArgsUsage: "[JOB]",
		Description: "Under srun it also checks the job that it runs in. With JOB it checks what that job left.\n" +
			"The exit status is 1 if there is a problem, and 0 if there are only warnings.",
		Flags:  append(settingFlags("nsys"), jsonFlag(), configFlag(), switchFlag("trace", "also take a real one-second trace on a GPU")),
		Action: runDoctor,
	}
}

func runDoctor(c *cli.Context) error {
	var result doctor.Result
	if c.Args().Present() {
		r, err := buildReport(c, c.Args().Slice()...)
		if err != nil {
			return err
		}
		result = doctor.Job(r)
	} else {
		d := doctor.Doctor{Env: nsys.RemoveInjection(os.Environ()), Proc: proc.Host, Trace: c.Bool("trace")}
		var site config.Config
		site, d.SiteFault = config.ForHook(c.String("config"))
		d.Node = nodeSteward(site, upkeep.Log{Prefix: "doctor"})
		d.Settings, d.UserFault = config.ForUser(c.String("config"), os.Getenv, func(error) {})
		if err := applyFlags(c, &d.Settings); err != nil {
			return err
		}
		ctx, stop := interruptible()
		defer stop()
		if result = d.Run(ctx); ctx.Err() != nil {
			return errInterrupted
		}
	}
	var err error
	if c.Bool("json") {
		err = printJSON(c, result)
	} else {
		_, err = fmt.Fprintln(c.App.Writer, strings.Join(result.Lines(), "\n"))
	}
	if err == nil && result.Count(doctor.Problem) > 0 {
		return failure{errors.New("")} // the output has said it all
	}
	return err
}
