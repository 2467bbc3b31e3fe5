package records

import (
	"bufio"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// filesAtOnce hides the delay of a disk or a network file system, which each small file pays anew.
	filesAtOnce = 8
	maxExamples = 5
)

// Tally counts what a reading has met. Lines are the sound records, repeated ones included.
// Other lines are no records and no damage: a log has many.
type Tally struct {
	Lines, Damaged, Other int64
	// Examples are the first few damaged lines, by path and number.
	Examples []Damage
}

// Damage says where a damaged line is, and what is wrong with it.
type Damage struct {
	Path   string `json:"path"`
	Line   int64  `json:"line"`
	Reason string `json:"reason"`
}

func (t *Tally) add(other Tally) {
	t.Lines += other.Lines
	t.Damaged += other.Damaged
	t.Other += other.Other
	t.keepExamples(other.Examples...)
}

func (t *Tally) keepExamples(more ...Damage) {
	t.Examples = append(t.Examples, more...)
	slices.SortStableFunc(t.Examples, func(a, b Damage) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line)) })
	t.Examples = t.Examples[:min(len(t.Examples), maxExamples)]
}

// Read passes on each sound line in the files and directories, one at a time and in order.
// The line is valid only during the call, but its strings last. Files of days before since may be skipped.
//
// A path of "-" is standard input. A file may be compressed, and may be a log that has other lines too.
// A path that cannot be read is an error, and a damaged line is only counted.
func Read(ctx context.Context, paths []string, since time.Time, visit func(*Line)) (Tally, error) {
	return readWith(ctx, paths, since, 1, []*sifter{{visit: visit, copiesText: true}})
}

// Scan is Read for millions of lines. Each visitor runs in a goroutine of its own, and gets a part of the lines, in no set order.
// Nothing is copied, so even a line's strings are valid only during the call.
func Scan(ctx context.Context, paths []string, since time.Time, visitors []func(*Line)) (Tally, error) {
	var sifters []*sifter
	for _, visit := range visitors {
		sifters = append(sifters, &sifter{visit: visit})
	}
	return readWith(ctx, paths, since, filesAtOnce, sifters)
}

// readWith runs three stages at once: finding the files, cutting them into blocks, and sifting those.
func readWith(ctx context.Context, paths []string, since time.Time, cutters int, sifters []*sifter) (Tally, error) {
	found := make(chan input, 64)
	blocks := newBlockQueue(cutters + 2*len(sifters))
	reading, ctx := errgroup.WithContext(ctx)
	reading.Go(func() error {
		defer close(found)
		return findInputs(ctx, paths, since, found)
	})
	for range cutters {
		reading.Go(func() error {
			cutter := blockCutter{queue: blocks, buffered: bufio.NewReaderSize(nil, 64<<10)}
			for file := range found {
				if err := cutter.cutFile(ctx, file); err != nil {
					return err
				}
			}
			return nil
		})
	}
	var sifting sync.WaitGroup
	for _, s := range sifters {
		sifting.Go(func() {
			for b := range blocks.full {
				s.siftBlock(b)
				blocks.free <- b.data
			}
		})
	}
	err := reading.Wait()
	close(blocks.full)
	sifting.Wait()
	var tally Tally
	for _, s := range sifters {
		tally.add(s.tally)
	}
	return tally, err
}

// AreIn reports whether a file holds any record.
func AreIn(ctx context.Context, path string) bool {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tally, _ := Read(ctx, []string{path}, time.Time{}, func(*Line) { stop() })
	return tally.Lines > 0
}
