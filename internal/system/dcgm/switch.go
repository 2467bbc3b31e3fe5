// Package dcgm pauses and resumes DCGM's profiling, and finds the engines that
// a pause does not reach. It goes through dcgmi, which can be killed and serves
// DCGM 3 as well; go-dcgm has no pause.
package dcgm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
)

// After these errors, a pause or resume is known to have had no effect.
var (
	// ErrNoEngine means that no hostengine answered.
	ErrNoEngine = errors.New("no hostengine answers")
	// ErrNoProfiling means that DCGM holds no counters here: it is not
	// installed, has no profiling module, or reads GPM.
	ErrNoProfiling = errors.New("DCGM does not profile here")
	// ErrRefused means that the hostengine said no.
	ErrRefused = errors.New("DCGM refused")
)

// dcgmi exits with DCGM's error code, modulo 256.
const (
	exitUnsupported   = 256 - 6
	exitTimeout       = 256 - 11
	exitNoConnection  = 256 - 21
	exitNotRoot       = 256 - 29
	exitNoModule      = 256 - 33
	exitCannotProfile = 256 - 36
	exitBySignal      = -1
)

// Switch is one hostengine's pause switch.
type Switch struct{ Dcgmi, Host string }

// Of returns the site's switch.
func Of(settings config.Config) Switch { return Switch{settings.Dcgmi, settings.DCGMHost} }

// Installed reports whether dcgmi is there, and the site lets gpuwrap use it.
func (s Switch) Installed() bool {
	_, err := os.Stat(s.Dcgmi)
	return err == nil && s.Host != ""
}

// Pause makes DCGM let go of the counters of every GPU.
func (s Switch) Pause(ctx context.Context) error { return s.run(ctx, "profile", "--pause") }

// Resume undoes every pause, whoever asked for it.
func (s Switch) Resume(ctx context.Context) error { return s.run(ctx, "profile", "--resume") }

// Ping asks the hostengine for its GPUs, which changes nothing.
func (s Switch) Ping(ctx context.Context) error { return s.run(ctx, "discovery", "--list") }

func (s Switch) run(ctx context.Context, args ...string) error {
	if !s.Installed() {
		return ErrNoProfiling
	}
	if filepath.IsAbs(s.Host) {
		args = append(args, "--host", "unix://"+s.Host)
	} else if s.Host != config.DefaultDCGMHost {
		args = append(args, "--host", s.Host)
	}
	dcgmi := subprocess.Command{Path: s.Dcgmi, Args: args, Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, Dir: "/"}
	output, err := dcgmi.Output(ctx)
	if err == nil {
		return nil
	}
	exit, exited := errors.AsType[exitError](err)
	if !exited {
		return fmt.Errorf("dcgmi: %w", err)
	}
	message := text.Clip(strings.Join(strings.Fields(string(output)), " "), 300)
	return fmt.Errorf("%w (dcgmi: %s)", classify(exit), message)
}

// exitError is the error of a program that ran and failed.
type exitError interface {
	error
	ExitCode() int
}

func classify(exit exitError) error {
	switch exit.ExitCode() {
	case exitNoConnection:
		return ErrNoEngine
	case exitUnsupported, exitNoModule, exitCannotProfile, exitNotRoot:
		return ErrNoProfiling
	case exitTimeout, exitBySignal:
		return exit // the engine may have acted all the same
	default:
		return ErrRefused
	}
}
