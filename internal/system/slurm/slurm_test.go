package slurm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestExpandList(t *testing.T) {
	for list, want := range map[string]string{
		"": "", "n1": "n1", "a[01-03,7],b": "a01 a02 a03 a7 b", "r[1-2]n[9-10]-ib": "r1n9-ib r1n10-ib r2n9-ib r2n10-ib",
		"n[098-101]": "n098 n099 n100 n101", "a b,,c": "a b c",
	} {
		names, err := ExpandList(list)
		Must(t, err)
		Equal(t, list, strings.Join(names, " "), want)
	}
	for _, list := range []string{"n[", "n]", "n[[1]]", "n[]", "n[3-1]", "n[a]", "n[1-]", "n[0-999999999]", "a[1-999]b[1-999]"} {
		_, err := ExpandList(list)
		Fails(t, err, list)
	}
}

func TestCountsSurviveCompression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var counts []int
		var items []string
		for range 1 + random.IntN(5) {
			count, times := random.IntN(300), 1+random.IntN(4)
			counts = append(counts, slices.Repeat([]int{count}, times)...)
			items = append(items, strings.TrimSuffix(fmt.Sprintf("%d(x%d)", count, times), "(x1)"))
		}
		got, err := ExpandCounts(strings.Join(items, ","))
		Must(t, err)
		Equal(t, strings.Join(items, ","), fmt.Sprint(got), fmt.Sprint(counts))
	}
	for _, list := range []string{"", "4,", "4(x", "4(x2", "4(x0)", "-1", "4(x2)x", "1(x999999999)"} {
		_, err := ExpandCounts(list)
		Fails(t, err, "72(x2),36")
	}
}

func TestParsersStayBoundedOnNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20000 {
		noise := make([]byte, random.IntN(12))
		for i := range noise {
			noise[i] = "n[],-019(x) \xff"[random.IntN(13)]
		}
		names, _ := ExpandList(string(noise))
		counts, _ := ExpandCounts(string(noise))
		if len(names) > maxNames || len(counts) > maxNames || slices.ContainsFunc(names, func(name string) bool { return strings.ContainsAny(name, "[], ") }) {
			t.Fatalf("%q gives %q and %d", noise, names, counts)
		}
	}
}

func TestReadTask(t *testing.T) {
	const job = "SLURM_JOB_ID=9 SLURM_JOB_NODELIST=n[1-3] SLURM_JOB_CPUS_PER_NODE=72(x2),36 "
	for variables, want := range map[string]string{
		"": "shell 0/1 -1 0",
		"SLURMD_NODENAME=n1 SLURM_PROCID=0 SLURM_NTASKS=8":                                                                   "batch 0/1 0 72",
		"SLURMD_NODENAME=n1 SLURM_STEP_ID=4294967290":                                                                        "interactive 0/1 0 72",
		"SLURMD_NODENAME=n3 SLURM_STEP_ID=2 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_NTASKS=8":                            "2 5/6 2 36",
		"SLURMD_NODENAME=n2 SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_NTASKS=x SLURM_JOB_CPUS_PER_NODE=? SLURM_JOB_NODELIST=n[1-": "0 5/6 -1 0",
	} {
		task, _ := envOf(job + variables).ReadTask()
		Equal(t, variables, fmt.Sprintf("%s %d/%d %d %d", task.Step, task.Task, task.Tasks, task.NodeIndex, task.NodeCPUs), want)
	}
	task, _ := envOf(job + "SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=30 SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_STEP=5").ReadTask()
	Equal(t, "array position", task.ArrayPosition, 4)
	_, inJob := envOf("SLURM_JOB_ID=../9").ReadTask()
	Equal(t, "a job with a path for an id", inJob, false)
}

func TestStepsIgnoreTheBatchNodesGPUs(t *testing.T) {
	for variables, want := range map[string]string{
		"SLURM_JOB_GPUS=0,1":                                           "{2 [0 1] [] false false}",
		"SLURM_JOB_GPUS=0,1 SLURM_STEP_ID=0":                           "{0 [] [] false false}",
		"SLURM_STEP_ID=0 SLURM_GPUS_ON_NODE=2":                         "{2 [] [] false false}",
		"SLURM_STEP_ID=0 SLURM_STEP_GPUS=3 CUDA_VISIBLE_DEVICES=MIG-a": "{1 [3] [MIG-a] false false}",
	} {
		env := envOf("SLURM_JOB_ID=9 SLURMD_NODENAME=n1 " + variables)
		task, _ := env.ReadTask()
		gpus, err := env.TaskGPUs(task)
		Must(t, err)
		Equal(t, variables, fmt.Sprint(gpus), want)
	}
}

func TestConf(t *testing.T) {
	dir := Tree(t, map[string]string{
		"slurm.conf": "# KillWait=1\ninclude more.conf\n",
		"more.conf":  "killwait=120 # long\ninclude more.conf",
		"gres.conf":  "AutoDetect=nvml\nNodeName=a[1-2] Name=gpu \\\n File=/dev/nvidia[2-3]\nNodeName=b Name=gpu AutoDetect=off File=/dev/nvidia0\nName=shard Count=8\n",
	})
	conf := envOf("SLURM_CONF=" + dir + "/slurm.conf").FindConf()
	Equal(t, "KillWait", conf.KillWait(), 2*time.Minute)
	Equal(t, "KillWait with no file", Conf{}.KillWait(), 30*time.Second)
	Equal(t, "a2's GPUs", fmt.Sprint(conf.GRES("a2")), "{[/dev/nvidia2 /dev/nvidia3] true true}")
	Equal(t, "b's GPUs", fmt.Sprint(conf.GRES("b")), "{[/dev/nvidia0] false true}")
}

func envOf(assignments string) Env { return Getenv(assignments) }
