package manual

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func sampleApp() *cli.App {
	return &cli.App{Commands: []*cli.Command{
		{Name: "show", Usage: "show a job", ArgsUsage: "JOB", Description: ".dot first", Flags: []cli.Flag{
			&cli.StringFlag{Name: "out-dir", Aliases: []string{"o"}, Usage: "write in `DIR`"},
			&cli.BoolFlag{Name: "secret", Hidden: true},
		}},
		{Name: "hook", Usage: "run a hook", Subcommands: []*cli.Command{{Name: "start", Usage: "begin"}, {Name: "secret", Hidden: true}}},
	}}
}

func TestEachFileDescribesTheCommandLine(t *testing.T) {
	checkout := Tree(t, map[string]string{
		"etc/gpuwrap.toml":         Content(t, InCheckout("etc/gpuwrap.toml")),
		"docs/man/.keep":           "",
		"contrib/completion/.keep": "",
	})
	Must(t, Write(sampleApp(), checkout))
	for path, want := range map[string][]string{
		"docs/commands.md":                {"## `gpuwrap show [flags] JOB`", "| `--out-dir DIR` | write in DIR (also -o) |", "start: begin."},
		"docs/man/gpuwrap.1":              {`.B \-\-out\-dir DIR`, "Show a job.\n\\&.dot first"},
		"docs/man/gpuwrap.toml.5":         {`\fBprofile = "auto"\fR`, "(only in the site's file)"},
		"contrib/completion/gpuwrap.bash": {"1show) words='--out-dir' ;;", "*) words='show hook' ;;"},
		"contrib/completion/gpuwrap.zsh":  {"hook) compadd -- start ;;"},
		"contrib/completion/gpuwrap.fish": {"'__fish_seen_subcommand_from show' -l out-dir -r"},
	} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			content := Content(t, filepath.Join(checkout, path))
			Contains(t, content, want...)
			Equal(t, "its naming what is hidden", strings.Contains(content, "secret"), false)
		})
	}
}

func TestASettingWithoutASampleLineIsAnError(t *testing.T) {
	Fails(t, Write(sampleApp(), Tree(t, map[string]string{"etc/gpuwrap.toml": ""})), "has no line for")
}
