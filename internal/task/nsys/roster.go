package nsys

import (
	"bytes"
	"encoding/binary"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The layout of struct roster and struct seat in wrapper/preload/common.h.
// The file is a header of one seat's size, with fields at these offsets, and then the seats.
const (
	seatSize  = 128
	seatCount = 1023

	windowOffset       = 0
	allowedOffset      = 4
	followsForksOffset = 8
	admittedOffset     = 12
	serialsOffset      = 16
)

// seat is the part of the roster that one process writes. A PID of 0 marks it as free.
type seat struct {
	PID                       int32
	Stage, Obstacle, UsesCUDA uint32
	Serial                    uint32
	Rank                      int32
	Activity, Kernels, Ranges uint64
	IsSaved                   uint32
	Name                      [76]byte
}

// The values of a seat's Stage: its process is still writing it, is loading nsys, is past that, or has exited.
const (
	stageFilling = iota
	stageEntering
	stageSettled
	stageExited
)

// obstacles is indexed by a seat's Obstacle.
var obstacles = []job.Cause{
	"",
	job.CauseForkedWorker,
	job.CauseResourceLimit,
	job.CauseMemoryLimit,
	job.CauseNsysSilent,
	job.CauseDiskFull,
	job.CauseNsysFailed,
}

// RosterEntry is what a process has written in its seat.
type RosterEntry struct {
	PID int
	// Serial identifies the process. Unlike a PID, it is never reused in a session.
	Serial uint32
	Name   string
	// Rank is nil unless RANK is set.
	Rank     *int
	UsesCUDA bool
	// Obstacle is what keeps it, or the rest of its records, out of the trace.
	Obstacle job.Cause
	// Entering means that nsys is starting in it, and Exited that nsys has saved it at a proper exit.
	Entering, Exited bool
	// Saved means that nsys has taken all its records of the latest window.
	Saved bool
	// Activity grows whenever there is something new to save, Kernels when nsys is handed
	// kernels, and Ranges with each NVTX range or mark. All three need the flush library.
	Activity, Kernels, Ranges uint64

	seat int
}

// Roster is a file with a seat for each process that has started CUDA or called
// NVTX. Those map it into their memory, so what they write there outlives any death.
// A failed write is ignored: the file has its full size from the start, so a full disk causes none.
type Roster struct {
	SessionDir
	file *os.File
}

// NewRoster makes the file. No process may enter nsys until Allow is called.
func (d SessionDir) NewRoster(followsForks bool) (*Roster, error) {
	file, err := os.OpenFile(d.path(rosterFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(make([]byte, seatSize*(1+seatCount))); err != nil {
		_ = file.Close()
		return nil, err
	}
	r := &Roster{SessionDir: d, file: file}
	if followsForks {
		r.put(followsForksOffset, 1)
	}
	return r, nil
}

func (r *Roster) put(at int64, value uint32) {
	_, _ = r.file.WriteAt(binary.NativeEndian.AppendUint32(nil, value), at)
}

func (r *Roster) get(at int64) uint32 {
	var value [4]byte
	_, _ = r.file.ReadAt(value[:], at)
	return binary.NativeEndian.Uint32(value[:])
}

// WindowState tells the flush library what to do.
type WindowState uint32

// The library saves records while a window is open, leaves that to nsys while it closes, and otherwise rests.
const (
	WindowClosed WindowState = iota
	WindowOpen
	WindowClosing
)

// SetWindow tells every process where the session stands.
func (r *Roster) SetWindow(window WindowState) { r.put(windowOffset, uint32(window)) }

// Allow lets this many more processes into nsys. Any further ones run untraced.
func (r *Roster) Allow(count int) { r.put(allowedOffset, r.get(admittedOffset)+uint32(count)) }

// Processes lists the processes that hold a seat.
func (r *Roster) Processes() (processes []RosterEntry) {
	// A process takes the first free seat, so none beyond the count of serials is in use.
	content := make([]byte, seatSize*min(r.get(serialsOffset), seatCount))
	length, _ := r.file.ReadAt(content, seatSize)
	for index := range length / seatSize {
		var taken seat
		place := content[index*seatSize:]
		if binary.NativeEndian.Uint32(place) == 0 {
			continue // free, and decoding is slow
		}
		_, err := binary.Decode(place, binary.NativeEndian, &taken)
		if err == nil && taken.PID > 0 && taken.Stage != stageFilling {
			processes = append(processes, taken.entry(index))
		}
	}
	return processes
}

func (s seat) entry(index int) RosterEntry {
	name, _, _ := bytes.Cut(s.Name[:], []byte{0})
	process := RosterEntry{
		PID: int(s.PID), Serial: s.Serial, Name: string(name), UsesCUDA: s.UsesCUDA != 0,
		Entering: s.Stage == stageEntering, Exited: s.Stage == stageExited, Saved: s.IsSaved != 0,
		Activity: s.Activity, Kernels: s.Kernels, Ranges: s.Ranges, seat: index,
	}
	if s.Rank >= 0 {
		process.Rank = new(int(s.Rank))
	}
	if int(s.Obstacle) < len(obstacles) {
		process.Obstacle = obstacles[s.Obstacle]
	}
	return process
}

// Vacate frees the seat of a process that has ended.
func (r *Roster) Vacate(process RosterEntry) {
	// Clearing the id frees the seat, so that comes last.
	const idSize = 4
	at := int64(seatSize * (1 + process.seat))
	_, _ = r.file.WriteAt(make([]byte, seatSize-idSize), at+idSize)
	r.put(at, 0)
}
