package nsys

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// launchOutput is the output that "nsys profile" is given. After --start-later,
// nsys 2025.3 saves its first window there, whatever "nsys start" has said.
func (s *Session) launchOutput() string {
	if s.options.Later {
		return filepath.Join(filepath.Dir(s.options.Output), "first-window")
	}
	return s.options.Output
}

// Open starts a window that will be saved under output.
func (s *Session) Open(output string) error { return s.start(output, nil) }

// Rearm has the session wait anew for the program's range, with the options that it now has.
func (s *Session) Rearm(output string) error {
	// The range may have begun just now, and then this saves it.
	_, err := s.Save(startTimeout)
	if err != nil || s.Saved(output) != "" {
		return err
	}
	return s.start(output, s.options.rangeOptions())
}

// start runs "nsys start". control holds any options that leave the opening to the program.
func (s *Session) start(output string, control []option) error {
	if s.startFlags == nil {
		help, err := s.run(nil, helpTimeout, "start", "--help")
		if err != nil {
			return err
		}
		s.startFlags = parseHelp(help)
	}
	// Some options belong to a window and not to the session, and must be repeated.
	options := slices.DeleteFunc(slices.Clone(s.collection), func(o option) bool { return s.startFlags[o.name] == "" })
	options = slices.Concat(options, control, []option{setting("--session", s.name), outputOption(output)})
	s.opened = time.Time{}
	_, err := s.run(nil, startTimeout, append([]string{"start"}, words(options)...)...)
	return err
}

// HasCounters reports whether windows ask for GPU metrics.
func (s *Session) HasCounters() bool {
	return slices.ContainsFunc(s.collection, func(o option) bool {
		return strings.HasPrefix(o.name, "--gpu-metrics-device") && o.value() != "none"
	})
}

// DropCounters leaves GPU metrics out of later windows.
func (s *Session) DropCounters() {
	s.collection = slices.DeleteFunc(s.collection, func(o option) bool { return strings.HasPrefix(o.name, "--gpu-metrics") })
}

// Save closes the open window, and returns what nsys printed. The workload runs on.
func (s *Session) Save(timeout time.Duration) (string, error) {
	return s.run(nil, timeout, "stop", "--session="+s.name)
}

// Saving reports whether the agent is still at work on a window.
func (s *Session) Saving() bool { return s.Collecting() && !s.agent.Ended() }

// Saved returns the file of the window that was opened under output, once it is whole.
func (s *Session) Saved(output string) string {
	if s.options.Later {
		if misnamed := wholeFile(s.launchOutput()); misnamed != "" {
			_ = os.Rename(misnamed, output+filepath.Ext(misnamed)) // failing that, the window counts as lost
		}
	}
	return wholeFile(output)
}

func wholeFile(output string) string {
	if IsWholeStream(output + job.StreamExt) {
		return output + job.StreamExt
	}
	if info, err := os.Stat(output + job.ReportExt); err == nil && info.Size() > 0 {
		return output + job.ReportExt
	}
	return ""
}
