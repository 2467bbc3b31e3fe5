package measure

import "time"

// NarrowKernel is a kernel whose grid leaves most of the GPU empty.
type NarrowKernel struct {
	Name    string `json:"name"`
	Blocks  int64  `json:"blocks"`
	Count   int64  `json:"count"`
	TotalNS int64  `json:"total_ns"`
	// SMs is how many multiprocessors its GPU has; 0 where unknown.
	SMs int `json:"sms,omitempty"`
}

// narrowKernels follows one worker's kernels with small grids. They cost nothing while other kernels run beside them.
type narrowKernels struct {
	sms int
	// aloneUntil is the end of the narrow kernel that runs alone, and busyUntil that of all kernels but collectives.
	aloneUntil, busyUntil int64
	hasBegun              bool
	byName                map[nameID]*NarrowKernel
}

func (n *narrowKernels) isNarrow(e *sweepEvent) bool {
	// A short kernel's time is mostly latency, whatever its grid.
	const longEnough = int64(50 * time.Microsecond)
	const fewestSMs = 32
	sms := int64(n.sms)
	if sms <= 0 {
		sms = fewestSMs
	}
	return e.blocks > 0 && e.blocks <= sms/4 && e.end-e.start >= longEnough && e.traits&onlyWaits == 0
}

func (n *narrowKernels) add(e *sweepEvent, work *Work) {
	if e.class == collective {
		return
	}
	isAlone := !n.hasBegun || e.start >= n.busyUntil
	if n.hasBegun && e.start < n.aloneUntil {
		work.NarrowNS = max(work.NarrowNS-(min(n.aloneUntil, e.end)-e.start), 0)
	}
	if isAlone {
		n.aloneUntil = e.start
		n.busyUntil = e.end
	}
	n.hasBegun = true
	n.busyUntil = max(n.busyUntil, e.end)
	if !isAlone || !n.isNarrow(e) {
		return
	}
	n.aloneUntil = e.end
	work.NarrowNS += e.end - e.start
	if n.byName == nil {
		n.byName = map[nameID]*NarrowKernel{}
	}
	if n.byName[e.name] == nil {
		n.byName[e.name] = &NarrowKernel{SMs: n.sms}
	}
	kernel := n.byName[e.name]
	kernel.Blocks = max(kernel.Blocks, e.blocks)
	kernel.Count++
	kernel.TotalNS += e.end - e.start
}

func (n *narrowKernels) costliest(names *nameTable) (costliest *NarrowKernel) {
	for id, kernel := range n.byName {
		kernel.Name = names.texts[id]
		if costliest == nil || kernel.TotalNS > costliest.TotalNS || kernel.TotalNS == costliest.TotalNS && kernel.Name < costliest.Name {
			costliest = kernel
		}
	}
	return costliest
}
