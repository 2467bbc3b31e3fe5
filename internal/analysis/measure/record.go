package measure

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
)

// sweepEvent is an event, reduced to what the sweep needs. The sorter holds it as a record, and gives those back in order of start.
type sweepEvent struct {
	class      class
	start, end int64
	// isKernel includes graphs, and marks the calls that launch either. fromHost and toHost describe a copy.
	// For a call, toHost means that it waits for a whole stream.
	isKernel, fromHost, toHost bool
	pid                        int
	// lane is a thread or a stream.
	lane int64
	name nameID
	// correlation ties a call to its work. For a range that marks a step, it is the step's own number plus 1, or 0.
	correlation int64

	// The rest are for GPU work. bytes is a copy's size, or a collective's.
	device                  int
	nameHash, bytes, blocks int64
	traits                  packedTraits
}

// A record begins with one byte, which holds the event's class and these flags.
const (
	isKernel = 1 << (5 + iota)
	fromHost
	toHost
)

func flagIf(isSet bool, flag byte) byte {
	if isSet {
		return flag
	}
	return 0
}

// keyOf puts a range before any call that begins at the same time, and so lies within it.
func keyOf(start int64, class class) int64 {
	if class >= operator {
		return start << 1
	}
	return start<<1 + 1
}

func startOf(key int64) int64 { return key >> 1 }

func (e *sweepEvent) appendTo(record []byte) []byte {
	record = append(record, byte(e.class)|flagIf(e.isKernel, isKernel)|flagIf(e.fromHost, fromHost)|flagIf(e.toHost, toHost))
	record = spill.Append(record, e.end-e.start, int64(e.pid), e.lane, int64(e.name), e.correlation)
	switch {
	case e.class >= gpuClasses:
		return record
	case !e.isKernel:
		return spill.Append(record, int64(e.device), e.bytes, int64(e.traits))
	case e.class == collective:
		return spill.Append(record, int64(e.device), e.nameHash, int64(e.traits), e.bytes)
	}
	return spill.Append(record, int64(e.device), e.nameHash, int64(e.traits), e.blocks)
}

// decode reads a record. Of a pythonCall it reads only the times, and returns the other fields.
func (e *sweepEvent) decode(key int64, record []byte) spill.Fields {
	start := startOf(key)
	tag := record[0]
	fields := spill.Fields(record[1:])
	*e = sweepEvent{class: class(tag % isKernel), start: start, end: start + fields.Next()}
	if e.class == pythonCall {
		return fields
	}
	e.isKernel = tag&isKernel != 0
	e.fromHost = tag&fromHost != 0
	e.toHost = tag&toHost != 0
	e.pid = int(fields.Next())
	e.lane = fields.Next()
	e.name = nameID(fields.Next())
	e.correlation = fields.Next()
	if e.class >= gpuClasses {
		return nil
	}
	e.device = int(fields.Next())
	if !e.isKernel {
		e.bytes = fields.Next()
		e.traits = packedTraits(fields.Next())
		return nil
	}
	e.nameHash = fields.Next()
	e.traits = packedTraits(fields.Next())
	if e.class == collective {
		e.bytes = fields.Next()
	} else {
		e.blocks = fields.Next()
	}
	return nil
}

// packedTraits is a kernel's class in four bits, its precision in two, and these flags.
type packedTraits uint16

const (
	isUnfused packedTraits = 1 << (6 + iota)
	onlyWaits
	// isWholeGraph marks a graph, whose kernels are not known.
	isWholeGraph
	// staysOnDevices marks a copy that the host's memory has no part in.
	staysOnDevices
)

func packTraits(traits kernels.Traits) packedTraits {
	flags := flagIf(traits.IsUnfused, byte(isUnfused)) | flagIf(traits.OnlyWaits, byte(onlyWaits))
	return packedTraits(traits.Class) | packedTraits(traits.Precision)<<4 | packedTraits(flags)
}

func (t packedTraits) class() kernels.Class         { return kernels.Class(t & 0xf) }
func (t packedTraits) precision() kernels.Precision { return kernels.Precision(t >> 4 & 3) }
