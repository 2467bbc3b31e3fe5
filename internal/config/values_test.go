package config

import (
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func setting(t *testing.T, key string) Setting {
	t.Helper()
	found, known := findSetting(key)
	if !known {
		t.Fatalf("there is no setting %s", key)
	}
	return found
}

func TestValuesThatAreTaken(t *testing.T) {
	for _, c := range []struct {
		key, value string
		change     func(*Config)
	}{
		{"inject", "ALL", func(c *Config) { c.Inject = InjectAll }},
		{"tasks", "0, 4-5", func(c *Config) { c.Tasks = []int{0, 4, 5} }},
		{"range", "cudaProfilerApi", func(c *Config) { c.Range = RangeCUDA }},
		{"range", "NVTX:Step@Train", func(c *Config) { c.Range = "nvtx:Step@Train" }},
		{"no_adjust", "ray, none, Dask", func(c *Config) { c.NoAdjust = []string{RuntimeRay, RuntimeDask} }},
		{"no_adjust", "ray,all", func(c *Config) { c.NoAdjust = Runtimes() }},
		{"archive", "~/runs/{job}/", func(c *Config) { c.Archive = "{home}/runs/{job}" }},
		{"counter_lease", "Always", func(c *Config) { c.CounterLease = LeaseAlways }},
		{"dcgm_host", "OFF", func(c *Config) { c.DCGMHost = "" }},
		{"dcgm_host", "unix:///run/dcgm.sock", func(c *Config) { c.DCGMHost = "/run/dcgm.sock" }},
		{"job_mapping_dir", "/run//jobs/", func(c *Config) { c.JobMappingDir = "/run/jobs" }},
	} {
		t.Run(c.key+"="+c.value, func(t *testing.T) {
			got := Default()
			Must(t, setting(t, c.key).Set(&got, c.value))
			want := Default()
			c.change(&want)
			sameSettings(t, got, want)
		})
	}
}

func TestAWrongValueChangesNothing(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"profile", "tarce", `"tarce" is not auto, off, trace or counters; did you mean trace?`},
		{"range", "nvtx:", "neither cuda nor nvtx:NAME"},
		{"flush", "maybe", "neither true nor false"},
		{"spool_dir", "spool", "not an absolute path"},
		{"archive", "/all", "lacks {job}"},
		{"archive", "/{group}/{job}", "has a field other than"},
		{"raw_archive", "runs/{job}", "starts with neither / nor {home}"},
		{"dcgm_host", "--help", "is not HOST:PORT"},
	} {
		t.Run(c.key+"="+c.value, func(t *testing.T) {
			got := Default()
			Fails(t, setting(t, c.key).Set(&got, c.value), c.want)
			sameSettings(t, got, Default())
		})
	}
}

func TestNamesOfASetting(t *testing.T) {
	Equal(t, "a flag", setting(t, "follow_forks").Flag(), "follow-forks")
	Equal(t, "a repeated flag", setting(t, "nsys_args").Flag(), "nsys-arg")
	Equal(t, "a variable", setting(t, "nsys_args").Variable(), "GPUWRAP_NSYS_ARGS")
	Equal(t, "a switch has a flag", setting(t, "quiet").HasFlag(), true)
	Equal(t, "a site's setting has a flag", setting(t, "enabled").HasFlag(), false)
}
