package measure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// firstFigures are those that every stored summary has. Never add to this list: a new figure goes in addedFigures.
const firstFigures = `
	format state cause detail rank host epoch_ns duration_ns cuda_pids
	kernels kernel_ns gpu_busy_ns gpu_span_ns graph_launches copies copy_bytes memsets api_calls nvtx_ranges
	gpus gpus.device gpus.name gpus.busy_ns gpus.span_ns gpus.uuid gpus.compute_major gpus.counters
	workers workers.pid workers.device workers.kernels workers.kernel_ns workers.startup_ns
	workers.profile workers.profile.start_ns workers.profile.width_ns workers.profile.percent
	workers.steady workers.steady.start_ns workers.steady.end_ns workers.steady.times_ns workers.steady.count
	workers.steady.longest_ns workers.steady.longest_at_ns workers.steady.kernels workers.steady.syncs
	workers.steady.collectives workers.steady.allocations workers.steady.pageable_bytes workers.steady.steps
	workers.steady.host_range workers.steady.pauses_ns
	top_kernels top_kernels.name top_kernels.count top_kernels.total_ns top_kernels.bytes
	copy_kinds copy_kinds.name copy_kinds.count copy_kinds.total_ns copy_kinds.bytes
	top_ranges top_ranges.name top_ranges.count top_ranges.total_ns top_ranges.bytes`

// firstCategories are the keys of Times in every stored summary. Never add to this list either.
const firstCategories = `
	compute compute_without_tensor_cores communication pageable_copy copy idle_host_work idle_sync idle_launch
	idle_alloc idle_host_communication idle_copy_staging idle_loading idle_queued`

// storedFields adds the path and type of each field that JSON stores of a type.
func storedFields(of reflect.Type, prefix string, fields map[Figure]reflect.Type) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		storedFields(of.Elem(), prefix, fields)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(of) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !field.IsExported() || name == "-" || field.Anonymous && name == "" {
				continue
			}
			path := prefix + cmp.Or(name, field.Name)
			fields[Figure(path)] = field.Type
			storedFields(field.Type, path+".", fields)
		}
	default:
	}
}

func TestEveryFigureSaysSinceWhenItExists(t *testing.T) {
	fields := map[Figure]reflect.Type{}
	storedFields(reflect.TypeFor[Summary](), "", fields)
	delete(fields, "revision")
	for _, figure := range strings.Fields(firstFigures) {
		if fields[Figure(figure)] == nil {
			t.Errorf("%s is gone, but stored summaries have it", figure)
		}
		delete(fields, Figure(figure))
	}
	// A category has no field of its own. It is listed as one of the account's times.
	for _, key := range categoryKeys {
		if !slices.Contains(strings.Fields(firstCategories), key) {
			fields[Figure("workers.steady.times_ns."+key)] = nil
		}
	}

	for figure := range fields {
		if !slices.Contains(addedFigures[:], figure) && !cameWithItsParent(figure) {
			t.Errorf("%s is new: append it to addedFigures, so that older summaries give unknown for it", figure)
		}
	}
	for _, figure := range addedFigures {
		kind, exists := fields[figure]
		switch {
		case !exists:
			t.Errorf("addedFigures has %s, which is not the path of a new field", figure)
		case kind != nil && !slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map, reflect.Slice}, kind.Kind()):
			t.Errorf("%s would be 0 in an older summary: make it a pointer, map or slice", figure)
		}
	}
}

// originalMembers lists the fields that an added figure had when it was added, such as "steps.count".
// They need no entry in addedFigures. A field that is added to the figure later does.
var originalMembers = slices.Concat(
	within("workers.lines", "awaited_ranks host_work launch sync alloc"),
	within("workers.lines.host_work workers.lines.launch workers.lines.sync workers.lines.alloc", blameMembers),
	within("code", "ns lines"),
	within("code.lines", lineMembers),
	within(`workers.lines.host_work.lines workers.lines.launch.lines workers.lines.sync.lines workers.lines.alloc.lines
		workers.lines.host_work.helpers.lines workers.lines.launch.helpers.lines
		workers.lines.sync.helpers.lines workers.lines.alloc.helpers.lines`, lineMembers),
	within("workers.steps", "count mean_ns median_ns p95_ns deviation_ns kernel_ns collectives range outlier_count outliers outliers.number outliers.start_ns outliers.ns"),
	within("workers.once", `start_ns end_ns times_ns count longest_ns longest_at_ns second_longest_ns kernels syncs collectives
		allocations pageable_bytes steps host_range host_ranges pauses_ns work`),
	within("workers.steady.work workers.once.work", `classes_ns graph_ns tf32_ns fp32_attention_ns unfused unfused_ns narrow_ns stalls stall_ns copy_bytes
		copy_ns upload_ns on_device_ns collectives small_collectives small_collectives_ns sized_collectives sized_bytes sized_ns`),
	within("workers.steady.host_ranges workers.once.host_ranges", "name idle_ns"),
	within("workers.narrow_kernel", "name blocks count total_ns sms"),
	within("range_work operator_work", "name count total_ns bytes"),
	within("program", "profiler origin uses_mpi"),
	within("doubts", "set_aside launches lost_launches lost_inside hole_ns without_cuda"),
)

const (
	lineMembers  = "file line function call call.file call.line call.function wait activity in_loader ns running_ns disk_ns"
	blameMembers = "lines ns samples helpers helpers.lines helpers.threads helpers.busy helpers.running helpers.disk helpers.ns"
)

// within gives the path of each member in each parent. Both lists have spaces between their items.
func within(parents, members string) (paths []Figure) {
	for parent := range strings.FieldsSeq(parents) {
		for member := range strings.FieldsSeq(members) {
			paths = append(paths, Figure(parent+"."+member))
		}
	}
	return paths
}

func cameWithItsParent(figure Figure) bool {
	isWithin := func(added Figure) bool { return strings.HasPrefix(string(figure), string(added)+".") }
	return slices.Contains(originalMembers, figure) && slices.ContainsFunc(addedFigures[:], isWithin)
}

// Stored summaries count the figures, so reordering or removing one would change what they mean.
func TestAddedFiguresKeepTheirPlaces(t *testing.T) {
	for place, figure := range []Figure{"workers.steady.second_longest_ns", "marked"} {
		Equal(t, fmt.Sprint("figure ", place), addedFigures[place], figure)
	}
}

func TestAReleasedSummaryGivesUnknownForLaterFigures(t *testing.T) {
	stored := Content(t, Glob(InCheckout("test/formats/1/archive/runs/*/window-1.summary.json"))[0])
	var summary Summary
	Must(t, json.Unmarshal([]byte(stored), &summary))
	Equal(t, "it is current", summary.IsCurrent(), false)
	Equal(t, "all added figures are unknown", slices.Equal(summary.UnknownFigures(), addedFigures[:]), true)
	account, err := json.Marshal(summary.Workers[0].Steady)
	Must(t, err)
	Contains(t, string(account), `"second_longest_ns":null`)
}

func TestWhichFiguresASummaryHas(t *testing.T) {
	for _, c := range []struct {
		name, stored        string
		hasMarks, isCurrent bool
	}{
		{"from before revisions", `{}`, false, false},
		{"from before revisions, with marks", `{"marked":{"1":5}}`, true, false},
		{"from just before marks", `{"revision":1}`, false, false},
		{"current, of a trace without marks", fmt.Sprintf(`{"revision":%d}`, Revision), true, true},
		{"from a later release", fmt.Sprintf(`{"revision":%d}`, Revision+1), true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var summary Summary
			Must(t, json.Unmarshal([]byte(c.stored), &summary))
			Equal(t, "it has marks", summary.Has(FigureMarks), c.hasMarks)
			Equal(t, "it is current", summary.IsCurrent(), c.isCurrent)
		})
	}
}
