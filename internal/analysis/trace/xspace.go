package trace

import (
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
)

// The numbers of the fields that are read, from XLA's xplane.proto.
const (
	spacePlanes, spaceHosts                                     = 1, 4
	planeName, planeLines, planeEventNames, planeStatNames      = 2, 3, 4, 5
	planeStats                                                  = 6
	lineID, lineName, lineStart, lineEvents                     = 1, 2, 3, 4
	eventName, eventOffset, eventLength, eventStats             = 1, 2, 3, 4
	statName, statDouble, statUint, statInt, statText, statLink = 1, 2, 3, 4, 5, 7
	entryKey, entryValue, metadataName                          = 1, 2, 2
)

// maxPlaneNames bounds, in bytes, the names that are kept for one plane.
const maxPlaneNames = 16 << 20

// xspaceReader reads what JAX's and TensorFlow's profiler writes. A plane is a GPU or the host, and a line a stream or a thread.
type xspaceReader struct {
	emitter
	file *protoFile
	// These belong to the plane at hand. eventNames and statNames are by id.
	process               string
	eventNames, statNames map[uint64]name
	nameBytes             int
	stats                 xlaStats
}

func readXSpace(file io.ReaderAt, size int64, options Options, visit func(*Event)) (Info, error) {
	r := xspaceReader{emitter: emitter{options: options, visit: visit, info: newInfo()}, file: &protoFile{file: file}}
	r.info.Profiler = JAX
	hostPlanes := 0
	for field := range r.file.fields(protoField{end: size}) {
		switch field.number {
		case spacePlanes:
			r.readPlane(field, &hostPlanes)
		case spaceHosts:
			r.info.Host = r.file.text(field)
		}
	}
	switch {
	case r.file.err != nil && r.events == 0:
		return r.info, errors.New("damaged XSpace: " + r.file.err.Error())
	case r.file.err != nil:
		r.info.Damage[r.file.err.Error()] = 1
	}
	return r.info, nil
}

// readPlane goes through a plane twice, as its names follow the events that refer to them.
func (r *xspaceReader) readPlane(plane protoField, hostPlanes *int) {
	r.eventNames = map[uint64]name{}
	r.statNames = map[uint64]name{}
	r.nameBytes = 0
	var title string
	for field := range r.file.fields(plane) {
		switch field.number {
		case planeName:
			title = r.file.text(field)
		case planeEventNames:
			r.readName(field, r.eventNames)
		case planeStatNames:
			r.readName(field, r.statNames)
		}
	}
	device, isGPU := xlaDevice(title)
	// These are the numbers that JAX gives its processes in JSON.
	const firstHost = 701
	r.process = strconv.Itoa(device + 1)
	if !isGPU {
		r.process = strconv.Itoa(firstHost + *hostPlanes)
		*hostPlanes++
	}
	r.info.Labels[[2]string{r.process, ""}] = title
	for field := range r.file.fields(plane) {
		switch field.number {
		case planeLines:
			r.readLine(field)
		case planeStats:
			r.readPlaneStat(field, device, isGPU)
		}
	}
}

func (r *xspaceReader) readName(entry protoField, into map[uint64]name) {
	var id uint64
	var text string
	for field := range r.file.fields(entry) {
		if field.number == entryKey {
			id = field.value
		}
		if field.number != entryValue {
			continue
		}
		for member := range r.file.fields(field) {
			if member.number == metadataName {
				text = r.file.text(member)
			}
		}
	}
	if r.nameBytes < maxPlaneNames {
		into[id] = r.names.intern([]byte(text))
		r.nameBytes += len(text) + overheadPerName
	}
}

// readStat returns a stat's name, and its value as text.
func (r *xspaceReader) readStat(stat protoField) (key, value string) {
	for field := range r.file.fields(stat) {
		switch field.number {
		case statName:
			key = r.statNames[field.value].text
		case statDouble:
			value = strconv.FormatFloat(math.Float64frombits(field.value), 'g', -1, 64)
		case statUint, statInt:
			value = strconv.FormatInt(int64(field.value), 10)
		case statText:
			value = r.file.text(field)
		case statLink:
			value = r.statNames[field.value].text
		}
	}
	return key, value
}

func (r *xspaceReader) readPlaneStat(stat protoField, device int, isGPU bool) {
	key, value := r.readStat(stat)
	number, _ := strconv.ParseInt(value, 10, 64) // not every stat is a number
	if key == "profile_start_time" {
		r.info.Epoch = number
	}
	if !isGPU {
		return
	}
	gpu := r.info.GPUs[device]
	switch key {
	case "core_count":
		gpu.SMs = int(number)
	case "compute_cap_major":
		gpu.Major = int(number)
	case "gpu_device_name":
		gpu.Name = value
	}
	r.info.GPUs[device] = gpu
}

func (r *xspaceReader) readLine(line protoField) {
	var start int64
	thread := "0"
	for field := range r.file.fields(line) {
		switch field.number {
		case lineID:
			thread = strconv.FormatUint(field.value&math.MaxUint32, 10)
		case lineName:
			if len(r.info.Labels) < maxLabels {
				r.info.Labels[[2]string{r.process, thread}] = r.file.text(field)
			}
		case lineStart:
			start = int64(field.value)
		case lineEvents:
			r.readEvent(field, thread, start)
		}
	}
}

func (r *xspaceReader) readEvent(event protoField, thread string, start int64) {
	const picoseconds = 1000
	var named name
	var length int64
	r.stats = xlaStats{}
	for field := range r.file.fields(event) {
		switch field.number {
		case eventName:
			named = r.eventNames[field.value]
		case eventOffset:
			start += int64(field.value) / picoseconds
		case eventLength:
			length = int64(field.value) / picoseconds
		case eventStats:
			r.stats.take(r.readStat(field))
		}
	}
	// An annotation may carry its arguments in its name, as in "train#step_num=3#".
	if bare, _, hasArguments := strings.Cut(named.text, "#"); hasArguments && strings.HasSuffix(named.text, "#") {
		named = r.names.intern([]byte(bare))
	}
	r.original = Original{Phase: 'X', Name: named.text, Process: r.process, Thread: thread}
	r.event = Event{Kind: Other, Start: start, End: start + length, Name: named.text, NameID: named.id, Original: &r.original}
	r.classifyXLA(&r.stats)
	r.emit()
}
