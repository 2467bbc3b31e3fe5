package measure

import "github.com/gpuwrap/gpuwrap/internal/analysis/trace"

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
	event           sweepEvent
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

// visit takes a record from the sorter.
func (r *replay) visit(key int64, _ int, record []byte) error {
	e := &r.event
	fields := e.decode(key, record)
	if e.class == pythonCall {
		r.python.add(e.start, e.end, fields)
	} else {
		r.add(e)
	}
	return nil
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
