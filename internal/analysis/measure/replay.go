package measure

import "github.com/gpuwrap/gpuwrap/internal/analysis/spill"

// replay takes the sorted records through each worker's sweep.
type replay struct {
	hosts   map[int]*host
	sweeps  map[[2]int]*sweep
	devices map[int]*device
	// The last record's, which the next one usually shares.
	pid    int
	host   *host
	key    [2]int
	sweep  *sweep
	device *device
}

// device measures the union of all processes' work on one GPU.
type device struct{ first, reached, busy int64 }

func newReplay() *replay {
	return &replay{hosts: map[int]*host{}, sweeps: map[[2]int]*sweep{}, devices: map[int]*device{}}
}

func (r *replay) visit(start int64, _ int, record []byte) error {
	tag, fields := record[0], spill.Fields(record[1:])
	e := happening{class: class(tag % isKernel), start: start, end: start + fields.Next()}
	if pid := int(fields.Next()); r.host == nil || pid != r.pid {
		if r.hosts[pid] == nil {
			r.hosts[pid] = &host{}
			for class := range r.hosts[pid].until {
				r.hosts[pid].until[class] = start
			}
		}
		r.pid, r.host = pid, r.hosts[pid]
	}
	e.correlation = fields.Next()
	if e.class >= gpuClasses {
		e.name = fields
		r.host.note(&e)
		return nil
	}
	if key := [2]int{r.pid, int(fields.Next())}; r.sweep == nil || key != r.key {
		r.turnTo(key, start)
	}
	e.isKernel, e.fromHost, e.toHost = tag&isKernel != 0, tag&fromHost != 0, tag&toHost != 0
	e.nameKey = fields.Next()
	e.bytes = e.nameKey
	r.sweep.work(&e)
	if d := r.device; e.end > d.reached {
		d.busy, d.reached = d.busy+e.end-max(start, d.reached), e.end
	}
	return nil
}

func (r *replay) turnTo(key [2]int, start int64) {
	if r.sweeps[key] == nil {
		r.sweeps[key] = newSweep(r.host, start)
	}
	if r.devices[key[1]] == nil {
		r.devices[key[1]] = &device{first: start, reached: start}
	}
	r.key, r.sweep, r.device = key, r.sweeps[key], r.devices[key[1]]
}
