package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/node/doctor"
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
	examine := examineNode
	if c.Args().Present() {
		examine = examineJob
	}
	result, err := examine(c)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(c, result)
	} else {
		_, err = fmt.Fprintln(c.App.Writer, strings.Join(result.Lines(), "\n"))
	}
	if err == nil && result.Count(doctor.Problem) > 0 {
		return failure{errors.New("")} // the output already names the problems
	}
	return err
}

func examineNode(c *cli.Context) (doctor.Result, error) {
	d := doctor.New(c.String("config"), os.Environ())
	d.Trace = c.Bool("trace")
	if err := applyFlags(c, &d.Settings); err != nil {
		return doctor.Result{}, err
	}
	ctx, stop := interruptible()
	defer stop()
	result := d.Run(ctx)
	if ctx.Err() != nil {
		return doctor.Result{}, errInterrupted
	}
	return result, nil
}

func examineJob(c *cli.Context) (doctor.Result, error) {
	r, cleanUp, err := buildReport(c, false, c.Args().Slice()...)
	if err != nil {
		return doctor.Result{}, err
	}
	defer cleanUp()
	return doctor.Job(r), nil
}
