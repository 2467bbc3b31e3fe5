package trace

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/sqlite"
)

const gzipMagic = "\x1f\x8b"

var errNotPyTorch = fmt.Errorf("%w: it is not the JSON of the PyTorch profiler", ErrNotATrace)

type pyTorchEvent struct {
	Ph, Cat, Name string
	Pid           json.RawMessage // a string in some events
	Ts, Dur       json.Number
	Args          struct {
		Device int
		Bytes  int64
	}
}

// readPyTorch streams the Trace Event JSON that Kineto writes, plain or gzipped.
func readPyTorch(file io.Reader, visit func(*Event)) (Info, error) {
	input := bufio.NewReader(file)
	if magic, _ := input.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		unzipped, err := gzip.NewReader(input)
		if err != nil {
			return Info{}, err
		}
		input = bufio.NewReader(unzipped)
		if head, _ := input.Peek(len(sqlite.Magic)); string(head) == sqlite.Magic {
			return Info{}, errors.New("a compressed SQLite file: unpack it with gunzip first")
		}
	}
	if mark, _, _ := input.ReadRune(); mark != '\ufeff' {
		_ = input.UnreadRune()
	}
	decoder := json.NewDecoder(input)
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return Info{}, errNotPyTorch
	}
	var distributed struct{ Rank *int }
	var devices []struct {
		ID   int
		Name string
	}
	hasEvents := false
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "traceEvents":
			hasEvents, err = true, readPyTorchEvents(decoder, visit)
		case key == "distributedInfo":
			err = decodeLoosely(decoder, &distributed)
		case key == "deviceProperties":
			err = decodeLoosely(decoder, &devices)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return Info{}, fmt.Errorf("damaged JSON after %d bytes: %w", decoder.InputOffset(), err)
		}
	}
	if !hasEvents {
		return Info{}, errNotPyTorch
	}
	info := Info{Rank: distributed.Rank, GPUs: map[int]string{}}
	for _, device := range devices {
		info.GPUs[device.ID] = device.Name
	}
	return info, nil
}

// decodeLoosely skips fields of an unexpected type: "args" is free-form.
func decodeLoosely(decoder *json.Decoder, value any) error {
	err := decoder.Decode(value)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return nil
	}
	return err
}

func readPyTorchEvents(decoder *json.Decoder, visit func(*Event)) error {
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return errors.New("traceEvents is not a list")
	}
	for decoder.More() {
		var raw pyTorchEvent
		if err := decodeLoosely(decoder, &raw); err != nil {
			return err
		}
		kind, known := pyTorchKind(raw.Cat)
		if raw.Ph != "X" || !known {
			continue
		}
		event := Event{Kind: kind, Start: nanoseconds(raw.Ts), Name: raw.Name, Device: raw.Args.Device, Bytes: raw.Args.Bytes}
		event.End = event.Start + nanoseconds(raw.Dur)
		// A GPU event's "pid" is its device.
		if !kind.OnGPU() {
			event.PID, _ = strconv.Atoi(string(raw.Pid))
		}
		if kind == Copy {
			event.Name = pyTorchDirection(raw.Name)
		}
		visit(&event)
	}
	_, err := decoder.Token()
	return err
}

func pyTorchKind(category string) (Kind, bool) {
	switch strings.ToLower(category) {
	case "kernel":
		return Kernel, true
	case "gpu_memcpy", "memcpy":
		return Copy, true
	case "gpu_memset", "memset":
		return Memset, true
	case "cuda_runtime", "cuda_driver", "runtime":
		return Call, true
	case "user_annotation":
		return Range, true
	}
	return 0, false
}

func pyTorchDirection(name string) string {
	for _, known := range [][2]string{{"HtoD", hostToDevice}, {"DtoH", deviceToHost}, {"DtoD", deviceToDevice}, {"PtoP", peerToPeer}} {
		if strings.Contains(name, known[0]) {
			return known[1]
		}
	}
	return otherCopy
}

// nanoseconds converts microseconds in two parts, because a float64 cannot hold
// today's date to the nanosecond.
func nanoseconds(microseconds json.Number) int64 {
	whole, fraction, _ := strings.Cut(string(microseconds), ".")
	if strings.ContainsAny(string(microseconds), "eE-") {
		value, _ := microseconds.Float64()
		return int64(math.Round(value * 1000))
	}
	count, _ := strconv.ParseInt(whole, 10, 64)
	part, _ := strconv.ParseFloat("0."+fraction, 64)
	return count*1000 + int64(math.Round(part*1000))
}
