package doctor

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// hookConf sets the lines, in which OURS and THEIRS stand for gpuwrap's script and the site's.
func hookConf(release slurm.Release, lines string) func(*site) {
	return func(s *site) {
		scripts := strings.NewReplacer("OURS", s.script("ours", "gpuwrap hook prolog\ngpuwrap hook epilog"), "THEIRS", s.script("theirs", ""))
		s.SetSlurmConf(strings.Fields(scripts.Replace(lines))...)
		s.Slurm = s.Slurm.AsReadBy(release)
	}
}

func (s *site) fixOf(id string) string {
	s.doctor.node = s.Node.Node
	checkers := slices.DeleteFunc(s.doctor.checkers(), func(c checker) bool { return c.id != id })
	return runAll(s.t.Context(), time.Hour, checkers).Checks[0].Fix
}

func TestALaterLineSwitchesAHookOff(t *testing.T) {
	const added, overridden = "Prolog=THEIRS Prolog=OURS Epilog=OURS", "Prolog=OURS Epilog=OURS epilog=THEIRS"
	testCheck(t, "hooks", []checkCase{
		{"the site's", hookConf(2311, added), Problem, "slurm.conf:2) never runs"},
		{"gpuwrap's", hookConf(2205, overridden), Problem, "slurm.conf:3) never runs"},
		{"the site's, where all run", hookConf(2405, added), OK, "are in"},
		{"gpuwrap's, where all run", hookConf(2605, overridden), OK, "are in"},
		{"under an unknown release", hookConf(0, added), Warning, "before Slurm 24.05"},
		{"the same line again", hookConf(2205, "Prolog=OURS Prolog=OURS Epilog=OURS"), Warning, "is repeated"},
		{"the same line again, where all run", hookConf(2405, "Prolog=OURS Prolog=OURS Epilog=OURS"), Warning, "runs twice"},
	})
}

func TestSlurmConf(t *testing.T) {
	testCheck(t, "slurm-conf", []checkCase{
		{"lines that add up", slurmConf("NodeName=a CPUs=1", "NodeName=b CPUs=1"), OK, "is understood"},
		{"a duplicate", slurmConf("PrologFlags=Contain", "PrologFlags = Serial"), Warning, "slurm.conf:3) replaces PrologFlags=Contain"},
		{"one in cgroup.conf", func(s *site) { s.write("cgroup.conf", "ConstrainCores=yes\nConstrainCores=no") }, Warning, "cgroup.conf:2"},
		{"a missing file", slurmConf("Include gone.conf"), Warning, "gone.conf"},
		{"no Slurm", withoutSlurm, Skipped, "no slurm.conf"},
	})
}

func TestASocketThatStopsReclaimingIsNamed(t *testing.T) {
	testCheck(t, "prolog-flags", []checkCase{{"an unknown one", func(s *site) {
		s.SetSlurmConf("PrologFlags=Contain")
		listener, err := net.Listen("unix", s.Path("slurmd/odd"))
		Must(s.t, err)
		s.t.Cleanup(func() { _ = listener.Close() })
	}, Warning, "slurmd/odd"}})
}

func TestAdviceKeepsTheSitesOwnLines(t *testing.T) {
	s := newSite(t)
	hookConf(2311, "Prolog=THEIRS PrologFlags=Serial")(s)
	Contains(t, s.fixOf("hooks"), `prolog || true" from `+s.Path("theirs"), "Add Epilog=")
	Equal(t, "a second Prolog line being advised", strings.Contains(s.fixOf("hooks"), "Prolog="), false)
	Contains(t, s.fixOf("prolog-flags"), "slurm.conf:3 to PrologFlags=Serial,Contain")
	hookConf(2405, "Prolog=THEIRS PrologFlags=NoHold")(s)
	Contains(t, s.fixOf("hooks"), "Add Prolog=")
	Contains(t, s.fixOf("prolog-flags"), "in place of NoHold")
}

func TestAHookInAHomeIsKnown(t *testing.T) {
	Equal(t, "in a home", isInAHome("/home/ann/.local/libexec/gpuwrap/prolog"), true)
	Equal(t, "packaged", isInAHome(packagedLibexec+"/prolog"), false)
}

func TestOnlyRootsOwnInstallationIsAdvisedAsAHook(t *testing.T) {
	Want(t, os.Geteuid() == 0, "root")
	for name, c := range map[string]struct {
		dir   string
		spoil func(*site) error
		isFit bool
	}{
		"root's":             {"opt", func(*site) error { return nil }, true},
		"in the home":        {"home", func(*site) error { return nil }, false},
		"below a user's":     {"opt", func(s *site) error { return os.Chown(s.Path("opt"), 7001, 7001) }, false},
		"below a shared one": {"opt", func(s *site) error { return os.Chmod(s.Path("opt"), 0o775) }, false},
		"without its hooks":  {"opt", func(s *site) error { return os.Remove(s.Path("opt/libexec/prolog")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.doctor.libexec = s.Path(c.dir + "/libexec")
			s.script(c.dir+"/libexec/prolog", "")
			Must(t, c.spoil(s))
			Equal(t, "its path being advised", strings.Contains(s.fixOf("hooks"), s.doctor.libexec), c.isFit)
			Equal(t, "the package being advised", strings.Contains(s.fixOf("hooks"), "Prolog=/usr/libexec/gpuwrap/prolog"), !c.isFit)
		})
	}
}

func TestAUserWithoutHooksGetsOneLineOnThem(t *testing.T) {
	s := newSite(t)
	t.Setenv("PATH", t.TempDir())
	s.enterJob()
	s.doctor.isUser = true
	linesOnHooks := func() []string {
		s.doctor.node = s.Node.Node
		return slices.DeleteFunc(s.doctor.Run(t.Context()).Lines(), func(line string) bool {
			words := []string{"hook", "prolog", "epilog", "manifest", "ledger", "spool", "archives-waiting"}
			return !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(line), word) })
		})
	}
	hookConf(0, "Prolog=THEIRS")(s)
	Equal(t, "the lines", strings.Join(linesOnHooks(), "\n"),
		"skipped  hooks                this site has not set them up, and gpuwrap works without them")

	s.mkdir("state", 0o711)
	s.SetSlurmConf("Prolog=" + s.Path("only-roots/*"))
	Contains(t, strings.Join(linesOnHooks(), "\n"), "only root can see", "prolog-flags", "manifest")
}
