package trace

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"

	_ "modernc.org/sqlite"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// thread7 is the globalTid of thread 7 in process 5, with a machine's id above them.
const thread7 = "(1 << 48 | 5 << 24 | 7)"

const stringTable = `CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
	INSERT INTO StringIds VALUES (0, 'zero'), (1, 'gemm<float>'), (2, 'gemm'), (3, 'call'), (1 << 40, 'far');`

func makeDatabase(t *testing.T, statements string) string {
	path := t.TempDir() + "/made.sqlite"
	db, err := sql.Open("sqlite", path)
	Must(t, err)
	defer db.Close()
	_, err = db.Exec("PRAGMA synchronous = OFF; BEGIN;" + statements + "; COMMIT")
	Must(t, err)
	return path
}

// table makes a table of rows such as "(1, 2), (3, 4)".
func table(name, columns, rows string) string {
	return fmt.Sprintf("CREATE TABLE %s (%s); INSERT INTO %[1]s VALUES %[3]s;", name, columns, rows)
}

func gpuTable(kind, extraColumns, extraValues string) string {
	const columns = "start, end, globalPid, deviceId, streamId, correlationId, "
	return table("CUPTI_ACTIVITY_KIND_"+kind, columns+extraColumns, "(10, 20, 5 << 24, 1, 8, 9, "+extraValues+")")
}

func nvtxTable(rows string) string {
	return table("NVTX_EVENTS", "start, end, globalTid, eventType, text, textId", rows)
}

func TestEventsOfAnExport(t *testing.T) {
	onGPU := func(kind Kind, name string, bytes int64, pageable bool) Event {
		return Event{
			Kind: kind, Name: name, Start: 10, End: 20,
			PID: 5, Device: 1, Stream: 8, Correlation: 9, Bytes: bytes, Pageable: pageable,
		}
	}
	onHost := func(kind Kind, name string, end int64) Event {
		return Event{Kind: kind, Name: name, Start: 10, End: end, PID: 5, TID: 7}
	}
	kernel := func(names string) string { return gpuTable("KERNEL", "demangledName, shortName", names) }
	memcpy := func(kinds string) string {
		return gpuTable("MEMCPY", "bytes, copyKind, srcKind, dstKind", "64, "+kinds)
	}
	call := func(name, nameColumn string) string {
		return table(name, "start, end, globalTid, "+nameColumn, "(10, 20, "+thread7+", 3)")
	}
	for _, c := range []struct {
		name, tables string
		want         Event
	}{
		{"a kernel", kernel("1, 2"), onGPU(Kernel, "gemm<float>", 0, false)},
		{"a kernel with only a short name", kernel("NULL, 2"), onGPU(Kernel, "gemm", 0, false)},
		{"a name with a very large id", kernel("1 << 40, 2"), onGPU(Kernel, "far", 0, false)},
		{"a graph", gpuTable("GRAPH_TRACE", "graphId", "4"), onGPU(Graph, "CUDA graph 4", 0, false)},
		{"a memset", gpuTable("MEMSET", "bytes", "64"), onGPU(Memset, "", 64, false)},
		{"a copy from pageable memory", memcpy("1, 0, 2"), onGPU(Copy, HostToDevice, 64, true)},
		{"a copy from pinned memory", memcpy("1, 1, 2"), onGPU(Copy, HostToDevice, 64, false)},
		{"a copy from unknown memory", memcpy("1, NULL, 2"), onGPU(Copy, HostToDevice, 64, false)},
		{"a copy to pageable memory", memcpy("2, 2, 0"), onGPU(Copy, DeviceToHost, 64, true)},
		{"a copy on the device", memcpy("8, 2, 2"), onGPU(Copy, deviceToDevice, 64, false)},
		{"a copy between GPUs", memcpy("10, 2, 2"), onGPU(Copy, peerToPeer, 64, false)},
		{"a CUDA call", call("CUPTI_ACTIVITY_KIND_RUNTIME", "nameId"), onHost(Call, "call", 20)},
		{"an MPI call", call("MPI_P2P_EVENTS", "textId"), onHost(Message, "call", 20)},
		{"a library's call", call("OSRT_API", "nameId"), onHost(Other, "call", 20)},
		{"a range", nvtxTable("(10, 20, " + thread7 + ", 59, 'step', NULL)"), onHost(Range, "step", 20)},
		{"a range with a registered name", nvtxTable("(10, 20, " + thread7 + ", 60, NULL, 2)"), onHost(Range, "gemm", 20)},
		{"a range that never closed", nvtxTable("(10, NULL, " + thread7 + ", 59, 'step', NULL)"), onHost(Other, "step", 10)},
		{"a mark", nvtxTable("(10, NULL, " + thread7 + ", 34, 'here', NULL)"), onHost(Other, "here", 10)},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := makeDatabase(t, stringTable+c.tables)
			events, _, err := readFile(t, path, Options{Everything: true})
			Must(t, err)
			if len(events) != 1 {
				t.Fatalf("the events are %+v, want one", events)
			}
			Equal(t, "the event", plain(events[0]), c.want)

			events, _, err = readFile(t, path, Options{})
			Must(t, err)
			Equal(t, "it is read without Everything", len(events) == 1, c.want.Kind != Other)
		})
	}
}

func TestAProcesssGPUGetsTheNodesNumber(t *testing.T) {
	numbers := table("TARGET_INFO_CUDA_DEVICE", "pid, cudaId, gpuId", "(5, 1, 3), (6, 1, 2)")
	events, _, err := readFile(t, makeDatabase(t, stringTable+numbers+gpuTable("MEMSET", "bytes", "1")), Options{})
	Must(t, err)
	Equal(t, "the device", events[0].Device, 3)
}

func TestGpuwrapsMarksAreEvidenceAndNoEvents(t *testing.T) {
	rows := fmt.Sprintf(`(30, NULL, %s, 34, 'gpuwrap-mark 2 900 busy', NULL), (10, NULL, %[1]s, 34, 'gpuwrap-mark 2 100 idle', NULL),
		(40, NULL, %[1]s, 75, 'the name of a domain', NULL)`, thread7)
	events, info, err := readFile(t, makeDatabase(t, stringTable+nvtxTable(rows)), Options{Everything: true})
	Must(t, err)
	Equal(t, "events", len(events), 0)
	Equal(t, "the process's latest mark", info.Marks[2], Mark{PID: 5, Activity: 900, Busy: true, at: 30})
}

func TestWhatAnExportSaysBesideItsEvents(t *testing.T) {
	_, info, err := readFile(t, makeDatabase(t, stringTable+
		table("ANALYSIS_DETAILS", "duration", "(500)")+
		table("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "(1700000000000000001)")+
		table("TARGET_INFO_SYSTEM_ENV", "name, value", "('Hostname', 'n1')")+
		table("TARGET_INFO_GPU", "id, name, uuid, computeMajor", "(1, 'H100', 'abc', 9)")+
		table("TARGET_INFO_CUDA_CONTEXT_INFO", "processId", "(5)")+
		table("DIAGNOSTIC_EVENT", "globalPid, text", "(5 << 24, 'lost'), (-1, 'started')")+
		table("PROCESSES", "pid, name", "(5, '/usr/bin/python')")+
		table("ThreadNames", "globalTid, nameId", "("+thread7+", 3)")+
		table("TARGET_INFO_GPU_METRICS", "typeId, metricId, metricName",
			"(257, 1, 'SMs Active [Throughput %]'), (257, 2, 'DRAM Read [Bytes]'), (257, 3, 'Tensor Active')")+
		table("GPU_METRICS", "typeId, metricId, value", "(257, 1, 10), (257, 1, 15), (257, 2, 4096)"),
	), Options{})
	Must(t, err)
	Equal(t, "the duration", info.Duration, 500)
	Equal(t, "the epoch", info.Epoch, 1700000000000000001)
	Equal(t, "the host", info.Host, "n1")
	Equal(t, "the process with a context", info.Contexts[0], 5)
	Equal(t, "a process's diagnostic", info.Diagnostics[0], Diagnostic{5, "lost"})
	Equal(t, "a diagnostic of no process", info.Diagnostics[1], Diagnostic{0, "started"})
	Equal(t, "the process", info.Labels[[2]string{"5", ""}], "python")
	Equal(t, "the thread", info.Labels[[2]string{"5", "7"}], "call")
	gpu := info.GPUs[1]
	Equal(t, "the GPU", gpu.Name, "H100")
	Equal(t, "its UUID", gpu.UUID, "abc")
	Equal(t, "its generation", gpu.Major, 9)
	Equal(t, "a counter's mean", gpu.Metrics["sm_active"], 12.5)
	Equal(t, "counters that are in percent and have samples", len(gpu.Metrics), 1)
}

func TestTheRankOfAnExport(t *testing.T) {
	const none = -1
	for _, c := range []struct {
		name, environment string
		want              int
	}{
		{"torchrun within a step", "SLURM_STEP_ID=0;SLURM_PROCID=1;RANK=6", 6},
		{"Open MPI", "OMPI_COMM_WORLD_RANK=2;PMI_RANK=3", 2},
		{"a step", "SLURM_STEP_ID=0;SLURM_PROCID=1;RANK=-1", 1},
		{"a batch script", "SLURM_PROCID=0", none},
	} {
		environment := table("TARGET_INFO_SYSTEM_ENV", "name, value", "('DeviceEnvironment', '"+c.environment+"')")
		_, info, err := readFile(t, makeDatabase(t, stringTable+environment), Options{})
		Must(t, err)
		rank := none
		if info.Rank != nil {
			rank = *info.Rank
		}
		Equal(t, c.name, rank, c.want)
	}
}

func TestARealExportHasWhatSQLCounts(t *testing.T) {
	path := Capture(t, "train/healthy.sqlite")
	events, _, err := readFile(t, path, Options{})
	Must(t, err)
	db, err := sql.Open("sqlite", path)
	Must(t, err)
	defer db.Close()
	for kind, name := range map[Kind]string{Kernel: "KERNEL", Copy: "MEMCPY", Call: "RUNTIME"} {
		var wantCount int
		var wantTime, gotTime int64
		Must(t, db.QueryRow("SELECT count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_"+name).Scan(&wantCount, &wantTime))
		ofKind := slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.Kind != kind })
		for _, e := range ofKind {
			gotTime += e.End - e.Start
		}
		Equal(t, "the events of "+name, len(ofKind), wantCount)
		Equal(t, "the time of "+name, gotTime, wantTime)
	}
}
