package dcgm

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// scripted is a switch whose dcgmi is a shell script.
func scripted(t *testing.T, host, body string) Switch {
	return Of(config.Config{Dcgmi: WriteFile(t, t.TempDir()+"/dcgmi", "#!/bin/sh\n"+body), DCGMHost: host})
}

func TestArguments(t *testing.T) {
	for name, c := range map[string]struct {
		host string
		call func(Switch, context.Context) error
		want string
	}{
		"the usual host": {config.DefaultDCGMHost, Switch.Pause, "profile --pause\n"},
		"another port":   {"localhost:6000", Switch.Resume, "profile --resume --host localhost:6000\n"},
		"a socket":       {"/run/dcgm.sock", Switch.Ping, "discovery --list --host unix:///run/dcgm.sock\n"},
	} {
		engine := scripted(t, c.host, `echo "$*" >"$0.call"`)
		Must(t, c.call(engine, t.Context()))
		Equal(t, name, Content(t, engine.Dcgmi+".call"), c.want)
	}
}

func TestWhatAFailureSaysOfTheSwitch(t *testing.T) {
	// want is nil where the engine may have acted.
	for name, c := range map[string]struct {
		ending string
		want   error
	}{
		"no connection":  {"exit 235", ErrNoEngine},
		"unsupported":    {"exit 250", ErrNoProfiling},
		"no module":      {"exit 223", ErrNoProfiling},
		"another error":  {"exit 219", ErrRefused},
		"DCGM's timeout": {"exit 245", nil},
		"a signal":       {"kill -9 $$", nil},
	} {
		err := scripted(t, config.DefaultDCGMHost, "printf 'Error:\\n  bad'; "+c.ending).Pause(t.Context())
		Fails(t, err, "(dcgmi: Error: bad)")
		for _, known := range []error{ErrNoEngine, ErrNoProfiling, ErrRefused} {
			Equal(t, name+" means that "+known.Error(), errors.Is(err, known), errors.Is(c.want, known))
		}
	}
}

func TestAHungDcgmiIsGivenUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	err := scripted(t, config.DefaultDCGMHost, "exec sleep 600").Pause(ctx)
	Equal(t, "it gave no answer", errors.Is(err, subprocess.ErrNoAnswer), true)
}

func TestNothingRunsWithoutDCGM(t *testing.T) {
	Equal(t, "with dcgm_host off", scripted(t, "", "exit 0").Pause(t.Context()), ErrNoProfiling)
	Equal(t, "without dcgmi", Switch{t.TempDir() + "/none", config.DefaultDCGMHost}.Pause(t.Context()), ErrNoProfiling)
}

func TestFindEngines(t *testing.T) {
	const exporter = "dcgm-exporter\n"
	zombie := "9 (dcgm-exporter) Z" + strings.Repeat(" 0", 49)
	for name, c := range map[string]struct {
		files map[string]string
		want  Engines
	}{
		"none":                {map[string]string{"9/comm": "bash\n"}, Engines{}},
		"a hostengine":        {map[string]string{"9/comm": "nv-hostengine\n"}, Engines{Hostengine: true}},
		"a plain exporter":    {map[string]string{"9/comm": exporter}, Engines{EmbeddedExporter: true}},
		"one with -r":         {map[string]string{"9/comm": exporter, "9/cmdline": "x\x00-r\x00host\x00"}, Engines{}},
		"one with its flag":   {map[string]string{"9/comm": exporter, "9/cmdline": "x\x00--remote-hostengine-info=host\x00"}, Engines{}},
		"one with a variable": {map[string]string{"9/comm": exporter, "9/environ": "DCGM_REMOTE_HOSTENGINE_INFO=host\x00"}, Engines{}},
		"one that has ended":  {map[string]string{"9/comm": exporter, "9/stat": zombie}, Engines{}},
	} {
		Equal(t, name, FindEngines(proc.FS(Tree(t, c.files))), c.want)
	}
}

func TestAdminOnly(t *testing.T) {
	for params, want := range map[string]bool{"A: 1\nRmProfilingAdminOnly: 1\n": true, "RmProfilingAdminOnly: 0\n": false, "": false} {
		Equal(t, params, AdminOnly(proc.FS(Tree(t, map[string]string{"driver/nvidia/params": params}))), want)
	}
}
