// Package manual makes the command reference, the man pages and the shell completions from
// the command line's own definition. They are committed, so that a cross build needs to run nothing.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
)

// Files returns the content of each generated file, by its path in the checkout.
func Files(app *cli.App, checkout string) (map[string]string, error) {
	defaults, err := os.ReadFile(filepath.Join(checkout, "etc/gpuwrap.toml"))
	if err != nil {
		return nil, err
	}
	settings, err := settingsPage(string(defaults))
	if err != nil {
		return nil, err
	}
	commands := commandsOf(app)
	return map[string]string{
		"docs/commands.md":                commandReference(commands),
		"docs/man/gpuwrap.1":              commandPage(commands),
		"docs/man/gpuwrap.toml.5":         settings,
		"contrib/completion/gpuwrap.bash": bashCompletion(commands),
		"contrib/completion/gpuwrap.zsh":  zshCompletion(commands),
		"contrib/completion/gpuwrap.fish": fishCompletion(commands),
	}, nil
}

// Write replaces the generated files in a checkout.
func Write(app *cli.App, checkout string) error {
	files, err := Files(app, checkout)
	if err != nil {
		return err
	}
	for path, content := range files {
		if err := os.WriteFile(filepath.Join(checkout, path), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// command is a subcommand, or the wrapper, whose name is empty.
type command struct {
	name, synopsis, about string
	options               []option
	subcommands           []string
}

// option is a flag. value names what it takes, and is empty for a switch.
type option struct{ name, value, usage string }

func (o option) String() string { return strings.TrimSpace("--" + o.name + " " + o.value) }

// commandsOf lists the wrapper, and then each subcommand. It leaves out what is hidden.
func commandsOf(app *cli.App) []command {
	wrapper := command{
		synopsis: "gpuwrap [flags] -- COMMAND [ARG...]",
		about:    "Run a command within its limits, and trace it.",
		options:  optionsOf(app.VisibleFlags()),
	}
	var subcommands []command
	for _, c := range app.VisibleCommands() {
		wrapper.subcommands = append(wrapper.subcommands, c.Name)
		subcommands = append(subcommands, describe(c))
	}
	return append([]command{wrapper}, subcommands...)
}

func describe(c *cli.Command) command {
	described := command{
		name:     c.Name,
		synopsis: strings.TrimSpace("gpuwrap " + c.Name + " [flags] " + c.ArgsUsage),
		about:    strings.ToUpper(c.Usage[:1]) + c.Usage[1:] + ".\n" + c.Description,
		options:  optionsOf(c.VisibleFlags()),
	}
	// The subcommands of "hook" share one section, with the last one's flags.
	for _, sub := range c.VisibleCommands() {
		described.subcommands = append(described.subcommands, sub.Name)
		described.about += fmt.Sprintf("%s: %s.\n", sub.Name, sub.Usage)
		described.synopsis = "gpuwrap " + c.Name + " NAME [flags]"
		described.options = optionsOf(sub.VisibleFlags())
	}
	described.about = strings.TrimSpace(described.about)
	return described
}

func optionsOf(flags []cli.Flag) (options []option) {
	for _, flag := range flags {
		// A flag's usage has the name of its value in backquotes.
		parts := strings.Split(flag.(cli.DocGenerationFlag).GetUsage(), "`")
		names := flag.Names()
		o := option{name: names[0], usage: strings.Join(parts, "")}
		if len(parts) > 1 {
			o.value = parts[1]
		}
		if len(names) > 1 {
			o.usage += " (also -" + names[1] + ")"
		}
		options = append(options, o)
	}
	return options
}
