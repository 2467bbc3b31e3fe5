package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/sqlite"
)

// export reads the SQLite export of nsys 2022 and later. Tables exist only if
// they have rows.
type export struct {
	db      *sqlite.DB
	err     error
	strings map[int64]string
	// gpus maps a process's own number for a GPU to the node's.
	gpus map[[2]int]int
}

func readExport(db *sqlite.DB, visit func(*Event)) (Info, error) {
	if !db.Has("StringIds") && !db.Has("META_DATA_EXPORT") && !db.Has("EXPORT_META_DATA") {
		return Info{}, fmt.Errorf("%w: this SQLite file is not an export of nsys", ErrNotATrace)
	}
	e := export{db: db, strings: map[int64]string{}, gpus: map[[2]int]int{}}
	e.scan("StringIds", "id value", func(row *sqlite.Row) { e.strings[row.Int(0)] = row.Text(1) })
	e.scan("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", func(row *sqlite.Row) {
		if !row.Null(2) {
			e.gpus[[2]int{int(row.Int(0)), int(row.Int(1))}] = int(row.Int(2))
		}
	})
	e.readGPUWork(visit)
	e.readHostWork(visit)
	info := e.readInfo()
	return info, e.err
}

// scan does nothing after the first error.
func (e *export) scan(table, columns string, visit func(*sqlite.Row)) {
	if e.err == nil {
		e.err = e.db.Scan(table, strings.Fields(columns), visit)
	}
}

// pidOf unpacks a globalPid or globalTid.
func pidOf(global int64) int { return int(global >> 24 & 0xffffff) }

func (e *export) readGPUWork(visit func(*Event)) {
	var event Event
	read := func(kind Kind, table, ownColumns string, complete func(*sqlite.Row)) {
		e.scan("CUPTI_ACTIVITY_KIND_"+table, "start end globalPid deviceId "+ownColumns, func(row *sqlite.Row) {
			event = Event{Kind: kind, Start: row.Int(0), End: row.Int(1), PID: pidOf(row.Int(2)), Device: int(row.Int(3))}
			if gpu, known := e.gpus[[2]int{event.PID, event.Device}]; known {
				event.Device = gpu
			}
			complete(row)
			visit(&event)
		})
	}
	read(Kernel, "KERNEL", "demangledName shortName", func(row *sqlite.Row) {
		if event.Name = e.strings[row.Int(4)]; event.Name == "" {
			event.Name = e.strings[row.Int(5)]
		}
	})
	read(Graph, "GRAPH_TRACE", "graphId", func(row *sqlite.Row) { event.Name = "CUDA graph " + strconv.FormatInt(row.Int(4), 10) })
	read(Copy, "MEMCPY", "bytes copyKind", func(row *sqlite.Row) { event.Bytes, event.Name = row.Int(4), direction(row.Int(5)) })
	read(Memset, "MEMSET", "bytes", func(row *sqlite.Row) { event.Bytes = row.Int(4) })
}

// The directions of a copy.
const (
	hostToDevice   = "host to device"
	deviceToHost   = "device to host"
	deviceToDevice = "device to device"
	peerToPeer     = "peer to peer"
	otherCopy      = "other"
)

// direction counts arrays as device memory, and managed memory as any other.
func direction(copyKind int64) string {
	switch copyKind {
	case 1, 3, 11:
		return hostToDevice
	case 2, 4, 12:
		return deviceToHost
	case 5, 6, 7, 8, 13:
		return deviceToDevice
	case 10:
		return peerToPeer
	}
	return otherCopy
}

func (e *export) readHostWork(visit func(*Event)) {
	var event Event
	e.scan("CUPTI_ACTIVITY_KIND_RUNTIME", "start end globalTid nameId", func(row *sqlite.Row) {
		event = Event{Kind: Call, Start: row.Int(0), End: row.Int(1), PID: pidOf(row.Int(2)), Name: e.strings[row.Int(3)]}
		visit(&event)
	})
	const pushPop, startEnd, timedPushPop, timedStartEnd = 59, 60, 70, 71
	e.scan("NVTX_EVENTS", "start end globalTid eventType text textId", func(row *sqlite.Row) {
		if row.Null(1) || !slices.Contains([]int64{pushPop, startEnd, timedPushPop, timedStartEnd}, row.Int(3)) {
			return
		}
		event = Event{Kind: Range, Start: row.Int(0), End: row.Int(1), PID: pidOf(row.Int(2)), Name: row.Text(4)}
		if event.Name == "" && !row.Null(5) {
			event.Name = e.strings[row.Int(5)]
		}
		visit(&event)
	})
}

func (e *export) readInfo() Info {
	info := Info{GPUs: map[int]string{}}
	e.scan("ANALYSIS_DETAILS", "duration", func(row *sqlite.Row) { info.Duration = row.Int(0) })
	e.scan("TARGET_INFO_GPU", "id name", func(row *sqlite.Row) { info.GPUs[int(row.Int(0))] = row.Text(1) })
	e.scan("TARGET_INFO_CUDA_CONTEXT_INFO", "processId", func(row *sqlite.Row) {
		info.Contexts = append(info.Contexts, int(row.Int(0)))
	})
	e.scan("DIAGNOSTIC_EVENT", "globalPid text", func(row *sqlite.Row) {
		info.Diagnostics = append(info.Diagnostics, Diagnostic{pidOf(max(row.Int(0), 0)), row.Text(1)})
	})
	ranks := map[string]*int{}
	e.scan("TARGET_INFO_SYSTEM_ENV", "name value", func(row *sqlite.Row) {
		if row.Text(0) != "DeviceEnvironment" {
			return
		}
		for variable := range strings.SplitSeq(row.Text(1), ";") {
			name, value, _ := strings.Cut(variable, "=")
			if rank, err := strconv.Atoi(value); err == nil && rank >= 0 {
				ranks[name] = &rank
			}
		}
	})
	info.Rank = cmp.Or(ranks["RANK"], ranks["OMPI_COMM_WORLD_RANK"], ranks["PMI_RANK"])
	// A batch script is task 0 of its job, whatever it runs.
	if info.Rank == nil && ranks["SLURM_STEP_ID"] != nil {
		info.Rank = ranks["SLURM_PROCID"]
	}
	return info
}
