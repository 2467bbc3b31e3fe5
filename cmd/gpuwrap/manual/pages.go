package manual

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/config"
)

const exitStatus = `The wrapper ends as its command did, by the same signal if there was one.
It ends with 125 if it refuses the command line or a setting, and with 126 or 127, as a shell does, if the command cannot be run.
A subcommand that fails ends with 1.
`

func commandReference(commands []command) string {
	var page strings.Builder
	page.WriteString("# Commands\n\n`make manual` writes this page from the command line.\n\n" + exitStatus)
	for _, c := range commands {
		fmt.Fprintf(&page, "\n## `%s`\n\n%s\n\n| Flag | Meaning |\n|---|---|\n", c.synopsis, c.about)
		for _, o := range c.options {
			fmt.Fprintf(&page, "| `%s` | %s |\n", o, o.usage)
		}
	}
	return page.String()
}

// roff escapes text for a man page, where a line that starts with a dot or a quote is a request.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'").Replace

const commandPageHead = `.TH GPUWRAP 1
.SH NAME
gpuwrap \- trace a GPU job under Slurm, and see why it was slow
.SH SYNOPSIS
srun \fBgpuwrap\fR [flags] \-\- COMMAND [ARG...]
.br
\fBgpuwrap\fR SUBCOMMAND [flags] [ARG...]
.SH COMMANDS
`

const commandPageFoot = `.SH SEE ALSO
.BR gpuwrap.toml (5),
.BR nsys (1),
.BR srun (1),
and the manual in share/doc/gpuwrap.
`

func commandPage(commands []command) string {
	var page strings.Builder
	page.WriteString(commandPageHead)
	for _, c := range commands {
		fmt.Fprintf(&page, ".SS %s\n%s\n", roff(c.synopsis), roff(c.about))
		for _, o := range c.options {
			fmt.Fprintf(&page, ".TP\n.B %s\n%s\n", roff(o.String()), roff(o.usage))
		}
	}
	page.WriteString(".SH EXIT STATUS\n" + roff(exitStatus) + commandPageFoot)
	return page.String()
}

const settingsPageHead = `.TH GPUWRAP.TOML 5
.SH NAME
gpuwrap.toml \- the settings of gpuwrap
.SH DESCRIPTION
Each of these overrides those before it: /etc/gpuwrap/gpuwrap.toml, ~/.config/gpuwrap/gpuwrap.toml, GPUWRAP_KEY variables, and flags.
Times are written as 90s or 1:30, and sizes as 4G or 4GiB. Each setting is shown with its default.
.SH SETTINGS
`

// settingsPage takes each default from its line, which is commented out, in the sample settings file.
func settingsPage(sample string) (string, error) {
	var page strings.Builder
	page.WriteString(settingsPageHead)
	for _, setting := range config.Settings() {
		line := regexp.MustCompile(`(?m)^#(` + setting.Key + ` = .*)`).FindStringSubmatch(sample)
		if line == nil {
			return "", fmt.Errorf("etc/gpuwrap.toml has no line for %s", setting.Key)
		}
		usage := strings.ReplaceAll(setting.Usage, "`", "")
		if setting.Form == config.SiteOnly {
			usage += " (only in the site's file)"
		}
		fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(line[1]), roff(usage))
	}
	page.WriteString(".SH SEE ALSO\n.BR gpuwrap (1)\n")
	return page.String(), nil
}
