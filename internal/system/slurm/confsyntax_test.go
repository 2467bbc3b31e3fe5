package slurm

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// Each value is what "scontrol show config" gives under 22.05 and 26.05.
func TestAValueIsReadAsSlurmReadsIt(t *testing.T) {
	for _, c := range []struct{ name, conf, want string }{
		{"the last line", "MailDomain=a\nmaildomain=b", "b"},
		{"spaces around =", " MailDomain \t= a ", "a"},
		{"an operator", "MailDomain=a\nMailDomain += b", "b"},
		{"quotes", `MailDomain="a b"`, "a b"},
		{"quotes within a word", `MailDomain="a"b`, `"a"b`},
		{"an equals sign", "MailDomain=a=b", "a=b"},
		{"a comment", "MailDomain=a#b", "a"},
		{"an escaped #", `MailDomain=a\#b`, "a#b"},
		{"an escaped backslash", `MailDomain=a\\#b`, `a\`},
		{"a word that is continued", "MailDomain=a,\\\nb", "a,b"},
		{"a comment after a continuation", "MailDomain=a,\\ # more\nb", "a,b"},
		{"a backslash in a comment", "MailDomain=a # \\\nMailDomain=b", "b"},
		{"DOS line ends", "MailDomain=a,\\\r\nb\r\n", "a,b"},
	} {
		t.Run(c.name, func(t *testing.T) { Equal(t, "the value", confWith(t, c.conf).Value("MailDomain"), c.want) })
	}
	Equal(t, "an octal number", confWith(t, "KillWait=020").KillWait(), 16*time.Second)
	Equal(t, "no limit", confWith(t, "KillWait=UNLIMITED").KillWait(), 65535*time.Second)
	Equal(t, "a switch that is turned off again", confWith(t, "A=yes\nA=no").IsOn("A"), false)
	Equal(t, "a partition's own value", confWith(t, "PreemptMode=off\nPartitionName=a PreemptMode=cancel").Value("PreemptMode"), "off")
}

func TestAnyWayToWriteAValueGivesThatValue(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range Rounds(5000) {
		quote := pick("", `"`)
		var want string
		written := pick("", " ", "\t") + "Key" + pick("=", " = ", "+=", "= \\\n") + quote
		for range 1 + random.IntN(6) {
			character := pick("a", ",", "=", "#", `\`, strings.ReplaceAll(quote, `"`, " ")+"b")
			want += character
			if character == "#" || character == `\` {
				written += `\`
			}
			written += character + pick("", "", "\\\n", "\\ \r\n", "\\ # why\n")
		}
		written += quote + pick("", "\n", " # a comment \\\nOther=1\n")
		for _, line := range logicalLines(written) {
			_, value, _ := cutPair(line)
			Equal(t, fmt.Sprintf("the value of %q", written), value, want)
			break
		}
	}
}

func TestOnlyTheLastPrologFlagsCount(t *testing.T) {
	conf := confWith(t, "PrologFlags=Contain\n\nprologflags=Serial\nNodeName=a\nNodeName=b")
	Equal(t, "Contains", conf.Contains(), false)
	Equal(t, "PrologAtAlloc", conf.PrologAtAlloc(), false)
	Equal(t, "the duplicates", fmt.Sprint(conf.Duplicates()), "[prologflags]")
	inForce, replaced := conf.Settings("PrologFlags")
	Equal(t, "the line in force", inForce[0].Place(), conf.Path()+":3")
	Equal(t, "the line that is replaced", replaced[0].String(), "PrologFlags=Contain")
}

func TestWhatDiffersBetweenReleases(t *testing.T) {
	conf := confOf(t, map[string]string{
		"slurm.conf":      "Prolog=a\nProlog=b\nPrologFlags=DeferBatch\nInclude site/outer.conf",
		"site/outer.conf": "Include inner.conf",
		"site/inner.conf": "KillWait=22",
		"inner.conf":      "KillWait=23",
	})
	for release, want := range map[Release]string{
		0:    "[b] false 23s 1",
		2205: "[b] false 22s 0",
		2302: "[b] false 23s 0",
		2311: "[b] false 23s 0",
		2405: "[a b] false 23s 0",
		2511: "[a b] false 23s 0",
		2605: "[a b] true 23s 0",
	} {
		read := conf.AsReadBy(release)
		Equal(t, "Prologs, Alloc, KillWait and doubts under "+release.String(),
			fmt.Sprint(read.Values("Prolog"), read.PrologAtAlloc(), read.KillWait(), len(read.Doubts())), want)
	}
	Equal(t, "ForceRequeueOnFail implies Alloc", confWith(t, "PrologFlags=ForceRequeueOnFail").PrologAtAlloc(), true)
}

func TestIncludesAreFollowed(t *testing.T) {
	deep := map[string]string{"slurm.conf": "Include 0", "20": "KillWait=77"}
	for i := range 20 {
		deep[fmt.Sprint(i)] = fmt.Sprint("INCLUDE\t", i+1, " # next")
	}
	for name, files := range map[string]map[string]string{
		"by the cluster's name":    {"slurm.conf": "ClusterName=Big\nInclude %c/%c.conf", "big/big.conf": "KillWait=77"},
		"beside the including one": {"slurm.conf": "Include a/b", "a/b": "Include c", "a/c": "KillWait=77"},
		"beside slurm.conf":        {"slurm.conf": "Include a/b", "a/b": "Include a/c", "a/c": "KillWait=77"},
		"twice":                    {"slurm.conf": "Include a\nKillWait=9\nInclude a", "a": "KillWait=77"},
		"to any depth":             deep,
	} {
		t.Run(name, func(t *testing.T) {
			conf := confOf(t, files)
			Equal(t, "KillWait", conf.KillWait(), 77*time.Second)
			Equal(t, "the doubts", fmt.Sprint(conf.Doubts()), "[]")
		})
	}
}

func TestAnIncludeThatCannotBeFollowedLeavesTheStepsUnknown(t *testing.T) {
	for line, doubt := range map[string]string{
		"Include gone.conf": "gone.conf", "Include %c.conf": "before any ClusterName", "Include slurm.conf": "includes itself",
	} {
		conf := confWith(t, "SlurmdSpoolDir="+t.TempDir()+"\nPrologFlags=Contain\n"+line)
		Contains(t, fmt.Sprint(conf.Doubts()), doubt)
		Equal(t, "steps being known after "+line, conf.Steps("n1").Known, false)
	}
}

func TestSlurmsOtherSocketsAreNoSteps(t *testing.T) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	t.Chdir(Tree(t, map[string]string{"n1/cred_state": ""}))
	for _, name := range []string{"sock.pmi2.7.0", "stepd.slurm.pmix.7.0", "stepd.slurm.pmix.7.-5", "slurmd.socket", "n1_8.-4", "n1_9.0.1"} {
		listener, err := net.Listen("unix", "n1/"+name)
		Must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
	}
	// The timer is not told its node's name.
	steps := confWith(t, "SlurmdSpoolDir=%n\nNodeName=n1 NodeHostname="+host).Steps("")
	Equal(t, "the spool is understood", steps.Known, true)
	Equal(t, "jobs 7, 8 and 9 having steps", fmt.Sprint(steps.Has("7"), steps.Alive("8"), steps.Alive("9")), "false true true")
}

func TestTheReleaseIsRead(t *testing.T) {
	for output, want := range map[string]Release{"slurm-wlm 22.05.8": 2205, "a banner 1.2\nslurm 26.05.3": 2605, "slurm 23.11.0-0rc1": 2311, "": 0} {
		Equal(t, output, parseRelease(output), want)
	}
}
