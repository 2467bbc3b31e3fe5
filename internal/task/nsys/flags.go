package nsys

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// flags maps each spelling of a subcommand's options to the long one. Version
// numbers are no guide: the nsys inside Nsight Compute reports that product's.
type flags map[string]string

// parseHelp reads lines such as "-t, --trace=". Prose that mentions an option
// is indented further, or goes on after it.
func parseHelp(help string) flags {
	known := flags{}
	for line := range strings.Lines(help) {
		words := strings.Fields(line)
		if !strings.HasPrefix(strings.TrimLeft(line, "\t"), "-") || len(words) == 0 {
			continue
		}
		short := ""
		if len(words) > 1 && len(words[0]) == 3 && words[0][2] == ',' {
			short, words = words[0][:2], words[1:]
		}
		if long, _, _ := strings.Cut(words[0], "="); strings.HasPrefix(long, "--") {
			known[long] = long
			if short != "" {
				known[short] = long
			}
		}
	}
	return known
}

// option is a flag under its long name, with the words that spell it out.
type option struct {
	name  string
	words []string
}

func setting(name, value string) option { return option{name, []string{name + "=" + value}} }

// value is what follows the option's name, in any of its spellings.
func (o option) value() string {
	last := o.words[len(o.words)-1]
	if len(o.words) > 1 {
		return last
	}
	if _, value, assigned := strings.Cut(last, "="); assigned {
		return value
	}
	return last[min(len(last), 2):]
}

// rangeOptions leave the opening and closing of a window to the program.
func (o Options) rangeOptions() []option {
	switch {
	case o.CUDARange:
		return []option{setting("--capture-range", "cudaProfilerApi"), setting("--capture-range-end", "stop")}
	case o.NVTXRange != "":
		return []option{setting("--capture-range", "nvtx"), setting("--capture-range-end", "stop")}
	}
	return nil
}

// split groups a user's arguments into options.
func (f flags) split(args []string) []option {
	var options []option
	for _, arg := range args {
		if last := len(options) - 1; last >= 0 && !strings.HasPrefix(arg, "-") {
			options[last].words = append(options[last].words, arg)
			continue
		}
		name, _, _ := strings.Cut(arg, "=")
		if len(arg) > 2 && arg[1] != '-' {
			name = arg[:2]
		}
		if long, known := f[name]; known {
			name = long
		}
		options = append(options, option{name, []string{arg}})
	}
	return options
}

// reserved are the options with which nsys would end the job, or put files
// where gpuwrap does not look; each with what to use in its place.
var reserved = flags{
	"--delay": "--delay", "-y": "--delay", "--start-later": "--delay", "-Y": "--delay",
	"--duration": "--duration", "-d": "--duration",
	"--output": "--output", "-o": "--output",
	"--capture-range": "--range", "-c": "--range", "--capture-range-end": "--range", "--nvtx-capture": "--range", "-p": "--range",
	"--trace-fork-before-exec": "--follow-forks",
	"--stats":                  "gpuwrap report", "--export": "gpuwrap report",
	"--kill": "", "--wait": "", "--stop-on-exit": "", "-x": "", "--session-new": "", "--run-as": "",
	"--inherit-environment": "", "-n": "", "--command-file": "",
}

// CheckArgs refuses extra arguments that gpuwrap must control itself.
func CheckArgs(args []string) error {
	for _, option := range (flags{}).split(args) {
		switch instead, taken := reserved[option.name]; {
		case !strings.HasPrefix(option.name, "-") || option.name == "--":
			return fmt.Errorf("the nsys argument %q is not an option", option.name)
		case len(option.words) > 2 || len(option.words) > 1 && strings.Contains(option.words[0], "="):
			return fmt.Errorf("the nsys argument %q is not an option", option.words[len(option.words)-1])
		case taken && instead != "":
			return fmt.Errorf("nsys's %s is gpuwrap's to set; use %s", option.name, instead)
		case taken:
			return fmt.Errorf("nsys's %s is gpuwrap's to set", option.name)
		}
	}
	return nil
}

// collection lists what to record: the defaults that this nsys knows, and the
// user's options in place of any that they name.
func (f flags) collection(o Options) []option {
	// CPU sampling needs the workload below nsys, and symbols can stall a save.
	defaults := []option{
		setting("--trace", "cuda,nvtx"), setting("--sample", "none"), setting("--cpuctxsw", "none"),
		setting("--resolve-symbols", "false"),
	}
	if o.FollowForks {
		defaults = append(defaults, setting("--trace-fork-before-exec", "true"))
	}
	if o.Counters {
		defaults = append(defaults, setting("--gpu-metrics-devices", "cuda-visible"), setting(frequencyOption, strconv.Itoa(metricsFrequency)))
		if f["--gpu-metrics-devices"] == "" {
			defaults = append(defaults, setting("--gpu-metrics-device", "all"))
		}
	}
	extra := f.split(o.Extra)
	defaults = slices.DeleteFunc(defaults, func(d option) bool {
		return f[d.name] == "" || slices.ContainsFunc(extra, func(e option) bool { return e.name == d.name })
	})
	return append(defaults, extra...)
}

// outputOption escapes the path, in which nsys expands patterns that start with %.
func outputOption(stem string) option {
	return setting("--output", strings.ReplaceAll(stem, "%", "%%"))
}

func words(options []option) (all []string) {
	for _, option := range options {
		all = append(all, option.words...)
	}
	return all
}
