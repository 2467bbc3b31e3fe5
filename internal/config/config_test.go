package config

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func load(t *testing.T, site, user, variables string) (c Config, warnings string, err error) {
	dir := Tree(t, map[string]string{"site.toml": site, ".config/gpuwrap/gpuwrap.toml": user})
	c, err = ForUser(dir+"/site.toml", Getenv("HOME="+dir+" "+variables), func(err error) { warnings += err.Error() })
	return c, warnings, err
}

func TestShippedFileShowsEveryDefault(t *testing.T) {
	shipped := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(Content(t, InCheckout("etc/gpuwrap.toml")), "$1")
	c, warnings, err := load(t, shipped, "", "")
	Must(t, err)
	Equal(t, "warnings", warnings, "")
	Equal(t, "settings", fmt.Sprintf("%+v", c), fmt.Sprintf("%+v", Default()))
	manual := Content(t, InCheckout("docs/settings.md"))
	for _, setting := range Settings() {
		Contains(t, shipped, "\n"+setting.Key+" = ")
		Contains(t, manual, "`"+setting.Key+"`")
	}
}

func TestLayersRiseInRank(t *testing.T) {
	c, _, err := load(t, "delay = 1\nduration = 1\nstart_window = 1", "duration = 2\nstart_window = 2", "GPUWRAP_START_WINDOW=3")
	Must(t, err)
	Equal(t, "values", [3]time.Duration{c.Delay, c.Duration, c.StartWindow}, [3]time.Duration{time.Second, 2 * time.Second, 3 * time.Second})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _, _ := load(t, "", "profile = 'off'\ndelay = '90s'\nwindow_size = '4G'\nflush = false\ntasks = '0,2-3'\n", "")
	got, _, err := load(t, "", "\ufeff  Profile=\" OFF \"\r\ndelay = \"1:30\"  \r\nwindow-size = '4 GiB'\rflush = 'No'\r\ntasks = [0, '2-3']", "")
	Must(t, err)
	Equal(t, "settings", fmt.Sprint(got), fmt.Sprint(want))
}

func TestFaultsAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"\n\nprofiel = 'off'":   `:3: unknown setting "profiel"; did you mean profile?`,
		"[wrapper]\nquiet=true": ":1: unknown section [wrapper]",
		"archive = '/x'":        "lacks {job}",
		"spool_dir = 'x'":       "not an absolute path",
		"p\x00r\x00":            "UTF-16",
		"delay = ":              `:1: "delay =" is not of the form`,
	} {
		_, _, err := load(t, "", file, "")
		Fails(t, err, want)
		_, warnings, err := load(t, file, "", "")
		Must(t, err)
		Contains(t, warnings, want)
	}
	c, _, _ := load(t, "bad = 1\nquiet = true", "", "")
	Equal(t, "a good key after a bad one", c.Quiet, true)
}

func TestHooksRefuseAFileThatOthersCanWrite(t *testing.T) {
	path := WriteFile(t, t.TempDir()+"/site.toml", "spool_dir = '/elsewhere'")
	Must(t, os.Chmod(path, 0o664))
	c, err := ForHook(path)
	Fails(t, err, "is ignored")
	Equal(t, "the setting was taken", strings.Contains(c.SpoolDir, "elsewhere"), false)
}

func TestOneSlipLeavesTheOtherSettings(t *testing.T) {
	c, warnings, err := load(t, "delay\u00a0= 1:30 # unquoted\nnsys = \"unclosed\nEnabled = False\npartitions = [\n  'a', # first\n  'b',\n]\nspool_retention = 2-12\nenabled = true\n", "", "")
	Must(t, err)
	Equal(t, "settings", fmt.Sprint(c.Delay, c.Enabled, c.Partitions, c.SpoolRetention), "1m30s false [a b] 60h0m0s")
	Contains(t, warnings, ":2: ", ":9: enabled is already set in line 3")
}

func TestUsersCannotRaiseTheSitesCeilings(t *testing.T) {
	const site = "max_profile = 'auto'\nmax_duration = '1m'\nmax_window_size = '64M'\nmax_trace_quota = '1G'\npartitions = 'gpu, debug'"
	c, _, err := load(t, site, "profile = 'counters'\nduration = '1h'\nwindow_size = '1G'\ntrace_quota = 0", "")
	Must(t, err)
	Equal(t, "warnings", len(c.ApplyCeilings()), 4)
	Equal(t, "settings", fmt.Sprint(c.Profile, " ", c.Duration, c.WindowSize>>20, c.TraceQuota>>30), "auto 1m0s 64 1")
	Equal(t, "partitions", fmt.Sprint(c.Serves("debug"), c.Serves("cpu"), c.Serves("")), "true false true")
	_, _, err = load(t, site, "max_duration = 0", "")
	Fails(t, err, "max_duration can be set only in")
	_, _, err = load(t, site, "", "GPUWRAP_ENABLED=true")
	Fails(t, err, "GPUWRAP_ENABLED can be set only in")
}

func TestValuesWithoutQuotes(t *testing.T) {
	c, warnings, _ := load(t, "lease_limit = 01:30:00\nmax_duration = 10:30\npartitions = [gpu, debug]\nspool_limit = 4 GiB", "", "")
	Equal(t, "settings", fmt.Sprint(warnings, c.LeaseLimit, c.MaxDuration, c.Partitions, c.SpoolLimit>>30), "1h30m0s 10m30s [gpu debug] 4")
}

func TestByteOrderMarksAloneAreAnEmptyFile(t *testing.T) {
	for _, content := range []string{"\xff\xfe", "\xfe\xff", "\xef\xbb\xbf"} {
		_, warnings, err := load(t, content, content, "")
		Must(t, err)
		Equal(t, "warnings", warnings, "")
	}
}

func TestNoFileMakesTheReaderPanic(t *testing.T) {
	pieces := []string{"\xff\xfe", "\xfe\xff", "\ufeff", "\n", "\r", " ", "#", "=", "[", "]", `"`, "'", ".", "\x1a", "delay", "5", "{}"}
	random := rand.New(rand.NewPCG(1, 2))
	path := t.TempDir() + "/site.toml"
	for range 3000 {
		var content string
		for range 1 + random.IntN(5) {
			content += pieces[random.IntN(len(pieces))]
		}
		WriteFile(t, path, content)
		c := Default()
		if err := c.readFile(path, bySite); err != nil {
			Contains(t, err.Error(), path)
		}
	}
}
