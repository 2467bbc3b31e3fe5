package measure

import "github.com/gpuwrap/gpuwrap/internal/analysis/spill"

// replay takes the sorted records through each worker's sweep.
type replay struct {
	hosts   map[int]*host
	sweeps  map[workerKey]*sweep
	devices map[int]*device
	// looks is by pid, and has only the processes with stacks. python is nil unless the trace itself has those.
	looks  map[int]*looks
	python *pythonStacks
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

func newReplay() *replay {
	return &replay{hosts: map[int]*host{}, sweeps: map[workerKey]*sweep{}, devices: map[int]*device{}}
}

// visit takes a record that collector.addRecord wrote.
func (r *replay) visit(start int64, _ int, record []byte) error {
	tag := record[0]
	fields := spill.Fields(record[1:])
	e := sweepEvent{class: class(tag % isKernel), start: start, end: start + fields.Next()}
	if e.class == pythonCall {
		r.python.add(e.start, e.end, fields)
		return nil
	}
	if pid := int(fields.Next()); r.host == nil || pid != r.pid {
		r.switchHost(pid, start)
	}
	e.correlation = fields.Next()
	if e.class >= gpuClasses {
		e.name = fields
		r.host.add(&e)
		return nil
	}
	if key := (workerKey{r.pid, int(fields.Next())}); r.sweep == nil || key != r.key {
		r.switchWorker(key, start)
	}
	e.isKernel = tag&isKernel != 0
	e.fromHost = tag&fromHost != 0
	e.toHost = tag&toHost != 0
	if e.isKernel {
		e.nameHash = fields.Next()
	} else {
		e.bytes = fields.Next()
	}
	r.sweep.addWork(&e)
	r.device.add(start, e.end)
	return nil
}

func (r *replay) switchHost(pid int, start int64) {
	if r.hosts[pid] == nil {
		r.hosts[pid] = newHost(start)
		r.hosts[pid].looks = r.looks[pid]
	}
	r.pid = pid
	r.host = r.hosts[pid]
}

func (r *replay) switchWorker(key workerKey, start int64) {
	if r.sweeps[key] == nil {
		r.sweeps[key] = newSweep(r.host, start)
	}
	if r.devices[key.device] == nil {
		r.devices[key.device] = &device{first: start, reached: start}
	}
	r.key = key
	r.sweep = r.sweeps[key]
	r.device = r.devices[key.device]
}
