package records

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const standardInput = "-"

// input is a file to read.
type input struct {
	path string
	// wasListed means that it was found in a directory, and may have been pruned or rotated since.
	wasListed bool
}

// inputFinder walks the paths that a reading was given.
type inputFinder struct {
	since time.Time
	found chan<- input
}

func findInputs(ctx context.Context, paths []string, since time.Time, found chan<- input) error {
	finder := inputFinder{since: since, found: found}
	for i, path := range paths {
		// Two readers of standard input would each get pieces of its lines.
		if path == standardInput && slices.Index(paths, path) < i {
			continue
		}
		if err := finder.follow(ctx, input{path: path}, nil); err != nil {
			return err
		}
	}
	return nil
}

// follow passes on a file, or walks a directory. parents are the directories that led to it.
func (f inputFinder) follow(ctx context.Context, in input, parents []fs.FileInfo) error {
	if in.path == standardInput {
		return f.pass(ctx, in)
	}
	info, err := os.Stat(in.path)
	switch {
	case err != nil:
		return in.explain(err)
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		return nil // a link that leads in a circle
	case info.IsDir():
		return f.walk(ctx, in, append(parents, info))
	case in.wasListed && !info.Mode().IsRegular():
		return nil // a pipe that nobody named might never end
	}
	return f.pass(ctx, in)
}

func (f inputFinder) walk(ctx context.Context, dir input, parents []fs.FileInfo) error {
	entries, err := os.ReadDir(dir.path)
	if err != nil {
		return dir.explain(err)
	}
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || name == "lost+found" || f.isTooEarly(name) {
			continue
		}
		child := input{path: filepath.Join(dir.path, name), wasListed: true}
		if entry.Type().IsRegular() {
			err = f.pass(ctx, child)
		} else {
			err = f.follow(ctx, child, parents)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isTooEarly reports whether a name is that of a day's file whose jobs had all ended before since.
// It allows a day more, as a syslog server may name its files by the local date.
func (f inputFinder) isTooEarly(name string) bool {
	date, _, isDayFile := strings.Cut(name, ".jsonl")
	day, err := time.Parse(time.DateOnly, date)
	return isDayFile && err == nil && !day.AddDate(0, 0, 2).After(f.since)
}

func (f inputFinder) pass(ctx context.Context, in input) error {
	select {
	case f.found <- in:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in input) name() string {
	if in.path == standardInput {
		return "standard input"
	}
	return in.path
}

// explain words an error from reading. It returns nil for a listed file that has gone.
func (in input) explain(err error) error {
	if in.wasListed && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if withPath, hasPath := errors.AsType[*fs.PathError](err); hasPath {
		err = withPath.Err
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read %s: %w; the site's records are for root and for their files' group", in.name(), err)
	}
	return fmt.Errorf("cannot read %s: %w", in.name(), err)
}
