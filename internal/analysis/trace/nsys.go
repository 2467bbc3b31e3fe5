package trace

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
)

// export reads the SQLite export of nsys 2022 and later. Tables exist only if
// they have rows.
type export struct {
	db  *sqlite.DB
	err error
	// strings is indexed by id. sparse holds the ids that are too large for that.
	strings []string
	sparse  map[int64]string
	// gpus maps a process's own number for a GPU to the node's.
	gpus  map[[2]int]int
	marks map[uint32]Mark
}

// MarkCategory is that of NVTX marks.
const MarkCategory = "nvtx_mark"

const maxDenseID = 1 << 20

func readExport(db *sqlite.DB, options Options, newVisitor func() func(*Event)) (Info, error) {
	if !db.Has("StringIds") && !db.Has("META_DATA_EXPORT") && !db.Has("EXPORT_META_DATA") {
		return Info{}, fmt.Errorf("%w: this SQLite file is not an export of nsys", ErrNotATrace)
	}
	e := export{db: db, sparse: map[int64]string{}, gpus: map[[2]int]int{}, marks: map[uint32]Mark{}}
	e.scan("StringIds", "id value", func(row *sqlite.Row) {
		if id := row.Int(0); id >= 0 && id < maxDenseID {
			e.strings = append(e.strings, make([]string, max(int(id)+1-len(e.strings), 0))...)
			e.strings[id] = row.Text(1)
		} else {
			e.sparse[id] = row.Text(1)
		}
	})
	e.scan("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", func(row *sqlite.Row) {
		if !row.Null(2) {
			e.gpus[[2]int{int(row.Int(0)), int(row.Int(1))}] = int(row.Int(2))
		}
	})
	// The calls are about as much work as all the rest.
	calls, visitCall := e, newVisitor()
	var reading sync.WaitGroup
	reading.Go(func() { calls.readCalls(visitCall) })
	visit := newVisitor()
	e.readGPUWork(visit)
	e.readRanges(options, visit)
	if options.Everything {
		e.readLibraryCalls(visit)
	}
	info := e.readInfo()
	info.Marks = e.marks
	reading.Wait()
	return info, cmp.Or(e.err, calls.err)
}

// scan does nothing after the first error.
func (e *export) scan(table, columns string, visit func(*sqlite.Row)) {
	if e.err == nil {
		e.err = e.db.Scan(table, strings.Fields(columns), visit)
	}
}

func (e *export) name(id int64) (string, int) {
	if id >= 0 && id < int64(len(e.strings)) {
		return e.strings[id], int(id) + 1
	}
	return e.sparse[id], 0
}

// pidOf and tidOf unpack a globalPid or globalTid.
func pidOf(global int64) int { return int(global >> 24 & 0xffffff) }
func tidOf(global int64) int { return int(global & 0xffffff) }

func (e *export) readGPUWork(visit func(*Event)) {
	var event Event
	own, device := [2]int{-1, -1}, 0
	read := func(kind Kind, table, ownColumns string, complete func(*sqlite.Row)) {
		e.scan("CUPTI_ACTIVITY_KIND_"+table, "start end globalPid deviceId streamId correlationId "+ownColumns, func(row *sqlite.Row) {
			if next := [2]int{pidOf(row.Int(2)), int(row.Int(3))}; next != own {
				var known bool
				if device, known = e.gpus[next]; !known {
					device = next[1]
				}
				own = next
			}
			event = Event{Kind: kind, Start: row.Int(0), End: row.Int(1), PID: own[0], Device: device, Stream: int(row.Int(4)), Correlation: row.Int(5)}
			complete(row)
			visit(&event)
		})
	}
	read(Kernel, "KERNEL", "demangledName shortName", func(row *sqlite.Row) {
		if event.Name, event.NameID = e.name(row.Int(6)); event.Name == "" || row.Null(6) {
			event.Name, event.NameID = e.name(row.Int(7))
		}
	})
	read(Graph, "GRAPH_TRACE", "graphId", func(row *sqlite.Row) { event.Name = "CUDA graph " + strconv.FormatInt(row.Int(6), 10) })
	read(Copy, "MEMCPY", "bytes copyKind srcKind dstKind", func(row *sqlite.Row) {
		const pageable = 0
		event.Bytes, event.Name = row.Int(6), direction(row.Int(7))
		event.Pageable = event.Name == HostToDevice && !row.Null(8) && row.Int(8) == pageable ||
			event.Name == DeviceToHost && !row.Null(9) && row.Int(9) == pageable
	})
	read(Memset, "MEMSET", "bytes", func(row *sqlite.Row) { event.Bytes = row.Int(6) })
}

// direction counts arrays as device memory, and managed memory as any other.
func direction(copyKind int64) string {
	switch copyKind {
	case 1, 3, 11:
		return HostToDevice
	case 2, 4, 12:
		return DeviceToHost
	case 5, 6, 7, 8, 13:
		return deviceToDevice
	case 10:
		return peerToPeer
	}
	return otherCopy
}

// onHost reads a table whose rows are named stretches of a thread's time.
func (e *export) onHost(kind Kind, table, nameColumn string, visit func(*Event)) {
	var event Event
	e.scan(table, "start end globalTid correlationId "+nameColumn, func(row *sqlite.Row) {
		thread := row.Int(2)
		event = Event{Kind: kind, Start: row.Int(0), End: row.Int(1), PID: pidOf(thread), TID: tidOf(thread), Correlation: row.Int(3)}
		event.Name, event.NameID = e.name(row.Int(4))
		visit(&event)
	})
}

func (e *export) readCalls(visit func(*Event)) {
	e.onHost(Call, "CUPTI_ACTIVITY_KIND_RUNTIME", "nameId", visit)
}

// readLibraryCalls reads what other choices of nsys's --trace record.
func (e *export) readLibraryCalls(visit func(*Event)) {
	for _, table := range [][2]string{{"OSRT_API", "os_runtime"}, {"CUBLAS_EVENTS", "cublas"}, {"CUDNN_EVENTS", "cudnn"}} {
		original := Original{Phase: 'X', Category: table[1]}
		e.onHost(Other, table[0], "nameId", func(event *Event) {
			original.Name, event.Original = event.Name, &original
			visit(event)
		})
	}
}

func (e *export) readRanges(options Options, visit func(*Event)) {
	const mark, pushPop, startEnd, timedMark, timedPushPop, timedStartEnd = 34, 59, 60, 69, 70, 71
	var event Event
	e.scan("NVTX_EVENTS", "start end globalTid eventType text textId", func(row *sqlite.Row) {
		event = Event{Kind: Range, Start: row.Int(0), End: row.Int(1), PID: pidOf(row.Int(2)), TID: tidOf(row.Int(2)), Name: row.Text(4)}
		if event.Name == "" && !row.Null(5) {
			event.Name, event.NameID = e.name(row.Int(5))
		}
		switch row.Int(3) {
		case mark, pushPop, startEnd, timedMark, timedPushPop, timedStartEnd:
		default:
			return
		}
		if row.Int(3) == mark && e.takeMark(&event) {
			return
		}
		// A range that never closed is shown as the moment at which it opened.
		if row.Null(1) || row.Int(3) == mark || row.Int(3) == timedMark {
			event.Kind, event.End, event.Original = Other, event.Start, &Original{Phase: 'i', Name: event.Name, Category: MarkCategory}
		}
		if event.Kind == Range || options.Everything {
			visit(&event)
		}
	})
	for _, table := range []string{"MPI_COLLECTIVES_EVENTS", "MPI_P2P_EVENTS", "MPI_START_WAIT_EVENTS"} {
		e.onHost(Message, table, "textId", visit)
	}
}
