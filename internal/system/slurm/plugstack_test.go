package slurm

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func plugstackOf(t *testing.T, files map[string]string) (stack Plugstack, plugins string) {
	files["slurm.conf"] += "\n"
	dir := Tree(t, files)
	stack = confAt(filepath.Join(dir, "slurm.conf"), 0).Plugstack()
	var lines []string
	for _, plugin := range stack.Plugins {
		lines = append(lines, fmt.Sprint(strings.TrimPrefix(plugin.Place, dir+"/"), " ", plugin.Path, " ", plugin.IsRequired, plugin.Args))
	}
	return stack, strings.Join(lines, "\n")
}

func TestPluginsComeInTheOrderThatSlurmLoadsThem(t *testing.T) {
	stack, plugins := plugstackOf(t, map[string]string{
		"plugstack.conf": "# none\nrequired first.so\ninclude d/*.conf\ninclude nothing/*\n\toptional last.so a=1 b # c",
		"d/20-b.conf":    "optional b.so",
		"d/10-a.conf":    "include beside",
		"d/beside":       "optional a.so",
		"d/.hidden.conf": "optional hidden.so",
	})
	Equal(t, "the plugins", plugins, "plugstack.conf:2 first.so true []\nd/beside:1 a.so false []\n"+
		"d/20-b.conf:1 b.so false []\nplugstack.conf:5 last.so false [a=1 b]")
	Equal(t, "doubts", len(stack.Doubts), 0)
}

func TestWhatSlurmCannotFollowInAPlugstackIsADoubt(t *testing.T) {
	stack, plugins := plugstackOf(t, map[string]string{"plugstack.conf": "Optional a.so\noptional\ninclude plugstack.conf\noptional b.so"})
	Equal(t, "the plugins", plugins, "plugstack.conf:4 b.so false []")
	Contains(t, strings.Join(stack.Doubts, "\n"), "plugstack.conf:1 is not", "plugstack.conf:2 is not", "includes itself")
}

func TestSlurmConfMayNameAnotherPlugstack(t *testing.T) {
	other := WriteFile(t, filepath.Join(t.TempDir(), "stack"), "optional other.so")
	_, plugins := plugstackOf(t, map[string]string{"slurm.conf": "PlugStackConfig=" + other, "plugstack.conf": "optional usual.so"})
	Equal(t, "the plugins", plugins, other+":1 other.so false []")
}

func TestEachLineOfAnyPlugstackIsAtMostOnePluginOrDoubt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"optional", "required", "include", "a.so", "[", "#", " ", " ", "\t", "\r", "\n", "\x00", "\xff"}
	for range Rounds(200) {
		var content strings.Builder
		for range random.IntN(40) {
			content.WriteString(pieces[random.IntN(len(pieces))])
		}
		stack, _ := plugstackOf(t, map[string]string{"plugstack.conf": content.String()})
		if len(stack.Plugins)+len(stack.Doubts) > strings.Count(content.String(), "\n")+1 {
			t.Fatalf("%q gives %+v", content.String(), stack)
		}
	}
}
