package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// load calls ForUser on two files with this content, and on variables such as "A=1 B=2".
func load(t *testing.T, site, user, variables string) (c Config, warnings string, err error) {
	dir := Tree(t, map[string]string{"site.toml": site, ".config/gpuwrap/gpuwrap.toml": user})
	c, err = ForUser(dir+"/site.toml", Getenv("HOME="+dir+" "+variables), func(err error) { warnings += err.Error() })
	return c, warnings, err
}

// shippedFile is etc/gpuwrap.toml with its settings uncommented.
func shippedFile(t testing.TB) string {
	return regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(Content(t, InCheckout("etc/gpuwrap.toml")), "$1")
}

func TestShippedFileShowsEveryDefault(t *testing.T) {
	shipped := shippedFile(t)
	c, warnings, err := load(t, shipped, "", "")
	Must(t, err)
	Equal(t, "warnings", warnings, "")
	sameSettings(t, c, Default())
	manual := Content(t, InCheckout("docs/settings.md"))
	for _, setting := range Settings() {
		Contains(t, shipped, "\n"+setting.Key+" = ")
		Contains(t, manual, "`"+setting.Key+"`")
	}
}

func TestLayersRiseInRank(t *testing.T) {
	const site, user = "delay = 1\nduration = 1\nstart_window = 1", "duration = 2\nstart_window = 2"
	c, _, err := load(t, site, user, "GPUWRAP_START_WINDOW=3")
	Must(t, err)
	Equal(t, "what only the site sets", c.Delay, time.Second)
	Equal(t, "what the user's file sets too", c.Duration, 2*time.Second)
	Equal(t, "what a variable sets too", c.StartWindow, 3*time.Second)
}

func TestXDGConfigHomeOutranksHome(t *testing.T) {
	other := Tree(t, map[string]string{"gpuwrap/gpuwrap.toml": "delay = 2"})
	c, _, err := load(t, "", "delay = 1", "XDG_CONFIG_HOME="+other)
	Must(t, err)
	Equal(t, "delay", c.Delay, 2*time.Second)
}

func TestASitesFaultIsOnlyAWarning(t *testing.T) {
	c, warnings, err := load(t, "profiel = 'off'\nquiet = true", "", "")
	Must(t, err)
	Contains(t, warnings, `site.toml:1: unknown setting "profiel"`)
	Equal(t, "the setting after it", c.Quiet, true)
}

func TestAUsersFaultIsAnError(t *testing.T) {
	for _, c := range []struct{ name, file, variables, want string }{
		{name: "an unknown key", file: "profiel = 'off'", want: `gpuwrap.toml:1: unknown setting "profiel"`},
		{name: "a site's key", file: "\nmax_duration = 0", want: "gpuwrap.toml:2: max_duration can be set only in " + SiteFile},
		{name: "a site's variable", variables: "GPUWRAP_ENABLED=true", want: "GPUWRAP_ENABLED can be set only in " + SiteFile},
		{name: "a wrong variable", variables: "GPUWRAP_DELAY=soon", want: `GPUWRAP_DELAY: "soon" is not a duration`},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, _, err := load(t, "", c.file, c.variables)
			Fails(t, err, c.want)
		})
	}
}

func TestHooksReadOnlyAFileThatOthersCannotChange(t *testing.T) {
	for _, c := range []struct {
		name              string
		fileMode, dirMode os.FileMode
		taken             bool
	}{
		{"only the owner can write", 0o644, 0o755, true},
		{"a sticky directory", 0o644, 0o777 | os.ModeSticky, true},
		{"the group can write the file", 0o664, 0o755, false},
		{"anybody can write the directory", 0o644, 0o777, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := WriteFile(t, t.TempDir()+"/site.toml", "spool_dir = '/elsewhere'")
			Must(t, os.Chmod(path, c.fileMode))
			Must(t, os.Chmod(filepath.Dir(path), c.dirMode))
			settings, err := ForHook(path)
			if c.taken {
				Must(t, err)
				Equal(t, "spool_dir", settings.SpoolDir, "/elsewhere")
			} else {
				Fails(t, err, "is ignored")
				sameSettings(t, settings, Default())
			}
		})
	}
}

func TestHooksNeedNoFile(t *testing.T) {
	for _, path := range []string{t.TempDir() + "/missing.toml", os.DevNull} {
		c, err := ForHook(path)
		Must(t, err)
		sameSettings(t, c, Default())
	}
}

func TestUsersCannotRaiseTheSitesCeilings(t *testing.T) {
	const site = "max_profile = 'auto'\nmax_duration = '1m'\nmax_window_size = '64M'\nmax_trace_quota = '1G'"
	c, _, err := load(t, site, "profile = 'counters'\nduration = '1h'\nwindow_size = '1G'\ntrace_quota = 0", "")
	Must(t, err)
	Contains(t, strings.Join(c.ApplyCeilings(), "\n"),
		"profile is lowered to auto", "duration is lowered to 60.0 s",
		"window_size is lowered to 64.0 MiB", "trace_quota is lowered to 1.00 GiB")
	Equal(t, "profile", c.Profile, ProfileAuto)
	Equal(t, "duration", c.Duration, time.Minute)
	Equal(t, "window_size", c.WindowSize, 64*units.MiB)
	Equal(t, "trace_quota", c.TraceQuota, units.GiB)
}

func TestDefaultsAreLoweredWithoutAWarning(t *testing.T) {
	c, _, err := load(t, "max_profile = 'off'\nmax_trace_quota = '1G'", "", "")
	Must(t, err)
	Equal(t, "warnings", len(c.ApplyCeilings()), 0)
	Equal(t, "profile", c.Profile, ProfileOff)
	Equal(t, "trace_quota", c.TraceQuota, units.GiB)
}

func TestServes(t *testing.T) {
	listed := Config{Enabled: true, Partitions: []string{"gpu", "debug"}}
	Equal(t, "a listed partition", listed.Serves("debug"), true)
	Equal(t, "another partition", listed.Serves("cpu"), false)
	Equal(t, "outside Slurm", listed.Serves(""), true)
	Equal(t, "with no list", Config{Enabled: true}.Serves("cpu"), true)
	Equal(t, "switched off", Config{}.Serves(""), false)
}

func BenchmarkReadFile(b *testing.B) {
	for name, content := range map[string]string{
		"as shipped":    Content(b, InCheckout("etc/gpuwrap.toml")),
		"every setting": shippedFile(b),
		"missing quote": strings.Replace(shippedFile(b), `"1h"`, "1h", 1),
	} {
		path := WriteFile(b, b.TempDir()+"/site.toml", content)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c := Default()
				Must(b, c.readFile(path, bySite))
			}
		})
	}
}
