package main

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// convert runs with the usual limit on descriptors.
func (b *bench) convert(inputs ...string) (cost, timeline.Index) {
	out := filepath.Join(b.scratch, "timeline")
	defer os.RemoveAll(out)
	took, _ := b.loud(append([]string{"prlimit", "--nofile=1024", b.gpuwrap, "timeline", "-o", out}, inputs...)...)
	var index timeline.Index
	check(safefile.ReadJSON(filepath.Join(out, timeline.IndexFile), timeline.IndexFormat, &index))
	return took, index
}

func (b *bench) counted(index timeline.Index, want int64) {
	figure := units.Count(index.EventsRead) + ", " + units.Count(index.EventsWritten)
	b.goal("events read, and written", figure, units.Count(want), index.EventsRead == want && index.EventsWritten == want)
}

// exportToJSON has nsys write the first of its JSON formats that this release has.
func (b *bench) exportToJSON(nsys, report string) cost {
	help, _ := b.command(nsys, "export", "--help").Output()
	format := "jsonlines"
	if regexp.MustCompile(`\bjson\b`).Match(help) {
		format = "json"
	}
	took, _ := b.loud(nsys, "export", "--type="+format, "--output", report+".json", report)
	check(os.Remove(report + ".json"))
	return took
}

func (b *bench) timeline() {
	// nsys exports only its own reports, and with no GPU those hold NVTX ranges.
	root := filepath.Join(b.scratch, "root")
	check(testbed.Install(root))
	nsys := testbed.Nsys("2025.6")
	report := filepath.Join(b.scratch, "ranges.nsys-rep")
	export := filepath.Join(b.scratch, "ranges.sqlite")
	probe := root + "/usr/bin/probe"
	b.loud(nsys, "profile", "--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--output", report, probe, "ranges", "3000000")
	toSQLite, _ := b.loud(nsys, "export", "--type=sqlite", "--output", export, report)
	theirs := b.exportToJSON(nsys, report)
	ours := middle(func() cost {
		took, _ := b.convert(uncached(export))
		return took
	})
	b.show("nsys export to JSON, 3 million NVTX ranges", theirs.String())
	b.show("gpuwrap timeline, from their SQLite export", ours.String())
	b.ratio("gpuwrap against nsys", theirs, ours, 10)
	b.show("nsys export to SQLite, which an .nsys-rep needs first", toSQLite.String())

	var index timeline.Index
	ours = middle(func() (took cost) {
		took, index = b.convert(uncached(b.repeatedExport(3e6)))
		return took
	})
	rate := float64(index.EventsWritten) / ours.wall.Seconds()
	b.show("3 million CUDA events, with arrows", ours.String())
	b.goal("events a second", units.Count(int64(rate)), "at least 1,000,000", rate >= 1e6)

	small := writeHealthyExport(filepath.Join(b.scratch, "healthy.sqlite"))
	_, one := b.convert(small)
	ours, index = b.convert(slices.Repeat([]string{small}, 1000)...)
	b.within("1,000 files in "+units.Duration(ours.wall), ours, 256*units.MiB)
	b.counted(index, 1000*one.EventsRead)
}

// rayTask is the two lines that Ray 2.54 writes for a task, which hold nine events.
const rayTask = `{"event_data":{"attempt_number":0,"job_id":"AQAAAA==",` +
	`"state_updates":{"node_id":"Zxm+RXD7gq1xuQS/NLghF6P4iIVwDcxHTNRWWg==","state_ts_ns":{"1":"%[3]d","11":"%[8]d",` +
	`"2":"%[4]d","5":"%[5]d"},"worker_id":"%[2]s"},"task_id":"%[1]s","task_info":{"func_or_class_name":"tiny",` +
	`"label_selector":{},"labels":{},"language":"PYTHON","parent_task_id":"//////////////////////////8BAAAA",` +
	`"required_resources":{"CPU":1},"runtime_env_info":{"runtime_env_config":{"eager_install":true,"log_files":[],` +
	`"setup_timeout_seconds":600},"serialized_runtime_env":"{}","uris":{"py_modules_uris":[],"working_dir_uri":""}},` +
	`"task_id":"%[1]s","type":"NORMAL_TASK"}},"event_id":"%[9]x","source_type":"EXPORT_TASK","timestamp":1800000000}` + "\n" +
	`{"event_data":{"attempt_number":0,"job_id":"AQAAAA==","profile_events":{"component_id":"%[2]s",` +
	`"component_type":"worker","events":[{"end_time":"%[6]d","event_name":"task:deserialize_arguments","extra_data":"{}",` +
	`"start_time":"%[5]d"},{"end_time":"%[7]d","event_name":"task:execute","extra_data":"{}","start_time":"%[6]d"},` +
	`{"end_time":"%[8]d","event_name":"task:store_outputs","extra_data":"{}","start_time":"%[7]d"},{"end_time":"%[8]d",` +
	`"event_name":"task::tiny","extra_data":"{\"name\": \"__main__.tiny\", \"task_id\": \"%[9]x\"}","start_time":"%[5]d"}],` +
	`"node_ip_address":"10.0.0.%[10]d"},"state_updates":{"state_ts_ns":{"8":"%[5]d"},"task_log_info":{"stderr_end":33,` +
	`"stderr_file":"","stderr_start":0,"stdout_end":33,"stdout_file":"","stdout_start":0},"worker_pid":594},` +
	`"task_id":"%[1]s"},"event_id":"%[9]x","source_type":"EXPORT_TASK","timestamp":1800000000}` + "\n"

// writeRayFile writes as much as Ray does before it rotates a file.
func writeRayFile(path string, node, worker, rotation int) (bytes, events int64) {
	const fileSize = 100e6
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	file := must(os.Create(path))
	buffered := bufio.NewWriter(file)
	zipped := must(gzip.NewWriterLevel(buffered, gzip.BestSpeed))
	random := rand.New(rand.NewPCG(uint64(node), uint64(worker<<8|rotation)))
	workerID := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%28d", node<<8|worker))
	task := make([]byte, 24)
	at := 1800000000e9 + int64(rotation)*100e9
	later := func() int64 {
		at += 1 + random.Int64N(400e3)
		return at
	}
	for bytes < fileSize {
		binary.LittleEndian.PutUint64(task, random.Uint64())
		taskID := base64.StdEncoding.EncodeToString(task)
		written := must(fmt.Fprintf(zipped, rayTask, taskID, workerID, later(), later(), later(), later(), later(), later(), task, node))
		bytes += int64(written)
		events += 9
	}
	check(cmp.Or(zipped.Close(), buffered.Flush(), file.Close()))
	return bytes, events
}

func (b *bench) rayEvents() {
	const nodes = 7
	const files = 23 // on each node
	dir := filepath.Join(b.scratch, "ray")
	defer os.RemoveAll(dir)
	var bytes, events atomic.Int64
	var writers errgroup.Group
	writers.SetLimit(runtime.NumCPU())
	for i := range nodes * files {
		writers.Go(func() error {
			node := i / files
			worker := i % files / 3
			rotation := i % files % 3
			path := fmt.Sprintf("%s/node%d/event_EXPORT_TASK_%d.log.%d.gz", dir, node, worker, rotation)
			size, count := writeRayFile(path, node, worker, rotation)
			bytes.Add(size)
			events.Add(count)
			return nil
		})
	}
	check(writers.Wait())
	took, index := b.convert(dir)
	b.show(fmt.Sprintf("%.1f GB of Ray events on %d nodes, into %d parts", float64(bytes.Load())/1e9, nodes, len(index.Parts)), took.String())
	b.within("its memory", took, 256*units.MiB)
	b.counted(index, events.Load())
}

func (b *bench) rayJob() {
	command := exec.Command("go", "test", "-count=1", "-timeout=30m", "-v", "-run=TestEveryRayTaskReachesTheTimeline", "./test/cluster")
	command.Dir = expect.InCheckout(".")
	command.Env = append(os.Environ(), "GPUWRAP_TEST_RAY_TASKS=120000")
	output, err := command.CombinedOutput()
	arrived := regexp.MustCompile(`\d+ of 120000 tasks`).Find(output)
	if err != nil || arrived == nil {
		fmt.Printf("%.3000s\n", output)
	}
	b.goal("a real Ray job on two nodes, in the timeline", string(arrived), "all", err == nil && arrived != nil)
}
