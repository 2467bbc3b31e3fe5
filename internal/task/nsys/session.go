package nsys

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

const (
	// Both allow for a cold network file system.
	helpTimeout  = 15 * time.Second
	startTimeout = 30 * time.Second
	// StartLimit is the longest that Start takes.
	StartLimit = helpTimeout + startTimeout
	// exitTimeout is for an nsys that has nothing left to save.
	exitTimeout = 3 * time.Second
)

// Options describe a session.
type Options struct {
	Nsys string
	// Dir is nsys's TMPDIR, which keeps it apart from other sessions.
	Dir string
	// Output is the first window's file, without its extension.
	Output string
	Env    environ.List

	// Later leaves the first window closed until Open.
	Later bool
	// CUDARange and NVTXRange leave it to the program.
	CUDARange bool
	NVTXRange string

	FollowForks bool
	Counters    bool
	// GPUs is how many the counters are taken from.
	GPUs  int
	Extra []string
	// StorageLimit caps each traced process's capture file, even if nobody is
	// left to close the window.
	StorageLimit int64
}

// Session is a running "nsys profile" whose own application is an idle
// placeholder. Any process started with Injected is traced, and is no child of nsys.
type Session struct {
	// Injected holds the variables that nsys added or changed.
	Injected environ.List

	options    Options
	family     *child.Family
	env        environ.List
	name       string
	collection []option
	startFlags flags
	// nvtxForMarks means that the user wants no NVTX of the workload's.
	nvtxForMarks bool
	// opened is when the latest window began to collect.
	opened time.Time

	hold                    *os.File
	cli, agent, placeholder *child.Process
	members                 []*child.Process
}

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

func (s *Session) run(cancel <-chan struct{}, timeout time.Duration, args ...string) (string, error) {
	helper := child.Helper{Path: s.options.Nsys, Argv: append([]string{s.options.Nsys}, args...), Env: s.env, Expendable: true, Cancel: cancel}
	output, err := s.family.Output(helper, true, timeout)
	if err != nil {
		err = failure("nsys "+args[0], err, string(output))
	}
	return string(output), err
}

func (s *Session) profileCommand(cancel <-chan struct{}) ([]string, error) {
	help, err := s.run(cancel, helpTimeout, "profile", "--help")
	if err != nil {
		return nil, err
	}
	known := parseHelp(help)
	control := []option{setting("--session-new", s.name), setting("--kill", "none"), setting("--wait", "primary"), outputOption(s.launchOutput())}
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
	return slices.Concat([]string{s.options.Nsys, "profile"}, words(control), words(s.collection), []string{self, child.PlaceholderArg}), err
}

func (s *Session) logPath() string { return filepath.Join(s.options.Dir, "nsys.log") }

func (s *Session) launch(argv []string, cancel <-chan struct{}) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	var theirs *os.File
	if s.hold, theirs, err = child.SocketPair(); err != nil {
		return err
	}
	s.cli, err = s.family.Start(child.Helper{Path: argv[0], Argv: argv, Env: s.env, Files: []*os.File{nil, log, log, theirs}, Expendable: true})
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

func readEnvironment(socket io.Reader) (env environ.List, err error) {
	for reader := bufio.NewReader(socket); ; {
		entry, err := reader.ReadString(0)
		if err != nil || len(entry) == 1 {
			return env, err
		}
		env = append(env, entry[:len(entry)-1])
	}
}

// findMembers adopts nsys's processes. The agent detaches itself, and so is the
// one that is not below the command that started it.
func (s *Session) findMembers() {
	s.members, s.agent, s.placeholder = []*child.Process{s.cli}, s.cli, s.cli
	for _, stat := range proc.Host.Descendants(s.cli.PID, nil) {
		member := s.family.Adopt(stat)
		if s.members = append(s.members, member); stat.Name == child.PlaceholderName {
			s.placeholder = member
		}
	}
	strays, _ := s.family.Workload()
	for _, stat := range strays {
		if env, _ := proc.Host.Environ(stat.PID); environ.List(env).Get("TMPDIR") == s.options.Dir {
			member := s.family.Adopt(stat)
			if s.members = append(s.members, member); s.agent == s.cli {
				s.agent = member
			}
		}
	}
}

// Program is the nsys that can convert this session's files. The one that was
// asked for may be a script, far from its importer.
func (s *Session) Program() string {
	behind := filepath.Join(filepath.Dir(cmp.Or(s.Injected.Get("NVTX_INJECTION64_PATH"), s.Injected.Get("CUDA_INJECTION64_PATH"))), "nsys")
	if len(importers(s.options.Nsys)) == 0 && filepath.IsAbs(behind) && len(importers(behind)) > 0 {
		return behind
	}
	return s.options.Nsys
}

// Agent is the process that traced programs connect to.
func (s *Session) Agent() *child.Process { return s.agent }

// Alive reports whether the session can still trace.
func (s *Session) Alive() bool { return !s.agent.Ended() && !s.placeholder.Ended() }

// Log is what the main nsys command has printed.
func (s *Session) Log() string {
	content, _ := os.ReadFile(s.logPath())
	return string(content)
}

// End lets nsys exit, and kills it if it does not. Save comes first.
func (s *Session) End() {
	_ = s.hold.Close()
	s.agent.Wait(exitTimeout)
	s.cli.Wait(exitTimeout / 10)
	s.Kill()
}

// Kill ends the session at once. It may be called from any goroutine.
func (s *Session) Kill() {
	if s.hold != nil {
		_ = s.hold.Close()
	}
	for _, member := range s.members {
		member.KillTree()
	}
	// nsys puts these outside its TMPDIR, and leaves them when it is killed.
	for _, entry := range s.Injected {
		if _, path, _ := strings.Cut(entry, "="); strings.HasPrefix(path, "/tmp/injection_config_") {
			_ = os.Remove(path)
		}
	}
}
