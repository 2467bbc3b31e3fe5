package pprof

import (
	"bufio"
	"io"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The numbers of the fields in pprof's profile.proto, by message.
const (
	profileSampleType  = 1
	profileSample      = 2
	profileMapping     = 3
	profileLocation    = 4
	profileFunction    = 5
	profileString      = 6
	profileTime        = 9
	profileDuration    = 10
	profileDefaultType = 14

	valueTypeName = 1
	valueTypeUnit = 2

	sampleLocation = 1
	sampleValue    = 2
	sampleLabel    = 3

	labelKey   = 1
	labelValue = 2

	mappingID           = 1
	mappingHasFunctions = 7
	mappingHasFiles     = 8
	mappingHasLines     = 9

	locationID      = 1
	locationMapping = 2
	locationLine    = 4

	lineFunction = 1
	lineNumber   = 2

	functionID   = 1
	functionName = 2
	functionFile = 4
)

// onlyMapping tells pprof that every location has its names already, so that it looks for no binary.
const onlyMapping = 1

type label struct{ key, value string }

// message is an encoded protocol buffer.
type message []byte

func (m message) number(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// encoder writes each part of a profile when it is first needed. The format allows them in any order.
type encoder struct {
	// out keeps its first error for finish.
	out                  *bufio.Writer
	strings              map[string]uint64
	functions, locations map[job.Frame]uint64
	start, end           time.Time
}

func newEncoder(out io.Writer) *encoder {
	e := &encoder{
		out: bufio.NewWriter(out), strings: map[string]uint64{}, functions: map[job.Frame]uint64{}, locations: map[job.Frame]uint64{},
	}
	e.stringID("") // the table must start with it
	for _, name := range []string{"wall", "running"} {
		e.put(profileSampleType, message{}.number(valueTypeName, e.stringID(name)).number(valueTypeUnit, e.stringID("nanoseconds")))
	}
	mapping := message{}.number(mappingID, onlyMapping)
	e.put(profileMapping, mapping.number(mappingHasFunctions, 1).number(mappingHasFiles, 1).number(mappingHasLines, 1))
	return e
}

func (e *encoder) put(field protowire.Number, content []byte) {
	_, _ = e.out.Write(message{}.bytes(field, content))
}

// stringID makes the text printable, as pprof puts it on a terminal as it is.
func (e *encoder) stringID(s string) uint64 {
	id, known := e.strings[s]
	if !known {
		id = uint64(len(e.strings))
		e.strings[s] = id
		e.put(profileString, []byte(text.Printable(s)))
	}
	return id
}

func (e *encoder) functionID(frame job.Frame) uint64 {
	frame.Line = 0
	id, known := e.functions[frame]
	if !known {
		id = uint64(len(e.functions) + 1)
		e.functions[frame] = id
		function := message{}.number(functionID, id).number(functionName, e.stringID(distinctName(frame)))
		e.put(profileFunction, function.number(functionFile, e.stringID(frame.File)))
	}
	return id
}

// distinctName puts the file's name before the function's, since pprof adds up all
// functions of one name, such as every forward and every <module>.
func distinctName(frame job.Frame) string {
	if frame.File == "" {
		return frame.Function
	}
	parts := strings.Split(frame.File, "/")
	module := strings.TrimSuffix(parts[len(parts)-1], ".py")
	if module == "__init__" && len(parts) > 1 {
		module = parts[len(parts)-2]
	}
	return module + "." + frame.Function
}

func (e *encoder) locationID(frame job.Frame) uint64 {
	id, known := e.locations[frame]
	if !known {
		id = uint64(len(e.locations) + 1)
		e.locations[frame] = id
		line := message{}.number(lineFunction, e.functionID(frame)).number(lineNumber, uint64(max(frame.Line, 0)))
		e.put(profileLocation, message{}.number(locationID, id).number(locationMapping, onlyMapping).bytes(locationLine, line))
	}
	return id
}

// addSample takes frames innermost first, and leaves out the labels that are empty.
func (e *encoder) addSample(frames []job.Frame, wall, running time.Duration, labels []label) {
	var locations []byte
	for _, frame := range frames {
		locations = protowire.AppendVarint(locations, e.locationID(frame))
	}
	sample := message{}.bytes(sampleLocation, locations).number(sampleValue, uint64(wall)).number(sampleValue, uint64(running))
	for _, l := range labels {
		if l.value != "" {
			sample = sample.bytes(sampleLabel, message{}.number(labelKey, e.stringID(l.key)).number(labelValue, e.stringID(l.value)))
		}
	}
	e.put(profileSample, sample)
}

// cover widens the time that the profile stands for.
func (e *encoder) cover(start, end time.Time) {
	if e.start.IsZero() || start.Before(e.start) {
		e.start = start
	}
	if end.After(e.end) {
		e.end = end
	}
}

func (e *encoder) finish() error {
	times := message{}.number(profileTime, uint64(e.start.UnixNano())).number(profileDuration, uint64(e.end.Sub(e.start)))
	_, _ = e.out.Write(times.number(profileDefaultType, e.stringID("wall")))
	return e.out.Flush()
}
