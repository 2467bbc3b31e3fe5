package slurm

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func confOf(t *testing.T, files map[string]string) Conf {
	return envOf("SLURM_CONF=" + filepath.Join(Tree(t, files), "slurm.conf")).FindConf()
}

func confWith(t *testing.T, content string) Conf {
	return confOf(t, map[string]string{"slurm.conf": content})
}

func TestKillWait(t *testing.T) {
	included := confOf(t, map[string]string{
		"slurm.conf": "# KillWait=1\ninclude more.conf\n",
		"more.conf":  "killwait=120 # long\ninclude more.conf",
	})
	Equal(t, "in a file that includes itself", included.KillWait(), 2*time.Minute)
	Equal(t, "a very short one", confWith(t, "KillWait=0").KillWait(), 5*time.Second)
	Equal(t, "with no file", Conf{}.KillWait(), 30*time.Second)
}

func TestPrologFlags(t *testing.T) {
	for _, c := range []struct {
		name, conf        string
		contains, atAlloc bool
	}{
		{"none", "ClusterName=a", false, false},
		{"Alloc", "PrologFlags=Serial,alloc", false, true},
		{"Contain implies Alloc", "PrologFlags=Contain", true, true},
		{"X11 implies Contain", `PrologFlags="X11"`, true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			conf := confWith(t, c.conf)
			Equal(t, "Contains", conf.Contains(), c.contains)
			Equal(t, "PrologAtAlloc", conf.PrologAtAlloc(), c.atAlloc)
		})
	}
}

func TestMayScheduleGPUs(t *testing.T) {
	Equal(t, "with GPUs among the types", confWith(t, "GresTypes=nic,gpu").MayScheduleGPUs(), true)
	Equal(t, "without them", confWith(t, "ClusterName=a").MayScheduleGPUs(), false)
	Equal(t, "with no file", Conf{}.MayScheduleGPUs(), true)
}

func TestAddress(t *testing.T) {
	conf := confWith(t, "NodeName=a[1-2] NodeAddr=ib[7-8] NodeHostname=h[1-2]\nNodeName=b[1-2] NodeHostname=shared\nNodeName=c\n")
	Equal(t, "by NodeAddr", conf.Address("a2"), "ib8")
	Equal(t, "by one NodeHostname for several", conf.Address("b2"), "shared")
	Equal(t, "by its own name", conf.Address("c"), "c")
}

func TestGRES(t *testing.T) {
	conf := confOf(t, map[string]string{
		"slurm.conf": "NodeName=c Gres=gpu:1,mps:100\n",
		"gres.conf": `AutoDetect=nvml
NodeName=a[1-2] Name=gpu \
  File=/dev/nvidia[2-3]
NodeName=b Name=gpu AutoDetect=off File=/dev/nvidia0
NodeName=b Name=shard Count=8
NodeName=c Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21
`,
	})
	for _, c := range []struct {
		name, node string
		want       GRES
	}{
		{"a continued line", "a2", GRES{Files: []string{"/dev/nvidia2", "/dev/nvidia3"}, AutoDetect: true}},
		{"shards, and no detection", "b", GRES{Files: []string{"/dev/nvidia0"}, Sharing: true}},
		{
			"a slice, and MPS in slurm.conf", "c",
			GRES{Files: []string{"/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21"}, AutoDetect: true, Sharing: true},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			gres := conf.GRES(c.node)
			sameList(t, "the files", gres.Files, c.want.Files)
			Equal(t, "AutoDetect", gres.AutoDetect, c.want.AutoDetect)
			Equal(t, "Sharing", gres.Sharing, c.want.Sharing)
		})
	}
}

func TestStepsAreFoundByTheirSockets(t *testing.T) {
	// A socket's path is limited to 107 bytes, so these are relative.
	t.Chdir(Tree(t, map[string]string{"spool-n1/cred_state": ""}))
	listen := func(name string) *net.UnixListener {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "spool-n1/" + name})
		Must(t, err)
		listener.SetUnlinkOnClose(false)
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	listen("n1_7.4294967292")
	Must(t, listen("n1_8.0").Close())
	conf := confWith(t, "SlurmdSpoolDir=spool-%n")

	steps := conf.Steps("n1")
	Equal(t, "the spool is understood", steps.Known, true)
	Equal(t, "a running job is alive", steps.Alive("7"), true)
	Equal(t, "a killed step has left its socket", steps.Has("8"), true)
	Equal(t, "its job is alive", steps.Alive("8"), false)
	Equal(t, "another job has a socket", steps.Has("9"), false)

	Equal(t, "a missing spool is understood", conf.Steps("n2").Known, false)
	listen("another-naming")
	Equal(t, "a spool with a strange socket is understood", conf.Steps("n1").Known, false)
}
