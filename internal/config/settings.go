package config

import (
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Form is how a setting appears on the wrapper's command line.
type Form int

// The forms of a setting.
const (
	NoFlag Form = iota
	ValueFlag
	SwitchFlag
	RepeatedFlag
	// SiteOnly is taken from the site's file and nowhere else.
	SiteOnly
)

// Setting is one key of the configuration file, with its variable and flag.
type Setting struct {
	Key   string
	Form  Form
	Usage string
	// set takes several values only for a RepeatedFlag.
	set func(c *Config, values []string) error
}

// HasFlag reports whether the setting appears on the command line.
func (s Setting) HasFlag() bool { return s.Form != NoFlag && s.Form != SiteOnly }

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

// split turns one string, from a variable or a file, into the values for Set.
func (s Setting) split(value string) []string {
	if s.Form == RepeatedFlag {
		return strings.Fields(value)
	}
	return []string{value}
}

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
			many(func(c *Config) *[]string { return &c.NsysArgs })},
		{"inject", ValueFlag, "nsys enters the processes that `WHICH` names: cuda (those that start CUDA or call NVTX) or all",
			one(parseInject, func(c *Config) *Inject { return &c.Inject })},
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
			many(func(c *Config) *[]string { return &c.RayArgs })},
		{"ray_interface", ValueFlag, "Ray's nodes meet on the first interface that fits `LIST`: names such as ib0 or 'ib*', or networks such as 10.1.0.0/16",
			one(parseInterfaces, func(c *Config) *[]string { return &c.RayInterfaces })},
		{"ray_timeout", ValueFlag, "give up if Ray's nodes have not all joined in this `TIME`",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.RayTimeout })},
		{"ray_events", SwitchFlag, "have Ray write every task's events to each node's disk, and archive them for gpuwrap timeline",
			one(parseSwitch, func(c *Config) *bool { return &c.RayEvents })},
		{"ray_events_size", ValueFlag, "keep at most this `SIZE` of Ray's events for each task, compressed, and only count the rest; 0 is no limit",
			one(units.ParseSize, func(c *Config) *int64 { return &c.RayEventsSize })},
		{"stacks", SwitchFlag, "sample the workload's stacks for the whole run; --stacks=false turns it off",
			one(parseSwitch, func(c *Config) *bool { return &c.Stacks })},
		{"hang_after", ValueFlag, "call it a hang when no rank has made progress for this `TIME`; 0 is never",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.HangAfter })},
		{"on_hang", ValueFlag, "`ACTION` is report, or end to end a hung job too",
			one(parseOnHang, func(c *Config) *OnHang { return &c.OnHang })},
		{"label", ValueFlag, "name this run `TEXT` in reports and listings",
			one(parseLabel, func(c *Config) *string { return &c.Label })},
		{"keep", SwitchFlag, "keep this run's raw traces, whatever the quota",
			one(parseSwitch, func(c *Config) *bool { return &c.Keep })},
		{"quiet", SwitchFlag, "print only warnings",
			one(parseSwitch, func(c *Config) *bool { return &c.Quiet })},
		{"start_window", NoFlag, "how long the first default window stays open after the GPU's first work",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.StartWindow })},
		{"steady_window", NoFlag, "the length of a default window in steady state; 0 leaves those out",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.SteadyWindow })},
		{"window_size", NoFlag, "close a window at this much capture data; 0 derives it from Slurm's KillWait",
			one(units.ParseSize, func(c *Config) *int64 { return &c.WindowSize })},
		{"archive", NoFlag, "the template for a job's directory",
			one(parseTemplate, func(c *Config) *string { return &c.Archive })},
		{"raw_archive", NoFlag, "a template like archive's for raw traces alone, such as one on scratch",
			one(optional(parseTemplate), func(c *Config) *string { return &c.RawArchive })},
		{"trace_quota", NoFlag, "the most that a user's raw traces may take in the archive; 0 is no limit",
			one(units.ParseSize, func(c *Config) *int64 { return &c.TraceQuota })},
		{"state_dir", NoFlag, "where the hooks keep the ledger and manifests",
			one(parsePath, func(c *Config) *string { return &c.StateDir })},
		{"spool_dir", NoFlag, "where a job's files wait on the node",
			one(parsePath, func(c *Config) *string { return &c.SpoolDir })},
		{"enabled", SiteOnly, "false switches the hooks and the wrapper off",
			one(parseSwitch, func(c *Config) *bool { return &c.Enabled })},
		{"partitions", SiteOnly, "the only partitions in which gpuwrap is on; none means all",
			one(parseList, func(c *Config) *[]string { return &c.Partitions })},
		{"max_profile", SiteOnly, "the highest profile that a user may choose",
			one(parseProfile, func(c *Config) *Profile { return &c.MaxProfile })},
		{"max_duration", SiteOnly, "the longest that any window stays open; 0 is no limit",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.MaxDuration })},
		{"max_window_size", SiteOnly, "the largest window_size; 0 is no limit",
			one(units.ParseSize, func(c *Config) *int64 { return &c.MaxWindowSize })},
		{"max_trace_quota", SiteOnly, "the largest trace_quota; 0 is no limit",
			one(units.ParseSize, func(c *Config) *int64 { return &c.MaxTraceQuota })},
		{"spool_limit", SiteOnly, "the most that spools which wait to be archived may take on a node; 0 is no limit",
			one(units.ParseSize, func(c *Config) *int64 { return &c.SpoolLimit })},
		{"spool_retention", SiteOnly, "how long a spool may wait to be archived; 0 is for ever",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.SpoolRetention })},
		{"counter_lease", SiteOnly, "which jobs get the GPU counters: on-request, always or never",
			one(parseLeasePolicy, func(c *Config) *LeasePolicy { return &c.CounterLease })},
		{"lease_limit", SiteOnly, "the longest that one job may keep DCGM paused",
			one(units.ParseDuration, func(c *Config) *time.Duration { return &c.LeaseLimit })},
		{"dcgmi", SiteOnly, "the program that pauses and resumes DCGM",
			one(parsePath, func(c *Config) *string { return &c.Dcgmi })},
		{"dcgm_host", SiteOnly, "the hostengine's address or socket; off leaves DCGM alone",
			one(parseDCGMHost, func(c *Config) *string { return &c.DCGMHost })},
		{"job_mapping_dir", SiteOnly, "where dcgm-exporter reads which job has which GPU",
			one(optional(parsePath), func(c *Config) *string { return &c.JobMappingDir })},
		{"node_sampler", SiteOnly, "measure every GPU job, wrapped or not, for the Epilog's line",
			one(parseSwitch, func(c *Config) *bool { return &c.NodeSampler })},
		{"record_dir", SiteOnly, "where a node keeps the Epilog's lines, on its own disk",
			one(parsePath, func(c *Config) *string { return &c.RecordDir })},
		{"shared_record_dir", SiteOnly, "a directory that all nodes share, to which each copies its lines",
			one(optional(parsePath), func(c *Config) *string { return &c.SharedRecordDir })},
		{"record_retention", SiteOnly, "how long the files of those lines are kept; 0 is for ever",
			one(parseRetention, func(c *Config) *time.Duration { return &c.RecordRetention })},
		{"archive_usage", SiteOnly, "put each GPU job's usage in its owner's archive, so that unwrapped jobs have a report",
			one(parseSwitch, func(c *Config) *bool { return &c.ArchiveUsage })},
		{"textfile_dir", SiteOnly, "where node_exporter's textfile collector reads the running jobs' figures",
			one(optional(parsePath), func(c *Config) *string { return &c.TextfileDir })},
	}
}

// one makes the setter of a setting with a single value. The items of a TOML list
// reach parse joined by commas.
func one[T any](parse func(string) (T, error), field func(*Config) *T) func(*Config, []string) error {
	return func(c *Config, values []string) error {
		value, err := parse(strings.TrimSpace(strings.Join(values, ",")))
		if err == nil {
			*field(c) = value
		}
		return err
	}
}

// many makes the setter of a RepeatedFlag, which takes its values as they are.
func many(field func(*Config) *[]string) func(*Config, []string) error {
	return func(c *Config, values []string) error {
		*field(c) = values
		return nil
	}
}
