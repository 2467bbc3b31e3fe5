package main

import "github.com/urfave/cli/v2"

func fleetCommand() *cli.Command {
	return &cli.Command{Name: "fleet", Usage: "report on all of a site's GPU jobs"}
}
