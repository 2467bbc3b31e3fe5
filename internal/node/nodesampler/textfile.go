package nodesampler

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	textfileName  = "gpuwrap.prom"
	textfileEvery = 9 * time.Second
	// staleAfter is the age at which a figure is left out, so that Prometheus shows a gap and not a flat line.
	staleAfter = 15 * time.Second
)

// textfile is the running jobs' figures, for node_exporter's textfile collector.
type textfile struct {
	// dir is "" if the site wants none.
	dir       string
	writtenAt time.Time
	// written is the jobs that the file has.
	written []*sampledJob
}

// update writes the file if it is old, or if a job has come or gone.
func (t *textfile) update(jobs []*sampledJob, now time.Time) error {
	// A new job's figures are not kept waiting.
	hasYoung := slices.ContainsFunc(jobs, func(j *sampledJob) bool { return now.Sub(j.manifest.StartedAt) < textfileEvery })
	if t.dir == "" || slices.Equal(jobs, t.written) && !hasYoung && now.Sub(t.writtenAt) < textfileEvery {
		return nil
	}
	t.writtenAt = now
	t.written = jobs
	if err := safefile.CheckOwnDir(t.dir); err != nil {
		return err
	}
	fill := func(file *os.File) error {
		_, err := file.Write(expose(jobs, now))
		return err
	}
	return safefile.Write(filepath.Join(t.dir, textfileName), fill, safefile.Public)
}

// family is one metric, with all its series.
type family struct {
	name, kind, help string
	series           bytes.Buffer
}

// exposition is a file in Prometheus's text format, which wants the series of each metric together.
type exposition struct{ families []*family }

func (e *exposition) add(name, help, labels string, value float64) {
	at := slices.IndexFunc(e.families, func(f *family) bool { return f.name == name })
	if at < 0 {
		at = len(e.families)
		e.families = append(e.families, &family{name: name, kind: "gauge", help: help})
		if strings.HasSuffix(name, "_total") {
			e.families[at].kind = "counter"
		}
	}
	if labels != "" {
		labels = "{" + labels + "}"
	}
	fmt.Fprintf(&e.families[at].series, "gpuwrap_%s%s %s\n", name, labels, strconv.FormatFloat(value, 'f', -1, 64))
}

func expose(jobs []*sampledJob, now time.Time) []byte {
	var e exposition
	e.add("sampler_timestamp_seconds", "When the sampler last wrote this file. It rests while there are no jobs.", "", float64(now.Unix()))
	e.add("jobs", "The GPU jobs on this node.", "", float64(len(jobs)))
	for _, j := range jobs {
		m := j.manifest
		// Prometheus keeps the label "job" for the name of the scrape.
		labels := labelList("slurm_job", m.Job, "user", upkeep.UserOf(m), "account", m.Account, "partition", m.Partition)
		e.addJob(j, labels, now)
		for i, g := range m.GPUs {
			isFirst := slices.IndexFunc(m.GPUs, func(other job.GPU) bool { return other.UUID == g.UUID }) == i
			if g.UUID != "" && isFirst {
				ofGPU := labelList("uuid", g.UUID, "model", g.Name, "mig", g.Profile, "shared", strconv.FormatBool(g.Shared))
				e.addGPU(j, g, labels+","+ofGPU, now)
			}
		}
	}
	var file bytes.Buffer
	for _, f := range e.families {
		fmt.Fprintf(&file, "# HELP gpuwrap_%s %s\n# TYPE gpuwrap_%[1]s %[3]s\n%s", f.name, f.help, f.kind, &f.series)
	}
	return file.Bytes()
}

func (e *exposition) addJob(j *sampledJob, labels string, now time.Time) {
	host := &j.sums.Host
	e.add("job_start_time_seconds", "When the job's Prolog ran.", labels, float64(j.manifest.StartedAt.Unix()))
	e.add("job_gpus", "The GPUs and MIG slices that the job holds on this node.", labels, float64(len(j.manifest.GPUs)))
	if j.manifest.CPUs > 0 {
		e.add("job_cpus", "The CPUs that the job holds on this node.", labels, float64(j.manifest.CPUs))
	}
	if host.Measured > 0 {
		e.add("job_cpu_seconds_total", "The CPU time that the job has been seen to use.", labels, host.CPU.Seconds())
	}
	if now.Sub(host.MemoryAt) < staleAfter {
		e.add("job_memory_bytes", "The job's private and shared memory, without file cache.", labels, float64(j.host.held.Total()))
	}
	if host.MemoryLimit != nil {
		e.add("job_memory_limit_bytes", "The limit of the job's cgroup.", labels, float64(*host.MemoryLimit))
	}
}

func (e *exposition) addGPU(j *sampledJob, g job.GPU, labels string, now time.Time) {
	if g.MemoryBytes > 0 {
		e.add("job_gpu_memory_size_bytes", "The memory that the GPU or slice has.", labels, float64(g.MemoryBytes))
	}
	if sums := j.sums.GPUs[g.UUID]; sums != nil && sums.Load.Seconds > 0 {
		e.add("job_gpu_measured_seconds_total", "The time for which the load is known.", labels, sums.Load.Seconds)
		e.add("job_gpu_busy_seconds_total", "The measured time, weighted by the load.", labels, sums.Load.Sum/100)
		e.add("job_gpu_idle_seconds_total", "The measured time with a load below 1%.", labels, sums.IdleSeconds)
	}
	latest := j.latest[g.UUID]
	if now.Sub(latest.At) >= staleAfter {
		return
	}
	if load, known := latest.Load(); known {
		e.add("job_gpu_load_ratio", "The GPU's utilisation, or a MIG slice's SM activity.", labels, load/100)
	}
	if used, known := latest.Values[job.Memory]; known {
		e.add("job_gpu_memory_bytes", "The GPU memory in use.", labels, used)
	}
	if watts, known := latest.Values[job.Power]; known {
		e.add("job_gpu_power_watts", "What the whole card draws.", labels, watts)
	}
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labelList takes names and values in turn.
func labelList(pairs ...string) string {
	var labels []string
	for pair := range slices.Chunk(pairs, 2) {
		labels = append(labels, pair[0]+`="`+labelEscaper.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
	}
	return strings.Join(labels, ",")
}
