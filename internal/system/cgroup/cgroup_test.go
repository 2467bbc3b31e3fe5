package cgroup

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	v1Mounts = "1 0 0:1 / /cg/memory rw - cgroup cgroup rw,memory\n" +
		"2 0 0:2 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n" +
		"3 0 0:3 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
	v1Groups = "4:memory:/job_42/step_0\n3:cpu,cpuacct:/job_42\n2:cpuset:/other\n"
	v2Mount  = "4 0 0:4 / /cg/unified rw - cgroup2 cgroup2 rw\n"
)

func TestSelfFindsEachControllersGroup(t *testing.T) {
	v1Memory := Group{Mount: "/cg/memory", Path: "/job_42/step_0"}
	v1CPU := Group{Mount: "/cg/cpu,cpuacct", Path: "/job_42"}
	v2 := Group{Mount: "/cg/unified", Path: "/job_42", Unified: true}
	inContainer := Group{Mount: "/my cgroup", Path: "/b", Unified: true}
	for _, c := range []struct {
		name, mounts, groups string
		memory, cpu          Group
		version              string
	}{
		{"v1", v1Mounts, v1Groups, v1Memory, v1CPU, "v1"},
		{"hybrid", v1Mounts + v2Mount, v1Groups + "0::/system.slice\n", v1Memory, v1CPU, "v1"},
		{"hybrid with only memory on v1", v1Mounts + v2Mount, "4:memory:/job_42/step_0\n0::/job_42\n", v1Memory, v2, "v1"},
		{"v2", "9 0 8:1 / / rw - ext4 /dev/sda rw\n" + v2Mount, "0::/job_42\n", v2, v2, "v2"},
		{"the later of two mounts", "5 0 0:4 / /old rw - cgroup2 none rw\n" + v2Mount, "0::/job_42\n", v2, v2, "v2"},
		{"a subtree as the mount", `3 0 0:3 /pod/a /my\040cgroup rw - cgroup2 none rw`, "0::/pod/a/b\n", inContainer, inContainer, "v2"},
		{"a group outside the mount", "3 0 0:3 /pod/a /cg rw - cgroup2 none rw", "0::/pod/b\n", Group{}, Group{}, ""},
		{"nothing mounted", "", "0::/\n", Group{}, Group{}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := Tree(t, map[string]string{"proc/self/mountinfo": c.mounts, "proc/self/cgroup": c.groups})
			groups, err := Self(root)
			Must(t, err)
			Equal(t, "the version", groups.Version(), c.version)
			groups.Memory.Mount = strings.TrimPrefix(groups.Memory.Mount, root)
			groups.CPU.Mount = strings.TrimPrefix(groups.CPU.Mount, root)
			Equal(t, "the memory group", groups.Memory, c.memory)
			Equal(t, "the CPU group", groups.CPU, c.cpu)
		})
	}
}

func TestSelfSaysWhatItCannotRead(t *testing.T) {
	for _, c := range []struct {
		name  string
		files map[string]string
		want  string
	}{
		{"no list of groups", nil, "the process's cgroups"},
		{"a malformed list", map[string]string{"proc/self/cgroup": "nonsense\n"}, "the process's cgroups"},
		{"no list of mounts", map[string]string{"proc/self/cgroup": "0::/\n"}, "cgroup mounts"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Self(Tree(t, c.files))
			Fails(t, err, c.want)
		})
	}
}

func TestMountPointsSurviveEscapingAndNoise(t *testing.T) {
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	random := rand.New(rand.NewPCG(1, 1))
	randomText := func(letters string) string {
		text := make([]byte, random.IntN(12))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range Rounds(2000) {
		point := "/" + randomText("ab0- \t\n\\")
		damaged := randomText("1/") + " - cgroup" + randomText("2 rw,") + "\n"
		mounts := parseMounts(damaged + "3 0 0:3 / " + escape.Replace(point) + " rw - cgroup2 none rw\n")
		if len(mounts) != 1 || mounts[0].point != point {
			t.Fatalf("the mount at %q, after the line %q, is read as %+v", point, damaged, mounts)
		}
	}
}

func TestSlurmPlace(t *testing.T) {
	const scope = "/system.slice/slurmstepd.scope"
	for path, want := range map[string]SlurmPlace{
		"/slurm/uid_7/job_42/step_0/task_0":              {"42", "/slurm/uid_7/job_42", "0"},
		scope + "/job_42/step_batch/user":                {"42", scope + "/job_42", "batch"},
		scope + "/job_42/step_3+1/user/task_0":           {"42", scope + "/job_42", "3"},
		scope + "/job_42":                                {"42", scope + "/job_42", ""},
		scope + "/sEKNKTV3WPV500/step_batch/user/task_0": {"", scope + "/sEKNKTV3WPV500", "batch"},
		"/job_runner/step_7":                             {},
		"/something.slice/system.service":                {},
	} {
		Equal(t, path, Group{Mount: "/cg", Path: path}.SlurmPlace(), want)
	}
}

// The paths are as the kernel gives them in enroot's cgroup namespace, whose root is the first task's group.
func TestLimitsAreSeenFromInsideACgroupNamespace(t *testing.T) {
	for _, c := range []struct{ name, mountRoot, group, want string }{
		{"the first task", "/../..", "/", "/user/task_0"},
		{"another task", "/../..", "/../task_1", "/user/task_1"},
		{"a mount as high as the group climbs", "/../..", "/../../user/task_1", "/user/task_1"},
	} {
		root := Tree(t, map[string]string{
			"proc/self/mountinfo":           "4 0 0:4 " + c.mountRoot + " /cg ro - cgroup2 cgroup2 rw\n",
			"proc/self/cgroup":              "0::" + c.group + "\n",
			"cg/memory.max":                 "max\n",
			"cg/user/memory.max":            "1000\n",
			"cg/slurm/task_0/cgroup.procs":  "1\n",
			"cg/user/task_9/cgroup.procs":   fmt.Sprint("1", os.Getpid(), "\n"),
			"cg" + c.want + "/cgroup.procs": fmt.Sprint("1\n", os.Getpid(), "\n"),
		})
		groups, err := Self(root)
		Must(t, err)
		Equal(t, c.name, groups.Memory.Path, c.want)
		limits := groups.Memory.MemoryLimits()
		Equal(t, "limits of "+c.name, len(limits), 1)
		Equal(t, "the limit of "+c.name, limits[0].Bytes, 1000)
	}
}

// taskIn returns the group /job/step/task of a hierarchy with these files.
func taskIn(t *testing.T, unified bool, files map[string]string) Group {
	return Group{Mount: Tree(t, files), Path: "/job/step/task", Unified: unified}
}

func TestCPUQuota(t *testing.T) {
	for _, c := range []struct {
		name    string
		unified bool
		files   map[string]string
		cpus    float64
	}{
		{"v1, on an ancestor", false, map[string]string{
			"job/cpu.cfs_quota_us": "250000\n", "job/cpu.cfs_period_us": "100000\n",
			"job/step/cpu.cfs_quota_us": "-1\n", "job/step/cpu.cfs_period_us": "100000\n",
		}, 2.5},
		{"v1, without a period", false, map[string]string{"job/cpu.cfs_quota_us": "250000\n"}, 0},
		{"v2, tighter outside", true, map[string]string{"job/cpu.max": "50000 100000\n", "job/step/cpu.max": "200000 100000\n"}, 0.5},
		{"v2, tighter inside", true, map[string]string{"job/cpu.max": "300000 100000\n", "job/step/cpu.max": "200000 100000\n"}, 2},
		{"v2, without a limit", true, map[string]string{"job/cpu.max": "max 100000\n"}, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			cpus, limited := taskIn(t, c.unified, c.files).CPUQuota()
			Equal(t, "the CPUs", cpus, c.cpus)
			Equal(t, "limited", limited, c.cpus > 0)
		})
	}
}
