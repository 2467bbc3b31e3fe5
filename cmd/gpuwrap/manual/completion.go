package manual

import (
	"fmt"
	"slices"
	"strings"
)

const generated = "# \"make manual\" writes this file.\n"

// words lists all that may follow a command.
func (c command) words() string {
	words := slices.Clone(c.subcommands)
	for _, o := range c.options {
		words = append(words, "--"+o.name)
	}
	return strings.Join(words, " ")
}

// caseBranches is the body of a shell's case statement. format takes a pattern and its words.
// A subcommand's pattern is its name after prefix. The wrapper comes last, and matches anything.
func caseBranches(commands []command, format, prefix string) string {
	var branches strings.Builder
	for _, c := range commands[1:] {
		fmt.Fprintf(&branches, format, prefix+c.name, c.words())
	}
	fmt.Fprintf(&branches, format, "*", commands[0].words())
	return branches.String()
}

// The subject of bash's case statement starts with 1 once the cursor is past the subcommand.
func bashCompletion(commands []command) string {
	return "# shellcheck shell=bash\n" + generated + `_gpuwrap() {
	local word=${COMP_WORDS[COMP_CWORD]} words i
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [ "${COMP_WORDS[i]}" = -- ]; then
			((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
			return
		fi
	done
	case $((COMP_CWORD > 1))${COMP_WORDS[1]} in
` + caseBranches(commands, "\t%s) words='%s' ;;\n", "1") + `	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _gpuwrap gpuwrap
`
}

func zshCompletion(commands []command) string {
	return "#compdef gpuwrap\n" + generated + `local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
	shift $dashes words
	(( CURRENT -= dashes ))
	_normal
	return
fi
case $words[2] in
` + caseBranches(commands, "%s) compadd -- %s ;;\n", "") + "esac\n_files\n"
}

func fishCompletion(commands []command) string {
	var script strings.Builder
	script.WriteString(generated)
	for _, c := range commands {
		start := "complete -c gpuwrap -n '__fish_seen_subcommand_from " + c.name + "'"
		if c.name == "" {
			start = "complete -c gpuwrap -n __fish_use_subcommand"
		}
		if len(c.subcommands) > 0 {
			fmt.Fprintf(&script, "%s -f -a '%s'\n", start, strings.Join(c.subcommands, " "))
		}
		for _, o := range c.options {
			line := start + " -l " + o.name
			if o.value != "" {
				line += " -r"
			}
			fmt.Fprintln(&script, line)
		}
	}
	return script.String()
}
