package measure

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// replay takes the sorted records through each worker's sweep.
type replay struct {
	shared  *shared
	gpus    map[int]trace.GPU
	hosts   map[int]*host
	sweeps  map[workerKey]*sweep
	devices map[int]*device
	// looks is by pid, and has only the processes with stacks. python is nil unless the trace itself has those.
	looks  map[int]*looks
	python *pythonStacks
	// onGap is for each sweep.
	onGap func(category Category, start, end int64)
	// events counts the records, and kernels those of kernels.
	events, kernels int64
	// The rest belong to the last record. The next one usually shares them, which saves looking them up.
	pid    int
	host   *host
	key    workerKey
	sweep  *sweep
	device *device
}

// device measures the union of all processes' work on one GPU, which runs from first to reached.
type device struct{ first, reached, busy int64 }

func (d *device) add(start, end int64) {
	if end > d.reached {
		d.busy += end - max(start, d.reached)
		d.reached = end
	}
}

func newReplay(names *nameTable, info trace.Info) *replay {
	return &replay{shared: newShared(names), gpus: info.GPUs, hosts: map[int]*host{}, sweeps: map[workerKey]*sweep{}, devices: map[int]*device{}}
}

// run takes all the sorted records. Another goroutine merges and decodes them meanwhile, which is a third of the work.
func (r *replay) run(sorter *spill.Sorter) error {
	var err error
	const batchSize, batches = 1024, 4
	full := make(chan []sweepEvent, batches)
	empty := make(chan []sweepEvent, batches)
	for range batches {
		empty <- make([]sweepEvent, 0, batchSize)
	}
	go func() {
		defer close(full)
		batch := <-empty
		err = sorter.Merge(func(key int64, _ int, record []byte) error {
			e := &batch[:len(batch)+1][len(batch)]
			fields := e.decode(key, record)
			if e.class == pythonCall {
				r.python.add(e.start, e.end, fields)
				return nil
			}
			batch = batch[:len(batch)+1]
			if len(batch) == batchSize {
				full <- batch
				batch = <-empty
			}
			return nil
		})
		full <- batch
	}()
	for batch := range full {
		for i := range batch {
			r.add(&batch[i])
		}
		empty <- batch[:0]
	}
	return err
}

func (r *replay) add(e *sweepEvent) {
	r.events++
	if r.host == nil || e.pid != r.pid {
		r.switchHost(e.pid, e.start)
	}
	if e.class >= gpuClasses {
		r.host.add(e)
		return
	}
	if key := (workerKey{r.pid, e.device}); r.sweep == nil || key != r.key {
		r.switchWorker(key, e.start)
	}
	if e.isKernel {
		r.kernels++
	}
	r.sweep.addWork(e, r.host.addWork(e))
	r.device.add(e.start, e.end)
}

// eventsPerKernel counts one more for the gap before each.
func (r *replay) eventsPerKernel() float64 { return 1 + float64(r.events)/float64(max(r.kernels, 1)) }

func (r *replay) switchHost(pid int, start int64) {
	if r.hosts[pid] == nil {
		r.hosts[pid] = newHost(start, r.shared)
		r.hosts[pid].looks = r.looks[pid]
	}
	r.pid = pid
	r.host = r.hosts[pid]
}

func (r *replay) switchWorker(key workerKey, start int64) {
	if r.sweeps[key] == nil {
		r.sweeps[key] = newSweep(r.host, start)
		r.sweeps[key].narrow.sms = r.gpus[key.device].SMs
		r.sweeps[key].onGap = r.onGap
	}
	if r.devices[key.device] == nil {
		r.devices[key.device] = &device{first: start, reached: start}
	}
	r.key = key
	r.sweep = r.sweeps[key]
	r.device = r.devices[key.device]
}
