package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

var hookKeys = []string{"Prolog", "Epilog"}

// packagedLibexec is where the packages put the hooks.
const packagedLibexec = "/usr/libexec/gpuwrap"

// callsHook reports whether a program is gpuwrap's hook, or a script that names it.
func callsHook(path, hook string) (bool, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil && filepath.Base(target) == "gpuwrap" {
		return filepath.Base(path) == hook, nil
	}
	script, err := safefile.Read(path, 64<<10)
	// Either ".../gpuwrap/prolog" or "gpuwrap hook prolog", outside a comment.
	return regexp.MustCompile(`(?m)^[^#\n]*gpuwrap\S*(/| +hook +)` + hook).Match(script), err
}

// hookLine is a Prolog or Epilog line of slurm.conf, with what its programs show.
type hookLine struct {
	slurm.Setting
	// isOurs means that one of them calls gpuwrap's hook, and isHidden that one cannot be read here.
	isOurs, isHidden bool
	// isBroken means that it is meant for gpuwrap's hook, and names no file.
	isBroken bool
}

func examineLine(setting slurm.Setting) hookLine {
	line := hookLine{Setting: setting}
	paths, _ := filepath.Glob(setting.Value)
	line.isHidden = len(paths) == 0
	line.isBroken = len(paths) == 0 && strings.Contains(setting.Value, "gpuwrap")
	for _, path := range paths {
		calls, err := callsHook(path, strings.ToLower(setting.Key))
		line.isOurs = line.isOurs || calls
		line.isHidden = line.isHidden || errors.Is(err, fs.ErrPermission)
	}
	return line
}

// hookLines returns a key's lines that Slurm runs, and those that a later one switches off.
func (d Doctor) hookLines(key string) (running, off []hookLine) {
	inForce, replaced := d.node.Slurm.Settings(key)
	for _, setting := range inForce {
		running = append(running, examineLine(setting))
	}
	for _, setting := range replaced {
		off = append(off, examineLine(setting))
	}
	return running, off
}

func anyIsOurs(lines []hookLine) bool {
	return slices.ContainsFunc(lines, func(line hookLine) bool { return line.isOurs })
}

// mayBeOurs is for a site whose scripts only root can read, on a node where gpuwrap's hooks have run.
func (d Doctor) mayBeOurs(line hookLine) bool {
	_, err := os.Stat(d.node.Config.StateDir)
	return d.isUser && line.isHidden && err == nil
}

func (d Doctor) mayHaveHooks() bool {
	return slices.ContainsFunc(hookKeys, func(key string) bool {
		return slices.ContainsFunc(slices.Concat(d.hookLines(key)), func(line hookLine) bool {
			return line.isOurs || line.isBroken || d.mayBeOurs(line)
		})
	})
}

func (d Doctor) hooks(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	if d.lacksHooks {
		out.skipped("this site has not set them up, and gpuwrap works without them")
		return
	}
	var missing []string
	for _, key := range hookKeys {
		running, off := d.hookLines(key)
		d.checkLines(out, running, off)
		if !anyIsOurs(running) {
			missing = append(missing, key)
		}
	}
	if len(out.checks) > 0 {
		return
	}
	switch len(missing) {
	case 1:
		out.problem("only one of the two hooks is in slurm.conf", d.adviseOnHooks(missing))
	case 2:
		out.warning("the hooks are not in slurm.conf; the wrapper works without them, "+
			"but has no counter lease and no Epilog to archive for it", d.adviseOnHooks(missing))
	}
	out.otherwiseOK("the Prolog and the Epilog are in %s", d.node.Slurm.Path())
}

// checkLines looks at the lines of one key.
func (d Doctor) checkLines(out *outcomes, running, off []hookLine) {
	for _, line := range running {
		switch {
		case line.isBroken:
			out.problem(text.Printable(line.String())+" names no file here, which drains a node",
				"Install gpuwrap on every node, or take the line out.")
		case line.isOurs && isInAHome(line.Value):
			out.problem("root runs "+located(line.Setting)+" from a home directory, whose owner can replace it",
				"Install gpuwrap's package on every node, and name its hooks in "+packagedLibexec+".")
		case !anyIsOurs(running) && d.mayBeOurs(line):
			out.skipped("only root can see what " + located(line.Setting) + " runs")
		}
	}
	for _, line := range off {
		if line.Value != running[0].Value {
			d.reportSwitchedOff(out, line, running[0])
		} else {
			out.warning(located(line.Setting)+" is repeated at "+running[0].Place(), "Keep one line.")
		}
	}
	if ours := slices.DeleteFunc(slices.Clone(running), func(line hookLine) bool { return !line.isOurs }); len(ours) > 1 {
		out.warning("gpuwrap's hook runs twice: from "+located(ours[0].Setting)+" and "+located(ours[1].Setting), "Keep one of them.")
	}
}

func (d Doctor) reportSwitchedOff(out *outcomes, line, last hookLine) {
	fix := fmt.Sprintf("Keep one line, and let its script call the other program; gpuwrap's is \"gpuwrap hook %s || true\".", strings.ToLower(line.Key))
	detail := located(line.Setting) + " never runs, as " + located(last.Setting) + " replaces it"
	if d.node.Slurm.Release() == 0 {
		out.warning(fmt.Sprintf("before Slurm %v, %s; this host does not say which release it has", slurm.SeveralHooks, detail), fix)
		return
	}
	out.problem(fmt.Sprintf("%s: Slurm %v runs only the last", detail, d.node.Slurm.Release()), fix)
}

// adviseOnHooks never names a program that a user could replace, nor a line that would replace the site's own.
func (d Doctor) adviseOnHooks(keys []string) string {
	var advice []string
	libexec := d.libexec
	if !d.isFitForRoot(filepath.Join(libexec, "prolog")) {
		libexec = packagedLibexec
		advice = append(advice, "Install gpuwrap's package on every node: root runs the hooks, and must not take them from this copy.")
	}
	for _, key := range keys {
		hook := filepath.Join(libexec, strings.ToLower(key))
		own := d.node.Slurm.Value(key)
		switch {
		case own == "" || d.node.Slurm.Release() >= slurm.SeveralHooks:
			advice = append(advice, fmt.Sprintf("Add %s=%s to slurm.conf.", key, hook))
		default:
			advice = append(advice, fmt.Sprintf("Call \"%s || true\" from %s; before Slurm %v, a second %s line would switch that off.",
				hook, text.Printable(own), slurm.SeveralHooks, key))
		}
	}
	return strings.Join(advice, " ")
}

// isInAHome also follows a link that leads into one.
func isInAHome(program string) bool {
	target, _ := filepath.EvalSymlinks(program)
	return strings.HasPrefix(program, "/home/") || strings.HasPrefix(target, "/home/")
}

// isFitForRoot reports whether a program exists outside anybody's home, where only root can change it.
func (d Doctor) isFitForRoot(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	homes := []string{"/home", "/root", filepath.Clean(d.env.Get("HOME"))}
	for _, level := range []string{path, target} {
		for ; level != filepath.Dir(level); level = filepath.Dir(level) {
			info, err := os.Stat(level)
			if err != nil || slices.Contains(homes, level) || info.Sys().(*syscall.Stat_t).Uid != 0 || safefile.OthersCanReplace(info) {
				return false
			}
		}
	}
	return true
}
