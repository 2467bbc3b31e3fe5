package trace

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// export reads the SQLite export of nsys 2022 and later. Tables exist only if
// they have rows.
type export struct {
	db    *sqlite.DB
	err   error
	names exportNames
	// gpus maps {pid, the process's own number for a GPU} to the node's number for it.
	gpus  map[[2]int]int
	marks map[uint32]Mark
	// lastEnd is when the last GPU work ended.
	lastEnd  int64
	setAside int64
}

// MarkCategory is the Original.Category of NVTX marks.
const MarkCategory = "nvtx_mark"

func readExport(db *sqlite.DB, options Options, newVisitor func() func(*Event)) (Info, error) {
	if !db.Has("StringIds") && !db.Has("META_DATA_EXPORT") && !db.Has("EXPORT_META_DATA") {
		return Info{}, notAnExport(db)
	}
	e := export{db: db, gpus: map[[2]int]int{}, marks: map[uint32]Mark{}}
	e.readStrings()
	e.readGPUNumbers()
	// The CUDA calls are about as much work as all the rest, so they get a goroutine,
	// with a copy of e that has an err of its own.
	calls := e
	visitCall := newVisitor()
	var reading sync.WaitGroup
	reading.Go(func() { calls.readCalls(visitCall) })
	visit := newVisitor()
	e.readGPUWork(visit)
	e.readRanges(options, visit)
	e.readMPICalls(visit)
	if options.Everything {
		e.readLibraryCalls(visit)
	}
	info := e.readInfo()
	info.Marks = e.marks
	info.SetAside = e.setAside
	reading.Wait()
	return info, cmp.Or(e.err, calls.err)
}

func notAnExport(db *sqlite.DB) error {
	switch {
	case db.Has("StringTable"):
		return tracefile.UnsupportedFormat("a database of nvprof")
	case db.Has("rocpd_string") || db.Has("rocpd_metadata"):
		return tracefile.UnsupportedFormat("a database of ROCm's profiler")
	}
	return fmt.Errorf("%w: this SQLite file is not an export of nsys", tracefile.ErrNotATrace)
}

func (e *export) readGPUNumbers() {
	e.scan("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", func(row *sqlite.Row) {
		if !row.Null(2) {
			e.gpus[[2]int{int(row.Int(0)), int(row.Int(1))}] = int(row.Int(2))
		}
	})
}

// scan visits a table's rows, with the columns in the order named. It does nothing after the first error.
func (e *export) scan(table, columns string, visit func(*sqlite.Row)) {
	if e.err == nil {
		e.err = e.db.Scan(table, strings.Fields(columns), visit)
	}
}

// pidOf and tidOf unpack a globalPid or globalTid.
func pidOf(global int64) int { return int(global >> 24 & 0xffffff) }
func tidOf(global int64) int { return int(global & 0xffffff) }

// nodesGPU returns the node's number for a process's GPU, or else the process's own.
func (e *export) nodesGPU(pidAndDevice [2]int) int {
	if device, known := e.gpus[pidAndDevice]; known {
		return device
	}
	return pidAndDevice[1]
}

func (e *export) readGPUWork(visit func(*Event)) {
	// Each table has these columns. Its own follow, from the position extra.
	const common, extra = "start end globalPid deviceId streamId correlationId ", 6
	var event Event
	// Rows mostly have the process and GPU of the row before, which saves a look-up.
	previous := [2]int{-1, -1}
	device := 0
	read := func(kind Kind, table, extraColumns string, complete func(*sqlite.Row)) {
		e.scan("CUPTI_ACTIVITY_KIND_"+table, common+extraColumns, func(row *sqlite.Row) {
			pid := pidOf(row.Int(2))
			if current := [2]int{pid, int(row.Int(3))}; current != previous {
				device = e.nodesGPU(current)
				previous = current
			}
			event = Event{
				Kind: kind, Start: row.Int(0), End: row.Int(1),
				PID: pid, Device: device, Stream: int(row.Int(4)), Correlation: row.Int(5),
			}
			complete(row)
			e.lastEnd = max(e.lastEnd, event.End)
			visit(&event)
		})
	}
	read(Kernel, "KERNEL", "demangledName shortName gridX gridY gridZ", func(row *sqlite.Row) {
		const demangledName, shortName, grid = extra, extra + 1, extra + 2
		event.Blocks = row.Int(grid) * row.Int(grid+1) * row.Int(grid+2)
		event.Name, event.NameID = e.name(row.Int(demangledName))
		if event.Name == "" || row.Null(demangledName) {
			event.Name, event.NameID = e.name(row.Int(shortName))
		}
	})
	read(Graph, "GRAPH_TRACE", "graphId", func(row *sqlite.Row) {
		event.Name = "CUDA graph " + strconv.FormatInt(row.Int(extra), 10)
	})
	read(Copy, "MEMCPY", "bytes copyKind srcKind dstKind", func(row *sqlite.Row) {
		const bytes, copyKind, srcKind, dstKind = extra, extra + 1, extra + 2, extra + 3
		event.Bytes = row.Int(bytes)
		event.Name = direction(row.Int(copyKind))
		switch event.Name {
		case HostToDevice:
			event.Pageable = isPageable(row, srcKind)
		case DeviceToHost:
			event.Pageable = isPageable(row, dstKind)
		}
	})
	read(Memset, "MEMSET", "bytes", func(row *sqlite.Row) { event.Bytes = row.Int(extra) })
}

// isPageable reads a column of nsys's ENUM_CUDA_MEM_KIND, in which pageable memory is 0.
func isPageable(row *sqlite.Row, column int) bool { return !row.Null(column) && row.Int(column) == 0 }

// direction reads nsys's ENUM_CUDA_MEMCPY_OPER. CUDA arrays count as device memory, and
// the migrations of managed memory (11 to 13) as ordinary copies.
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

// readHostTable reads a table whose rows are named stretches of a thread's time.
func (e *export) readHostTable(kind Kind, table, nameColumn string, visit func(*Event)) {
	var event Event
	e.scan(table, "start end globalTid correlationId "+nameColumn+" returnValue", func(row *sqlite.Row) {
		thread := row.Int(2)
		event = Event{Kind: kind, Start: row.Int(0), End: row.Int(1), PID: pidOf(thread), TID: tidOf(thread), Correlation: row.Int(3)}
		event.Name, event.NameID = e.name(row.Int(4))
		event.Failed = kind == Call && row.Int(5) != 0
		visit(&event)
	})
}

func (e *export) readCalls(visit func(*Event)) {
	e.readHostTable(Call, "CUPTI_ACTIVITY_KIND_RUNTIME", "nameId", visit)
}

// readLibraryCalls reads what other choices of nsys's --trace record.
func (e *export) readLibraryCalls(visit func(*Event)) {
	for _, library := range []struct{ table, category string }{
		{"OSRT_API", "os_runtime"}, {"CUBLAS_EVENTS", "cublas"}, {"CUDNN_EVENTS", "cudnn"},
	} {
		original := Original{Phase: 'X', Category: library.category}
		e.readHostTable(Other, library.table, "nameId", func(event *Event) {
			original.Name = event.Name
			event.Original = &original
			visit(event)
		})
	}
}

// readRanges reads NVTX's ranges and marks.
func (e *export) readRanges(options Options, visit func(*Event)) {
	// The values of eventType that are events. Others name domains, categories and threads.
	const mark, pushPop, startEnd, timedMark, timedPushPop, timedStartEnd = 34, 59, 60, 69, 70, 71
	const start, end, globalTid, eventType, text, textID = 0, 1, 2, 3, 4, 5
	var event Event
	var duration int64
	e.scan("ANALYSIS_DETAILS", "duration", func(row *sqlite.Row) { duration = row.Int(0) })
	e.scan("NVTX_EVENTS", "start end globalTid eventType text textId", func(row *sqlite.Row) {
		kind := row.Int(eventType)
		switch kind {
		case mark, pushPop, startEnd, timedMark, timedPushPop, timedStartEnd:
		default:
			return
		}
		thread := row.Int(globalTid)
		event = Event{Kind: Range, Start: row.Int(start), End: row.Int(end), PID: pidOf(thread), TID: tidOf(thread), Name: row.Text(text)}
		if event.Name == "" && !row.Null(textID) {
			event.Name, event.NameID = e.name(row.Int(textID))
		}
		if kind == mark && e.takeMark(&event) {
			return
		}
		// nsys 2025.6 adds the machine's uptime to the end of a range that was open when the capture stopped.
		isImpossible := duration > 0 && event.End > max(duration, e.lastEnd, event.Start)+int64(time.Second)
		if isImpossible {
			e.setAside++
		}
		// A range that never closed is shown like a mark, at the moment at which it opened.
		if row.Null(end) || isImpossible || kind == mark || kind == timedMark {
			event.Kind = Other
			event.End = event.Start
			event.Original = &Original{Phase: 'i', Name: event.Name, Category: MarkCategory}
		}
		if event.Kind == Range || options.Everything {
			visit(&event)
		}
	})
}

func (e *export) readMPICalls(visit func(*Event)) {
	for _, table := range []string{"MPI_COLLECTIVES_EVENTS", "MPI_P2P_EVENTS", "MPI_START_WAIT_EVENTS"} {
		e.readHostTable(Message, table, "textId", visit)
	}
}
