package nsys

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// Start returns once nsys is ready for the workload, or cancel is closed.
func Start(family *child.Family, options Options, cancel <-chan struct{}) (*Session, error) {
	s := &Session{options: options, family: family, name: "gpuwrap-" + strconv.Itoa(os.Getpid())}
	// The importer must not run beside the workload: it can take gigabytes.
	directives := "AutoImport=false"
	if own := options.Env.Get(directivesVar); own != "" {
		directives = own + ";" + directives
	}
	s.env = options.Env.With("TMPDIR="+options.Dir, directivesVar+"="+directives).With(logConfig(options.Env)...)
	argv, err := s.profileCommand(cancel)
	if err == nil {
		err = s.launch(argv, cancel)
	}
	if err != nil {
		s.Kill()
		return nil, err
	}
	s.Injected = s.Injected.With(workloadVariables(options)...)
	if s.nvtxForMarks {
		s.Injected = withoutNVTX(s.Injected)
	}
	return s, nil
}

// profileCommand builds the session's command line from the options that this nsys knows.
func (s *Session) profileCommand(cancel <-chan struct{}) ([]string, error) {
	help, err := s.run(cancel, helpTimeout, "profile", "--help")
	if err != nil {
		return nil, err
	}
	known := parseHelp(help)
	control := []option{
		setting("--session-new", s.name),
		setting("--kill", "none"),
		setting("--wait", "primary"),
		outputOption(s.launchOutput()),
	}
	control = append(control, s.options.rangeOptions()...)
	if s.options.NVTXRange != "" {
		control = append(control, setting("--nvtx-capture", s.options.NVTXRange))
	}
	if s.options.Later {
		control = append(control, setting("--start-later", "true"))
	}
	for _, option := range control {
		if known[option.name] == "" {
			return nil, fmt.Errorf("%s has no option %s: it is too old, or not nsys", s.options.Nsys, option.name)
		}
	}
	s.collection = known.collection(s.options)
	s.nvtxForMarks = addNVTXForMarks(s.collection)
	self, err := os.Executable()
	placeholder := []string{self, child.PlaceholderArg}
	return slices.Concat([]string{s.options.Nsys, "profile"}, words(control), words(s.collection), placeholder), err
}

// launch starts nsys, and waits for the placeholder to hand over its environment.
func (s *Session) launch(argv []string, cancel <-chan struct{}) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	ours, theirs, err := child.SocketPair()
	if err != nil {
		return err
	}
	s.hold = ours
	files := []*os.File{nil, log, log, theirs}
	s.cli, err = s.family.Start(child.Helper{Path: argv[0], Argv: argv, Env: s.env, Files: files, Expendable: !s.options.DiesWithJob, Cancel: cancel})
	_ = theirs.Close()
	if err != nil {
		return err
	}
	defer s.findMembers()

	received := make(chan environ.List, 1)
	go func() {
		if env, err := readEnvironment(s.hold); err == nil {
			received <- env
		}
	}()
	select {
	case prepared := <-received:
		// A launcher script in front of nsys may have changed these for its own sake.
		s.Injected = prepared.Changes(s.env).Without("_", "SHLVL", "PWD", "OLDPWD", "PATH", "LD_LIBRARY_PATH")
		return nil
	case <-s.cli.Done:
		return failure("nsys profile", errors.New(child.Describe(s.cli.Status)), s.Log())
	case <-cancel:
		return fmt.Errorf("nsys profile: %w", child.ErrCancelled)
	case <-time.After(startTimeout):
		return fmt.Errorf("nsys was not ready in %v", startTimeout)
	}
}

// readEnvironment reads variables that each end with NUL, up to an empty one.
func readEnvironment(socket io.Reader) (environ.List, error) {
	var env environ.List
	reader := bufio.NewReader(socket)
	for {
		entry, err := reader.ReadString(0)
		if err != nil || entry == "\x00" {
			return env, err
		}
		env = append(env, strings.TrimSuffix(entry, "\x00"))
	}
}

// findMembers adopts nsys's processes. The agent detaches itself, so it is the first that
// has the session's TMPDIR and is not below the command. The command stands in for a
// process that is not found.
func (s *Session) findMembers() {
	s.members = []*child.Process{s.cli}
	s.agent = s.cli
	s.placeholder = s.cli
	for _, stat := range proc.Host.Descendants(s.cli.PID, nil) {
		member := s.family.Adopt(stat)
		s.members = append(s.members, member)
		if stat.Name == child.PlaceholderName {
			s.placeholder = member
		}
	}
	strays, _ := s.family.Workload()
	for _, stat := range strays {
		env, _ := proc.Host.Environ(stat.PID)
		if environ.List(env).Get("TMPDIR") != s.options.Dir {
			continue
		}
		member := s.family.Adopt(stat)
		s.members = append(s.members, member)
		if s.agent == s.cli {
			s.agent = member
		}
	}
}
