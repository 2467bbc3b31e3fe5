package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/slurm"
	"github.com/gpuwrap/gpuwrap/internal/spelling"
	"github.com/gpuwrap/gpuwrap/internal/units"
)

// Form is how a setting appears on the wrapper's command line.
type Form int

// The forms of a setting.
const (
	NoFlag Form = iota
	ValueFlag
	SwitchFlag
	RepeatedFlag
)

// Setting is one key of the configuration file, with its variable and flag.
type Setting struct {
	Key   string
	Form  Form
	Usage string
	// set takes several values only for a RepeatedFlag.
	set func(c *Config, values []string) error
}

// Flag is the setting's name on the command line.
func (s Setting) Flag() string {
	name := strings.ReplaceAll(s.Key, "_", "-")
	if s.Form == RepeatedFlag {
		return strings.TrimSuffix(name, "s")
	}
	return name
}

// Variable is the setting's name in the environment.
func (s Setting) Variable() string { return "GPUWRAP_" + strings.ToUpper(s.Key) }

// Set parses values into c, which it leaves unchanged on an error.
func (s Setting) Set(c *Config, values ...string) error { return s.set(c, values) }

// Settings lists every setting.
func Settings() []Setting {
	return []Setting{
		{"profile", ValueFlag, "`MODE` is auto, off, trace (every task, GPU or not) or counters (trace with GPU metrics)",
			one(parseProfile, func(c *Config) *Profile { return &c.Profile })},
		{"tasks", ValueFlag, "trace only the tasks in `LIST`, such as 0,4-7",
			one(parseTasks, func(c *Config) *[]int { return &c.Tasks })},
		{"delay", ValueFlag, "open the only window this `TIME` after launch",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.Delay })},
		{"duration", ValueFlag, "keep the only window open for this `TIME`",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.Duration })},
		{"range", ValueFlag, "let the program open the window: `RANGE` is cuda (cudaProfilerStart) or nvtx:NAME[@DOMAIN]",
			one(parseRange, func(c *Config) *string { return &c.Range })},
		{"output", ValueFlag, "keep the job's files in `DIR`",
			one(parseText, func(c *Config) *string { return &c.Output })},
		{"nsys", ValueFlag, "use the nsys at `PATH`",
			one(parseText, func(c *Config) *string { return &c.Nsys })},
		{"nsys_args", RepeatedFlag, "pass `ARG` to nsys profile, as in --nsys-arg=--trace=cuda; may be repeated",
			func(c *Config, values []string) error { c.NsysArgs = values; return nil }},
		{"follow_forks", SwitchFlag, "trace workers that were forked without exec; NVIDIA warns that this can deadlock",
			one(parseSwitch, func(c *Config) *bool { return &c.FollowForks })},
		{"flush", SwitchFlag, "save the kernels of processes that are killed or end by _exit; --flush=false turns it off",
			one(parseSwitch, func(c *Config) *bool { return &c.Flush })},
		{"no_adjust", ValueFlag, "let the runtimes in `LIST` see the whole node: all, or some of " + strings.Join(Runtimes(), ","),
			one(parseRuntimes, func(c *Config) *[]string { return &c.NoAdjust })},
		{"torch_distributed", SwitchFlag, "set RANK, WORLD_SIZE, LOCAL_RANK, MASTER_ADDR and MASTER_PORT for each task",
			one(parseSwitch, func(c *Config) *bool { return &c.TorchDistributed })},
		{"ray", SwitchFlag, "start a Ray node in each task, and run the command once, as the driver",
			one(parseSwitch, func(c *Config) *bool { return &c.Ray })},
		{"ray_args", RepeatedFlag, "pass `ARG` to ray start, as in --ray-arg=--num-cpus=4; may be repeated",
			func(c *Config, values []string) error { c.RayArgs = values; return nil }},
		{"ray_timeout", ValueFlag, "give up if Ray's nodes have not all joined in this `TIME`",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.RayTimeout })},
		{"quiet", SwitchFlag, "print only warnings",
			one(parseSwitch, func(c *Config) *bool { return &c.Quiet })},
		{"start_window", NoFlag, "how long the first default window stays open after CUDA starts",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.StartWindow })},
		{"steady_window", NoFlag, "the length of the second default window; 0 leaves it out",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.SteadyWindow })},
		{"window_size", NoFlag, "close a window at this much capture data; 0 derives it from Slurm's KillWait",
			one(units.ParseSize, func(c *Config) *int64 { return &c.WindowSize })},
		{"archive", NoFlag, "the template for a job's directory",
			one(parseTemplate, func(c *Config) *string { return &c.Archive })},
		{"state_dir", NoFlag, "where the hooks keep the ledger and manifests",
			one(parseDirectory, func(c *Config) *string { return &c.StateDir })},
		{"spool_dir", NoFlag, "where a job's files wait on the node",
			one(parseDirectory, func(c *Config) *string { return &c.SpoolDir })},
	}
}

func one[T any](parse func(string) (T, error), field func(*Config) *T) func(*Config, []string) error {
	return func(c *Config, values []string) error {
		value, err := parse(strings.TrimSpace(strings.Join(values, ",")))
		if err == nil {
			*field(c) = value
		}
		return err
	}
}

func parseText(text string) (string, error) { return text, nil }

// choose finds text among choices, whatever its case.
func choose(text string, choices ...string) (string, error) {
	if choice := strings.ToLower(text); slices.Contains(choices, choice) {
		return choice, nil
	}
	last := len(choices) - 1
	message := fmt.Sprintf("%q is not %s or %s", text, strings.Join(choices[:last], ", "), choices[last])
	if near := spelling.Nearest(text, choices); near != "" {
		message += "; did you mean " + near + "?"
	}
	return "", errors.New(message)
}

func parseProfile(text string) (Profile, error) {
	mode, err := choose(text, string(ProfileAuto), string(ProfileOff), string(ProfileTrace), string(ProfileCounters))
	return Profile(mode), err
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func parseRuntimes(text string) (runtimes []string, err error) {
	for _, word := range splitList(text) {
		switch runtime, err := choose(word, append(Runtimes(), "all", "none")...); {
		case err != nil:
			return nil, err
		case runtime == "all":
			return Runtimes(), nil
		case runtime != "none":
			runtimes = append(runtimes, runtime)
		}
	}
	return runtimes, nil
}

func parseTasks(text string) ([]int, error) {
	if text == "" || strings.EqualFold(text, "all") {
		return nil, nil
	}
	return slurm.ParseNumbers(strings.ReplaceAll(text, " ", ""))
}

func parseRange(text string) (string, error) {
	lower := strings.ToLower(text)
	switch {
	case lower == "":
		return "", nil
	case lower == RangeCUDA || lower == "cudaprofilerapi":
		return RangeCUDA, nil
	case strings.HasPrefix(lower, RangeNVTX) && len(text) > len(RangeNVTX):
		return RangeNVTX + text[len(RangeNVTX):], nil
	}
	return "", fmt.Errorf("%q is neither cuda nor nvtx:NAME", text)
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parseDirectory(text string) (string, error) {
	if !filepath.IsAbs(text) {
		return "", fmt.Errorf("%q is not an absolute path", text)
	}
	return filepath.Clean(text), nil
}

func parseTemplate(text string) (string, error) {
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		text = "{home}/" + rest
	}
	filled := strings.NewReplacer("{home}", "/h", "{user}", "u", "{cluster}", "c", "{job}", "j").Replace(text)
	switch {
	case strings.ContainsAny(filled, "{}"):
		return "", fmt.Errorf("%q has a field other than {home}, {user}, {cluster} and {job}", text)
	case !strings.Contains(text, "{job}"):
		return "", fmt.Errorf("%q lacks {job}, so jobs would share a directory", text)
	case !filepath.IsAbs(filled):
		return "", fmt.Errorf("%q starts with neither / nor {home}", text)
	}
	return filepath.Clean(text), nil
}
