package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

const (
	// releasesMark starts the line in which the plugin's file lists its releases. wrapper/spank/release.c writes it.
	releasesMark  = "gpuwrap-plugin-for: "
	maxPluginSize = 16 << 20
)

var pluginModes = []string{"off", "usage", "auto", "trace", "counters"}

func isOurPlugin(plugin slurm.Plugin) bool {
	return strings.Contains(filepath.Base(plugin.Path), "gpuwrap")
}

func isPyxis(plugin slurm.Plugin) bool { return strings.Contains(filepath.Base(plugin.Path), "pyxis") }

func (d Doctor) plugin(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	stack := d.node.Slurm.Plugstack()
	for _, doubt := range stack.Doubts {
		out.warning("plugstack.conf is not understood whole: "+text.Printable(doubt),
			"Start each line with optional, required or include, and let all users read the files.")
	}
	at := slices.IndexFunc(stack.Plugins, isOurPlugin)
	if at < 0 {
		out.skipped(stack.Path + " does not list it, so srun has no --gpuwrap")
		return
	}
	ours := stack.Plugins[at]
	if ours.IsRequired {
		out.problem(ours.Place+" makes the plugin required, so if it ever fails to load, srun stops and nodes drain",
			`Change "required" to "optional".`)
	}
	for _, later := range stack.Plugins[at+1:] {
		switch {
		case isPyxis(later):
			out.problem(fmt.Sprintf("the plugin (%s) comes before pyxis (%s), so tasks in containers run unwrapped", ours.Place, later.Place),
				"List it after pyxis. Included files count in the order of their names.")
		case isOurPlugin(later):
			out.problem(fmt.Sprintf("the plugin is listed twice: %s and %s", ours.Place, later.Place), "Keep one line.")
		}
	}
	d.checkPluginFile(ours, out)
	mode := defaultMode(ours, out)
	out.otherwiseOK("%s loads it as optional, with default=%s, and it fits Slurm %v", ours.Place, mode, d.node.Slurm.Release())
}

func defaultMode(plugin slurm.Plugin, out *outcomes) string {
	mode := "off"
	for _, argument := range plugin.Args {
		if value, isDefault := strings.CutPrefix(argument, "default="); isDefault && slices.Contains(pluginModes, value) {
			mode = value
		} else {
			out.problem(fmt.Sprintf("the plugin ignores %q at %s", argument, plugin.Place),
				"Its one argument is default=MODE, with one of "+strings.Join(pluginModes, ", ")+".")
		}
	}
	return mode
}

// checkPluginFile checks that Slurm will load the plugin, and that the plugin will find gpuwrap.
func (d Doctor) checkPluginFile(plugin slurm.Plugin, out *outcomes) {
	usualPath := filepath.Join(d.libexec, install.Plugin)
	path := d.node.Slurm.FindPlugin(plugin)
	if path == "" {
		out.warning(text.Printable(plugin.Path)+" at "+plugin.Place+" is not checked, as only Slurm knows where it looks for that",
			"Give its full path, such as "+usualPath+".")
		return
	}
	releases, err := pluginReleases(path)
	if err != nil {
		out.problem("Slurm cannot load the plugin: "+text.Printable(err.Error()),
			"Install gpuwrap on this host, and name its plugin at "+plugin.Place+", such as "+usualPath+".")
		return
	}
	switch running := d.node.Slurm.Release(); {
	case running == 0:
		out.warning("the plugin's release is not checked, as neither slurmd nor sinfo says which Slurm this is", "Put one of them on PATH.")
	case !slices.Contains(releases, running):
		out.problem(fmt.Sprintf("Slurm %v refuses the plugin, which is for %s", running, strings.Trim(fmt.Sprint(releases), "[]")),
			`Install a newer gpuwrap, or run "make plugin install" with this Slurm's headers.`)
	}
	resolved, _ := filepath.EvalSymlinks(path) // it has just been read
	program := filepath.Join(filepath.Dir(resolved), "../../bin/gpuwrap")
	if err := unix.Access(program, unix.X_OK); err != nil {
		out.problem(fmt.Sprintf("tasks run unwrapped, as the plugin cannot run %s: %v", text.Printable(program), err),
			"Leave the plugin where it was installed, and name that file or a link to it.")
	}
}

// pluginReleases returns those that the plugin is good for. The last word of its line is its headers' version, as in 0x160508.
func pluginReleases(path string) (releases []slurm.Release, err error) {
	content, err := safefile.Read(path, maxPluginSize)
	if err != nil {
		return nil, err
	}
	_, rest, isMarked := bytes.Cut(content, []byte(releasesMark))
	if !isMarked {
		return nil, errors.New(path + " is not gpuwrap's plugin")
	}
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	for word := range strings.FieldsSeq(string(line)) {
		if yearAndMonth, err := strconv.Atoi(strings.Replace(word, ".", "", 1)); err == nil {
			releases = append(releases, slurm.Release(yearAndMonth))
		} else if version, err := strconv.ParseInt(strings.Trim(word, "()"), 0, 32); err == nil {
			releases = append(releases, slurm.Release(100*(version>>16)+version>>8&0xff))
		}
	}
	slices.Sort(releases)
	return slices.Compact(releases), nil
}
