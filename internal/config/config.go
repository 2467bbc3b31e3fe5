// Package config gathers gpuwrap's settings from the site's file, the user's
// file, GPUWRAP_* variables and flags. Each of these overrides those before it.
//
// Settings is the one list from which keys, variables, flags and the manual derive.
package config

import (
	"cmp"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Profile says which tasks are traced.
type Profile string

// The values of the profile setting.
const (
	ProfileAuto     Profile = "auto"
	ProfileOff      Profile = "off"
	ProfileTrace    Profile = "trace"
	ProfileCounters Profile = "counters"
)

// Inject says which of a task's processes nsys enters.
type Inject string

// The values of the inject setting.
const (
	InjectCUDA Inject = "cuda" // those that start CUDA or call NVTX
	InjectAll  Inject = "all"
)

// OnHang says what the wrapper does about a hang.
type OnHang string

// The values of the on_hang setting.
const (
	OnHangReport OnHang = "report"
	OnHangEnd    OnHang = "end"
)

// LeasePolicy says which jobs get the counter lease.
type LeasePolicy string

// The values of the counter_lease setting.
const (
	LeaseOnRequest LeasePolicy = "on-request"
	LeaseAlways    LeasePolicy = "always"
	LeaseNever     LeasePolicy = "never"
)

// LeaseWord is what a job puts in its Slurm comment to ask for the counter lease.
const LeaseWord = "gpuwrap:counters"

// DefaultDCGMHost is where nv-hostengine listens unless told otherwise.
const DefaultDCGMHost = "127.0.0.1:5555"

// RangeCUDA is the range that cudaProfilerStart opens. NVTX ranges are written
// as RangeNVTX followed by their name.
const (
	RangeCUDA = "cuda"
	RangeNVTX = "nvtx:"
)

// The runtimes whose adjustment can be turned off.
const (
	RuntimePython  = "python"
	RuntimeThreads = "threads"
	RuntimeJoblib  = "joblib"
	RuntimeDask    = "dask"
	RuntimeRay     = "ray"
	RuntimeTorch   = "torch"
	RuntimeGPUs    = "gpus"
)

// Runtimes lists the values of the no_adjust setting.
func Runtimes() []string {
	return []string{RuntimePython, RuntimeThreads, RuntimeJoblib, RuntimeDask, RuntimeRay, RuntimeTorch, RuntimeGPUs}
}

// Config holds every setting; Settings describes each.
type Config struct {
	StateDir string
	SpoolDir string
	Archive  string
	Output   string
	Quiet    bool
	Label    string

	// A HangAfter of 0 turns the watch for hangs off.
	Stacks    bool
	HangAfter time.Duration
	OnHang    OnHang

	// RawArchive is empty if raw traces stay in the Archive. A TraceQuota of 0 is no limit.
	RawArchive string
	TraceQuota int64
	Keep       bool

	Profile     Profile
	Tasks       []int
	Nsys        string
	NsysArgs    []string
	Inject      Inject
	Flush       bool
	FollowForks bool

	Delay        time.Duration
	Duration     time.Duration
	Range        string
	StartWindow  time.Duration
	SteadyWindow time.Duration
	WindowSize   int64

	NoAdjust         []string
	TorchDistributed bool
	Ray              bool
	RayEvents        bool
	RayArgs          []string
	RayTimeout       time.Duration
	RayInterfaces    []string
	// A RayEventsSize of 0 is no limit.
	RayEventsSize int64

	CounterLease  LeasePolicy
	LeaseLimit    time.Duration
	Dcgmi         string
	DCGMHost      string
	JobMappingDir string

	Enabled        bool
	Partitions     []string
	SpoolLimit     int64
	SpoolRetention time.Duration

	// SharedRecordDir and TextfileDir are empty if unused. A RecordRetention of 0 is for ever.
	NodeSampler     bool
	RecordDir       string
	SharedRecordDir string
	RecordRetention time.Duration
	ArchiveUsage    bool
	TextfileDir     string
	// UsageArchive is no setting. Under ArchiveUsage, ForUser keeps the site's Archive in it, as the Epilog writes there.
	UsageArchive string

	// The site's ceilings on what users may set; 0 is no limit.
	MaxProfile    Profile
	MaxDuration   time.Duration
	MaxWindowSize int64
	MaxTraceQuota int64
}

// Default returns the settings of a system with no configuration.
func Default() Config {
	return Config{
		StateDir:       "/run/gpuwrap",
		SpoolDir:       "/var/spool/gpuwrap",
		Archive:        "{home}/gpuwrap/{cluster}/{job}",
		Profile:        ProfileAuto,
		Inject:         InjectCUDA,
		Flush:          true,
		Stacks:         true,
		HangAfter:      10 * time.Minute,
		OnHang:         OnHangReport,
		StartWindow:    30 * time.Second,
		SteadyWindow:   10 * time.Second,
		RayTimeout:     5 * time.Minute,
		RayEventsSize:  units.GiB,
		TraceQuota:     2 * units.GiB,
		Enabled:        true,
		SpoolLimit:     20 * units.GiB,
		SpoolRetention: 14 * 24 * time.Hour,
		MaxProfile:     ProfileCounters,
		CounterLease:   LeaseOnRequest,
		LeaseLimit:     time.Hour,
		Dcgmi:          "/usr/bin/dcgmi",
		DCGMHost:       DefaultDCGMHost,

		NodeSampler:     true,
		RecordDir:       "/var/lib/gpuwrap/records",
		RecordRetention: 400 * 24 * time.Hour,
	}
}

// SiteRecords is the directory that holds the most of the site's records.
func (c Config) SiteRecords() string { return cmp.Or(c.SharedRecordDir, c.RecordDir) }
