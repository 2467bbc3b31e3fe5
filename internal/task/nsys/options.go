package nsys

import (
	"slices"
	"strconv"
	"strings"
)

// flags maps each spelling of a subcommand's options to the long one. It is read from the
// help text, because the nsys inside Nsight Compute reports that product's version number.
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
			short = words[0][:2]
			words = words[1:]
		}
		long, _, _ := strings.Cut(words[0], "=")
		if strings.HasPrefix(long, "--") {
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

// setting is the option name=value.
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
		// A short option may have its value attached, as in -tcuda.
		if len(arg) > 2 && arg[0] == '-' && arg[1] != '-' {
			name = arg[:2]
		}
		if long, known := f[name]; known {
			name = long
		}
		options = append(options, option{name, []string{arg}})
	}
	return options
}

// collection lists the options that say what to record: those of the defaults that
// this nsys knows, and the user's, which replace any default of the same name.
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
	defaults = slices.DeleteFunc(defaults, func(byDefault option) bool {
		isReplaced := slices.ContainsFunc(extra, func(chosen option) bool { return chosen.name == byDefault.name })
		return isReplaced || f[byDefault.name] == ""
	})
	return append(defaults, extra...)
}

// outputOption escapes the path, in which nsys expands patterns that start with %.
func outputOption(stem string) option {
	return setting("--output", strings.ReplaceAll(stem, "%", "%%"))
}

// words spells options out as arguments.
func words(options []option) (all []string) {
	for _, option := range options {
		all = append(all, option.words...)
	}
	return all
}
