package nsys

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// rosterBytes is a roster as a traced process sees it. The offsets in these
// tests are those of wrapper/preload/common.h, written out anew.
type rosterBytes struct {
	t    *testing.T
	file *os.File
}

func newTestRoster(t *testing.T, followsForks bool) (*Roster, rosterBytes) {
	dir := t.TempDir()
	roster, err := SessionDir(dir).NewRoster(followsForks)
	Must(t, err)
	file, err := os.OpenFile(filepath.Join(dir, "roster"), os.O_RDWR, 0)
	Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return roster, rosterBytes{t, file}
}

func (r rosterBytes) put(offset int64, value any) {
	Must(r.t, binary.Write(io.NewOffsetWriter(r.file, offset), binary.NativeEndian, value))
}

func (r rosterBytes) get(offset int64) (value uint32) {
	Must(r.t, binary.Read(io.NewSectionReader(r.file, offset, 4), binary.NativeEndian, &value))
	return value
}

// takeSeat does what the guard library does, and returns the seat's offset.
func (r rosterBytes) takeSeat(index int64, pid int32, stage uint32) int64 {
	serial := r.get(16) + 1
	r.put(16, serial)
	offset := 128 * (1 + index)
	r.put(offset, pid)
	r.put(offset+4, stage)
	r.put(offset+16, serial)
	r.put(offset+20, int32(-1))
	return offset
}

func TestTheRostersHeader(t *testing.T) {
	roster, shared := newTestRoster(t, true)
	Equal(t, "the size", len(Content(t, shared.file.Name())), 128*1024)
	Equal(t, "follows_forks", shared.get(8), 1)
	Equal(t, "allowed, at first", shared.get(4), 0)
	shared.put(12, uint32(3))
	roster.Allow(2)
	Equal(t, "allowed, after three were admitted", shared.get(4), 5)
	roster.SetWindow(WindowClosing)
	Equal(t, "window", shared.get(0), 2)

	_, plain := newTestRoster(t, false)
	Equal(t, "follows_forks, when off", plain.get(8), 0)
}

func TestASeatIsRead(t *testing.T) {
	roster, shared := newTestRoster(t, false)
	offset := shared.takeSeat(0, 4711, stageEntering)
	shared.put(offset+8, []uint32{3, 1})     // obstacle, uses_cuda
	shared.put(offset+20, int32(6))          // rank
	shared.put(offset+24, []uint64{7, 8, 9}) // activity, kernels, ranges
	shared.put(offset+48, uint32(1))         // is_saved
	shared.put(offset+52, []byte("python\x00old"))

	got := roster.Processes()[0]
	Equal(t, "the rank", *got.Rank, 6)
	got.Rank = nil
	Equal(t, "the entry", got, RosterEntry{
		PID: 4711, Serial: 1, Name: "python", UsesCUDA: true, Obstacle: job.CauseMemoryLimit,
		Entering: true, Saved: true, Activity: 7, Kernels: 8, Ranges: 9,
	})
}

func TestOnlyFilledSeatsAreListed(t *testing.T) {
	roster, shared := newTestRoster(t, false)
	shared.takeSeat(0, 11, stageFilling)
	vacated := shared.takeSeat(1, 12, stageSettled)
	shared.takeSeat(2, 13, stageExited)
	Equal(t, "the processes", len(roster.Processes()), 2)

	roster.Vacate(roster.Processes()[0])
	Equal(t, "the vacated seat", Content(t, shared.file.Name())[vacated:vacated+128], strings.Repeat("\x00", 128))
	left := roster.Processes()
	Equal(t, "the processes after that", len(left), 1)
	Equal(t, "the one that is left", left[0], RosterEntry{PID: 13, Serial: 3, Exited: true, seat: 2})
}

// A program with a stray pointer can write anything into the roster.
func TestAScribbledRosterYieldsOnlyPlausibleEntries(t *testing.T) {
	roster, shared := newTestRoster(t, false)
	random := rand.NewChaCha8([32]byte{1})
	noise := make([]byte, 128*16)
	for range Rounds(200) {
		_, _ = random.Read(noise)
		shared.put(0, noise)
		for _, entry := range roster.Processes() {
			if entry.PID <= 0 || entry.Rank != nil && *entry.Rank < 0 || strings.Contains(entry.Name, "\x00") {
				t.Fatalf("the roster yields %+v", entry)
			}
		}
	}
}

func TestTheAgentIsAnnouncedUntilRetracted(t *testing.T) {
	dir := SessionDir(t.TempDir())
	Must(t, dir.Announce(os.Getpid()))
	stat, err := proc.Host.Stat(os.Getpid())
	Must(t, err)
	lines := strings.Split(Content(t, dir.path("alive")), "\n")
	Contains(t, lines[0], "pid:[", " net:[")
	Equal(t, "the agent's stat file", lines[1], fmt.Sprintf("/proc/%d/stat", os.Getpid()))
	Equal(t, "its start time", lines[2], fmt.Sprint(stat.StartTicks))
	dir.Retract()
	Equal(t, "files left", len(Glob(string(dir), "*")), 0)
}

func TestTheFirstProfilerAndContainerAreNamed(t *testing.T) {
	dir := SessionDir(t.TempDir())
	Equal(t, "the profiler, at first", dir.Profiler(), "")
	dir.Yield("ncu")
	dir.Yield("gpuwrap")
	Equal(t, "the profiler", dir.Profiler(), "ncu")
	Must(t, os.Symlink("python", dir.path("container")))
	Equal(t, "the program in a container", dir.Container(), "python")
}
