package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// plugstack installs a plugin that was built with the headers of 26.11, and lists it where the lines have OURS.
func plugstack(release slurm.Release, lines ...string) func(*site) {
	return func(s *site) {
		s.script("usr/bin/gpuwrap", "")
		ours := s.write("usr/libexec/gpuwrap/spank_gpuwrap.so", "\x7fELF\x00"+releasesMark+"22.05 23.02 0x1a0b01\n\x00")
		s.write("plugstack.conf.d/pyxis.conf", "required /usr/lib/spank_pyxis.so")
		s.write("plugstack.conf", strings.ReplaceAll(strings.Join(lines, "\n"), "OURS", ours))
		s.SetSlurmConf()
		s.Slurm = s.Slurm.AsReadBy(release)
	}
}

func TestPlugin(t *testing.T) {
	const pyxis = "include plugstack.conf.d/*"
	without := func(file string) func(*site) {
		return func(s *site) {
			plugstack(2205, "optional OURS")(s)
			Must(s.t, os.Remove(s.Path(file)))
		}
	}
	testCheck(t, "plugin", []checkCase{
		{"after pyxis", plugstack(2302, pyxis, "optional OURS default=usage"), OK, "default=usage, and it fits Slurm 23.02"},
		{"under its headers' release", plugstack(2611, "optional OURS"), OK, "default=off"},
		{"not listed", plugstack(2205, pyxis, "# optional OURS"), Skipped, "no --gpuwrap"},
		{"required", plugstack(2205, "required OURS"), Problem, "nodes drain"},
		{"before pyxis", plugstack(2205, "optional OURS", pyxis), Problem, "pyxis.conf:1"},
		{"twice", plugstack(2205, "optional OURS", "optional OURS"), Problem, "twice"},
		{"under another release", plugstack(2108, "optional OURS"), Problem, "Slurm 21.08 refuses the plugin, which is for 22.05 23.02 26.11"},
		{"under an unknown release", plugstack(0, "optional OURS"), Warning, "not checked"},
		{"a wrong argument", plugstack(2205, "optional OURS default=on"), Problem, `"default=on"`},
		{"a path that only Slurm can follow", plugstack(2205, "optional spank_gpuwrap.so"), Warning, "only Slurm knows"},
		{"a wrong line", plugstack(2205, "optinal OURS"), Warning, "plugstack.conf:1"},
		{"a missing file", without("usr/libexec/gpuwrap/spank_gpuwrap.so"), Problem, "cannot load"},
		{"away from gpuwrap", without("usr/bin/gpuwrap"), Problem, "tasks run unwrapped"},
		{"no Slurm", withoutSlurm, Skipped, "no slurm.conf"},
	})
}
