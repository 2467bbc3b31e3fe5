package trace

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// proto writes a message from pairs of a field's number and its value, which is an int or a string.
func proto(fields ...any) string {
	var out []byte
	for i := 0; i < len(fields); i += 2 {
		number := protowire.Number(fields[i].(int))
		if value, isNumber := fields[i+1].(int); isNumber {
			out = protowire.AppendVarint(protowire.AppendTag(out, number, protowire.VarintType), uint64(value))
		} else {
			out = protowire.AppendString(protowire.AppendTag(out, number, protowire.BytesType), fields[i+1].(string))
		}
	}
	return string(out)
}

// xspace has a launch and its kernel, an upload, a step, and a line that shows the kernel once more. Its numbers are those of xplane.proto.
func xspace() string {
	named := func(id int, name string) string { return proto(1, id, 2, proto(1, id, 2, name)) }
	statNames := proto(5, named(1, "correlation_id"), 5, named(2, "kernel_details"), 5, named(3, "memcpy_details"),
		5, named(4, "core_count"), 5, named(5, "step_num"), 5, named(6, "profile_start_time"), 5, named(7, "regs:32 grid:4,2,1 block:128,1,1"))
	kernel := proto(1, 1, 2, 9_000_000, 3, 5_000_000, 4, proto(1, 1, 3, 77), 4, proto(1, 2, 7, 7))
	upload := proto(1, 2, 2, 1_000_000, 3, 2_000_000, 4, proto(1, 3, 5, "kind_src:pageable kind_dst:device size:4096"))
	gpu := proto(2, "/device:GPU:1", 3, proto(1, 13, 2, "Stream #13(Compute)", 3, 1000, 4, kernel, 4, upload), 3, proto(1, 99, 2, "XLA Ops", 4, kernel),
		4, named(1, "loop_add_fusion"), 4, named(2, "MemcpyH2D"), 6, proto(1, 4, 4, 132)) + statNames
	thread := proto(1, 5, 2, "python", 4, proto(1, 1, 2, 4_000_000, 3, 1_000_000, 4, proto(1, 1, 3, 77)), 4, proto(1, 2, 3, 20_000_000, 4, proto(1, 5, 4, 3)), 4, proto(1, 3, 3, 1_000_000))
	host := proto(2, "/host:CPU", 3, thread, 4, named(1, "loop_add_fusion"), 4, named(2, "train"), 4, named(3, "$api.py:1 f")) + statNames
	return proto(1, gpu, 1, host, 1, proto(2, "Task Environment", 6, proto(1, 6, 3, 1234))+statNames, 4, "node7")
}

const jaxJSON = `{"displayTimeUnit":"ns","traceEvents":[
{"ph":"M","pid":2,"name":"process_name","args":{"name":"/device:GPU:1"}},
{"ph":"M","pid":2,"tid":13,"name":"thread_name","args":{"name":"Stream #13(Compute)"}},
{"ph":"M","pid":2,"tid":99,"name":"thread_name","args":{"name":"XLA Ops"}},
{"ph":"M","pid":701,"name":"process_name","args":{"name":"/host:CPU"}},
{"ph":"X","pid":2,"tid":13,"ts":10,"dur":5,"name":"loop_add_fusion","args":{"correlation_id":"77","kernel_details":"regs:32 grid:4,2,1"}},
{"ph":"X","pid":2,"tid":13,"ts":2,"dur":2,"name":"MemcpyH2D","args":{"memcpy_details":"kind_src:pageable kind_dst:device size:4096"}},
{"ph":"X","pid":2,"tid":99,"ts":10,"dur":5,"name":"loop_add_fusion"},
{"ph":"X","pid":701,"tid":5,"ts":4,"dur":1,"name":"loop_add_fusion","args":{"correlation_id":"77"}},
{"ph":"X","pid":701,"tid":5,"ts":0,"dur":20,"name":"train","args":{"step_num":"3"}},
{"ph":"X","pid":701,"tid":5,"ts":0,"dur":1,"name":"$api.py:1 f"},{}]}`

func TestBothOfJAXsFormatsGiveTheSameEvents(t *testing.T) {
	for name, content := range map[string]string{"XSpace": xspace(), "JSON": jaxJSON} {
		t.Run(name, func(t *testing.T) {
			events, info, err := readFile(t, fileOf(t, content), Options{Python: true})
			Must(t, err)
			var described []string
			for _, e := range events {
				described = append(described, fmt.Sprint(e.Kind, " ", e.Name, " ", e.Start, e.End, e.Device, e.Correlation, e.Blocks, e.Bytes, e.Pageable, e.IsStep))
			}
			Equal(t, "the events", strings.Join(described, "\n"), `0 loop_add_fusion 10000 15000 1 77 8 0 false false
2 host to device 2000 4000 1 0 0 4096 true false
4 cuLaunchKernel 4000 5000 0 77 0 0 false false
5 train 0 20000 0 0 0 0 false true`)
			Equal(t, "the profiler", info.Profiler, JAX)
		})
	}
}

func TestAnXSpaceDescribesItsMachine(t *testing.T) {
	_, info, err := readFile(t, fileOf(t, xspace()), Options{})
	Must(t, err)
	Equal(t, "the host, epoch and SMs", fmt.Sprint(info.Host, " ", info.Epoch, info.GPUs[1].SMs), "node7 1234 132")
}

func TestADamagedXSpaceIsNeverTakenForWhole(t *testing.T) {
	whole := xspace()
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(500) {
		changed := []byte(whole)
		changed[random.IntN(len(changed))] = byte(random.IntN(256))
		events, _, _ := readFile(t, fileOf(t, string(changed)), Options{Everything: true})
		Equal(t, "there are no more events than bytes allow", len(events) < len(whole)/2, true)
	}
	_, info, err := readFile(t, fileOf(t, whole[:len(whole)-30]), Options{})
	Must(t, err)
	Contains(t, DescribeDamage(info.Damage), "cut short")
}
