package main

import (
	"cmp"
	"flag"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/config"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var update = flag.Bool("update", false, "rewrite the generated files")

// The man pages, the command reference and the completions are made from the
// command line itself, and committed so that a cross build needs to run nothing.
func TestGeneratedFilesAreCurrent(t *testing.T) {
	for path, content := range map[string]string{
		"docs/commands.md": commandReference(), "docs/man/gpuwrap.1": commandPage(), "docs/man/gpuwrap.toml.5": settingsPage(t),
		"contrib/completion/gpuwrap.bash": bashCompletion(), "contrib/completion/gpuwrap.zsh": zshCompletion(), "contrib/completion/gpuwrap.fish": fishCompletion(),
	} {
		if *update {
			WriteFile(t, InCheckout(path), content)
		}
		Equal(t, path+` is current ("make manual" rewrites it)`, Content(t, InCheckout(path)) == content, true)
	}
}

func TestBashCompletes(t *testing.T) {
	for line, want := range map[string]string{"rep": "report", "--fol": "--follow-forks", "timeline --max": "--max-size", "hook task": "task-prolog", "-- uname": "uname"} {
		output, err := exec.Command("bash", "-c", `. "$0"; COMP_WORDS=(gpuwrap $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gpuwrap; echo "${COMPREPLY[0]}"`,
			InCheckout("contrib/completion/gpuwrap.bash"), line).Output()
		Must(t, err)
		Equal(t, line, string(output), want+"\n")
	}
}

// entry is the wrapper, whose name is empty, or a subcommand.
type entry struct {
	name, synopsis, about string
	options               []option
	subcommands           []string
}

type option struct{ name, value, usage string }

func (o option) String() string { return strings.TrimSpace("--" + o.name + " " + o.value) }

func entries() []entry {
	options := func(flags []cli.Flag) (all []option) {
		for _, f := range flags {
			parts := strings.Split(f.(cli.DocGenerationFlag).GetUsage(), "`")
			o := option{name: f.Names()[0], usage: strings.Join(parts, "")}
			if len(parts) > 1 {
				o.value = parts[1]
			}
			if len(f.Names()) > 1 {
				o.usage += " (also -" + f.Names()[1] + ")"
			}
			all = append(all, o)
		}
		return all
	}
	app := newApp()
	all := []entry{{synopsis: "gpuwrap [flags] -- COMMAND [ARG...]", about: "Run a command within its limits, and trace it.", options: options(app.Flags)}}
	for _, c := range app.Commands {
		e := entry{c.Name, strings.TrimSpace("gpuwrap " + c.Name + " [flags] " + c.ArgsUsage), strings.ToUpper(c.Usage[:1]) + c.Usage[1:] + ".\n" + c.Description, options(c.Flags), nil}
		for _, sub := range c.VisibleCommands() {
			e.subcommands, e.about = append(e.subcommands, sub.Name), e.about+fmt.Sprintf("%s: %s.\n", sub.Name, sub.Usage)
			e.synopsis, e.options = "gpuwrap "+c.Name+" NAME [flags]", options(sub.Flags)
		}
		e.about = strings.TrimSpace(e.about)
		all[0].subcommands = append(all[0].subcommands, c.Name)
		all = append(all, e)
	}
	return all
}

const exitStatus = "The wrapper ends as its command did, by the same signal if there was one. 125 is gpuwrap's own refusal, and 126 and 127 are as in a shell.\n" +
	"A subcommand that fails ends with 1.\n"

func commandReference() string {
	page := "# Commands\n\n`make manual` writes this page from the command line.\n\n" + exitStatus
	for _, e := range entries() {
		page += fmt.Sprintf("\n## `%s`\n\n%s\n\n| Flag | Meaning |\n|---|---|\n", e.synopsis, e.about)
		for _, o := range e.options {
			page += fmt.Sprintf("| `%s` | %s |\n", o, o.usage)
		}
	}
	return page
}

func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'").Replace(text)
}

func commandPage() string {
	page := ".TH GPUWRAP 1\n.SH NAME\ngpuwrap \\- trace a GPU job under Slurm, and see why it was slow\n.SH SYNOPSIS\n" +
		"srun \\fBgpuwrap\\fR [flags] \\-\\- COMMAND [ARG...]\n.br\n\\fBgpuwrap\\fR SUBCOMMAND [flags] [ARG...]\n.SH COMMANDS\n"
	for _, e := range entries() {
		page += fmt.Sprintf(".SS %s\n%s\n", roff(e.synopsis), roff(e.about))
		for _, o := range e.options {
			page += fmt.Sprintf(".TP\n.B %s\n%s\n", roff(o.String()), roff(o.usage))
		}
	}
	return page + ".SH EXIT STATUS\n" + roff(exitStatus) + ".SH SEE ALSO\n.BR gpuwrap.toml (5),\n.BR nsys (1),\n.BR srun (1),\nand the manual in share/doc/gpuwrap.\n"
}

func settingsPage(t *testing.T) string {
	page := ".TH GPUWRAP.TOML 5\n.SH NAME\ngpuwrap.toml \\- the settings of gpuwrap\n.SH DESCRIPTION\n" +
		"In rising rank: /etc/gpuwrap/gpuwrap.toml, ~/.config/gpuwrap/gpuwrap.toml, GPUWRAP_KEY variables, and flags.\n" +
		"Times are written as 90s or 1:30, and sizes as 4G or 4GiB. Each setting is shown with its default.\n.SH SETTINGS\n"
	defaults := Content(t, InCheckout("etc/gpuwrap.toml"))
	for _, s := range config.Settings() {
		usage := strings.ReplaceAll(s.Usage, "`", "")
		if s.Form == config.SiteOnly {
			usage += " (only in the site's file)"
		}
		line := regexp.MustCompile(`(?m)^#(` + s.Key + ` = .*)`).FindStringSubmatch(defaults)[1]
		page += fmt.Sprintf(".TP\n\\fB%s\\fR\n%s\n", roff(line), roff(usage))
	}
	return page + ".SH SEE ALSO\n.BR gpuwrap (1)\n"
}

const generated = "# \"make manual\" writes this file.\n"

// cases lists each subcommand's words for a shell's case statement, and then the wrapper's.
func cases(format string) (text string) {
	all := entries()
	for _, e := range append(all[1:], all[0]) {
		words := slices.Clone(e.subcommands)
		for _, o := range e.options {
			words = append(words, "--"+o.name)
		}
		text += fmt.Sprintf(format, cmp.Or(e.name, "*"), strings.Join(words, " "))
	}
	return text
}

func bashCompletion() string {
	return "# shellcheck shell=bash\n" + generated + `_gpuwrap() {
	local word=${COMP_WORDS[COMP_CWORD]} words i
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [ "${COMP_WORDS[i]}" = -- ]; then
			((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
			return
		fi
	done
	case $((COMP_CWORD > 1))${COMP_WORDS[1]} in
` + strings.Replace(cases("\t1%s) words='%s' ;;\n"), "1*)", "*)", 1) + `	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _gpuwrap gpuwrap
`
}

func zshCompletion() string {
	return "#compdef gpuwrap\n" + generated + `local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
	shift $dashes words
	(( CURRENT -= dashes ))
	_normal
	return
fi
case $words[2] in
` + cases("%s) compadd -- %s ;;\n") + "esac\n_files\n"
}

func fishCompletion() string {
	text := generated
	for _, e := range entries() {
		when := "'__fish_seen_subcommand_from " + e.name + "'"
		if e.name == "" {
			when = "__fish_use_subcommand"
		}
		if len(e.subcommands) > 0 {
			text += fmt.Sprintf("complete -c gpuwrap -n %s -f -a '%s'\n", when, strings.Join(e.subcommands, " "))
		}
		for _, o := range e.options {
			text += fmt.Sprintf("complete -c gpuwrap -n %s -l %s%s\n", when, o.name, map[bool]string{true: " -r"}[o.value != ""])
		}
	}
	return text
}
