package cgroup

import (
	"maps"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestMemoryLimitsComeInnermostFirst(t *testing.T) {
	for _, c := range []struct {
		name    string
		unified bool
		files   map[string]string
	}{
		{"v1", false, map[string]string{
			"job/memory.limit_in_bytes":           "9000\n",
			"job/step/memory.limit_in_bytes":      "4000\n",
			"job/step/task/memory.limit_in_bytes": "9223372036854771712\n",
		}},
		{"v2, where memory.high counts too", true, map[string]string{
			"job/memory.max":           "9000\n",
			"job/memory.high":          "max\n",
			"job/step/memory.max":      "5000\n",
			"job/step/memory.high":     "4000\n",
			"job/step/task/memory.max": "max\n",
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			limits := taskIn(t, c.unified, c.files).MemoryLimits()
			if len(limits) != 2 {
				t.Fatalf("the limits are %+v, want the step's and the job's", limits)
			}
			Equal(t, "the first group", limits[0].Group.Path, "/job/step")
			Equal(t, "its limit", limits[0].Bytes, 4000)
			Equal(t, "the second group", limits[1].Group.Path, "/job")
			Equal(t, "its limit", limits[1].Bytes, 9000)
		})
	}
}

// v1Use and v2Use are the files of a group that uses this much, 2500 bytes of it as file cache, and has had two OOM kills.
func v1Use(group, bytes string) map[string]string {
	return map[string]string{
		group + "/memory.usage_in_bytes":     bytes,
		group + "/memory.max_usage_in_bytes": bytes,
		group + "/memory.limit_in_bytes":     "9223372036854771712\n",
		group + "/memory.failcnt":            "0\n",
		group + "/memory.stat":               "rss 1\nshmem 1\ntotal_rss 700\ntotal_shmem 300\nactive_file 1\ntotal_active_file 500\ntotal_inactive_file 2000\n",
		group + "/memory.oom_control":        "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
	}
}

func v2Use(group, bytes string) map[string]string {
	return map[string]string{
		group + "/memory.current":     bytes,
		group + "/memory.stat":        "anon 700\nanon_thp 1\nshmem 300\nactive_file 500\ninactive_file 2000\n",
		group + "/memory.events":      "oom 3\noom_kill 2\n",
		group + "/cgroup.controllers": "memory\n",
	}
}

func TestTheNearestAccountedGroupIsRead(t *testing.T) {
	for _, c := range []struct {
		name    string
		unified bool
		files   map[string]string
		path    string
		held    int64
	}{
		{"v1", false, v1Use("job/step/task", "3500\n"), "/job/step/task", 1000},
		{"v2, whose leaf has no controller", true, v2Use("job/step", "3500\n"), "/job/step", 1000},
		{"a cache that has grown between two reads", true, v2Use("job", "2000\n"), "/job", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			group, kills := taskIn(t, c.unified, c.files).NearestCounting()
			use, err := group.MemoryUse()
			Must(t, err)
			Equal(t, "the group", group.Path, c.path)
			Equal(t, "the memory held", use.Held, c.held)
			Equal(t, "the OOM kills", kills, 2)
			held, _ := group.Holdings()
			Equal(t, "the holdings", held, Holdings{Anonymous: 700, Shared: 300})
		})
	}
}

func TestUnreadableUseIsUnknown(t *testing.T) {
	for name, group := range map[string]Group{"v1": taskIn(t, false, nil), "v2": taskIn(t, true, nil), "no hierarchy": {}} {
		t.Run(name, func(t *testing.T) {
			counting, _ := group.NearestCounting()
			Equal(t, "the group that counts", counting, Group{})
			_, found := group.Holdings()
			Equal(t, "its holdings are known", found, false)
			_, known := Headroom([]MemoryLimit{{Group: group, Bytes: 1000}})
			Equal(t, "the headroom is known", known, false)
		})
	}
}

func TestHeadroomIsTheLeastUnderAnyLimit(t *testing.T) {
	// Another step uses most of the job's limit. The task's own group cannot be read.
	files := map[string]string{"job/memory.max": "9000", "job/step/memory.max": "4000", "job/step/task/memory.max": "100"}
	maps.Copy(files, v2Use("job", "11000"))
	maps.Copy(files, v2Use("job/step", "3500"))
	room, known := Headroom(taskIn(t, true, files).MemoryLimits())
	Equal(t, "known", known, true)
	Equal(t, "the headroom", room, 500)
}
