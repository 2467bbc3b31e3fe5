package nodesampler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const (
	// startTime is how long a helper is left to give its first sample, though jobs come and go.
	// Without persistence mode, the driver takes seconds to start a GPU.
	startTime = 15 * time.Second
	// silentAfter is how long a GPU may give no sample before its jobs' lines say so.
	silentAfter = 10 * time.Second
	// retryAfter is how long a helper that fails some GPU is kept, or one that has ended is done without.
	retryAfter = time.Minute
	// quickRetries is how often a helper that ends is started again at once.
	quickRetries = 3
	// maxHelpers bounds the helpers that are stuck in the driver, where SIGKILL does not end them.
	maxHelpers = 3
)

// helperRunner runs "gpuwrap-gpu watch-node". It returns when the helper has really ended, however long after ctx that is.
type helperRunner func(ctx context.Context, uuids []string, visit func(gpu.Sample)) error

// gpuWatch keeps one helper sampling the GPUs that jobs hold.
type gpuWatch struct {
	runHelper helperRunner
	samples   chan helperSample
	current   *helper
	// outgoing samples on until current has answered, so that one job's start or end costs the others nothing.
	outgoing *helper
	// alive counts the helpers that have not ended, and failures those that did so unasked, in a row.
	alive    atomic.Int32
	failures int
}

// helper is one run of the program.
type helper struct {
	uuids     []string
	startedAt time.Time
	kill      context.CancelFunc
	// ended gets the reason, and ending keeps it.
	ended  chan error
	ending error
	gpus   map[string]*watchedGPU
}

// watchedGPU is what a helper has said of one GPU so far.
type watchedGPU struct {
	heardAt time.Time
	// The helper gives each of these reasons only once.
	unknown map[job.Metric]string
	refusal string
	lost    bool
}

type helperSample struct {
	gpu.Sample
	from *helper
}

func (s helperSample) isHelpersFirst() bool { return len(s.from.gpus) == 0 }

func newGPUWatch(runHelper helperRunner) *gpuWatch {
	return &gpuWatch{runHelper: runHelper, samples: make(chan helperSample, 64)}
}

// keepWatching starts another helper if that is due. It returns a reading for each GPU that gives none itself, to say why.
func (w *gpuWatch) keepWatching(uuids []string, now time.Time) []tally.Reading {
	uuids = slices.Compact(slices.Sorted(slices.Values(uuids)))
	if len(uuids) == 0 {
		w.stop()
		return nil
	}
	var silences []tally.Reading
	if w.current != nil {
		w.noteEnding()
		silences = w.current.silences(uuids, now)
	}
	if w.current == nil || w.isRestartDue(uuids, len(silences) > 0, now) {
		w.retireCurrent(uuids)
		if w.alive.Load() < maxHelpers {
			w.current = w.start(uuids, now)
		}
	}
	return silences
}

func (w *gpuWatch) retireCurrent(uuids []string) {
	h := w.current
	if h == nil || len(h.gpus) == 0 || h.ending != nil || slices.Equal(uuids, h.uuids) {
		h.stop()
		return
	}
	if h != w.outgoing {
		w.outgoing.stop()
		w.outgoing = h
	}
}

func (w *gpuWatch) noteEnding() {
	select {
	case w.current.ending = <-w.current.ended:
		w.failures++
	default:
	}
}

func (w *gpuWatch) isRestartDue(uuids []string, anySilent bool, now time.Time) bool {
	h := w.current
	age := now.Sub(h.startedAt)
	switch {
	case h.ending != nil && w.failures <= quickRetries:
		return true
	case !slices.Equal(uuids, h.uuids):
		return len(h.gpus) > 0 || h.ending != nil || age > startTime
	case age > retryAfter && !anySilent:
		w.failures = 0
	}
	return anySilent && age > retryAfter
}

func (w *gpuWatch) start(uuids []string, now time.Time) *helper {
	ctx, kill := context.WithCancel(context.Background())
	h := &helper{uuids: uuids, startedAt: now, kill: kill, ended: make(chan error, 1), gpus: map[string]*watchedGPU{}}
	w.alive.Add(1)
	go func() {
		err := w.runHelper(ctx, uuids, func(sample gpu.Sample) {
			select {
			case w.samples <- helperSample{sample, h}:
			case <-ctx.Done():
			}
		})
		w.alive.Add(-1)
		h.ended <- cmp.Or(err, errors.New("it ended"))
	}()
	return h
}

func (w *gpuWatch) stop() {
	w.current.stop()
	w.outgoing.stop()
	w.current = nil
	w.outgoing = nil
}

func (h *helper) stop() {
	if h != nil {
		h.kill()
	}
}

func (h *helper) silences(uuids []string, now time.Time) (readings []tally.Reading) {
	for _, uuid := range uuids {
		watched := cmp.Or(h.gpus[uuid], &watchedGPU{heardAt: h.startedAt})
		silence := gpu.Sample{UUID: uuid, Error: watched.refusal, Lost: watched.lost}
		switch {
		case silence.Error != "":
		case h.ending != nil:
			silence.Error = install.GPUHelper + ": " + h.ending.Error()
		case now.Sub(watched.heardAt) > silentAfter && (len(h.gpus) == 0 || slices.Contains(h.uuids, uuid)):
			silence.Error = "NVML gave no answer"
		default:
			continue
		}
		readings = append(readings, tally.Reading{Sample: silence, At: now})
	}
	return readings
}

// read completes a sample from what its helper has said before.
func (w *gpuWatch) read(sample helperSample, now time.Time) tally.Reading {
	if sample.from == w.current && w.outgoing != w.current && len(sample.Values) > 0 {
		w.outgoing.stop()
		w.outgoing = nil
	}
	gpus := sample.from.gpus
	if gpus[sample.UUID] == nil {
		gpus[sample.UUID] = &watchedGPU{unknown: map[job.Metric]string{}}
	}
	watched := gpus[sample.UUID]
	watched.heardAt = now
	if sample.Error != "" {
		watched.refusal = sample.Error
		watched.lost = sample.Lost
	}
	maps.Copy(watched.unknown, sample.Unknown)

	reading := tally.Reading{Sample: sample.Sample, At: now}
	if _, known := reading.Load(); !known && len(sample.Xids) == 0 {
		reading.WhyNoLoad = watched.whyNoLoad()
	}
	return reading
}

// whyNoLoad is "" for a slice's first sample, which only starts the measuring of its activity.
func (g *watchedGPU) whyNoLoad() string {
	if g.unknown[job.Utilization] == gpu.NoSliceUtilization {
		return g.unknown[job.SMActivity]
	}
	return g.unknown[job.Utilization]
}

// runInstalledHelper is the real helperRunner.
func runInstalledHelper(ctx context.Context, uuids []string, visit func(gpu.Sample)) error {
	path, err := install.Find(install.GPUHelper)
	if err != nil {
		return err
	}
	// The helper ends when its stdin does.
	stdin, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	defer lifeline.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	command := subprocess.Command{
		Path: path, Args: append([]string{"watch-node"}, uuids...), Env: gpu.RootEnv(), Dir: "/",
		Stdin: stdin, Stdout: stdout, Expendable: true,
	}
	ended := make(chan error, 1)
	go func() {
		ended <- command.Run(ctx)
		_ = stdout.Close()
	}()
	// Run gives up on a helper that is stuck in the driver. Its output ends only once it has gone.
	gpu.ReadSamples(output, func(sample gpu.Sample, _ []byte) { visit(sample) })
	return <-ended
}
