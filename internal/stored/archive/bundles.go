package archive

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// LooseFile is one of a Selection's Files.
type LooseFile struct {
	// Path is where to read it, Name what to call it, and Argument what selects it on a command line.
	// They differ for a file that was unpacked from a bundle.
	Path, Name, Argument string
}

// bundle is a tar or zip file, and the directory that it was unpacked in.
type bundle struct{ path, dir string }

// Origin describes one of the Files.
func (s Selection) Origin(path string) LooseFile {
	for _, b := range s.bundles {
		if member, isMember := strings.CutPrefix(path, b.dir+"/"); isMember {
			return LooseFile{Path: path, Name: b.path + "/" + member, Argument: b.path}
		}
	}
	return LooseFile{Path: path, Name: path, Argument: path}
}

// Unpack replaces each tar or zip file among the Files by the traces or the jobs in it. Those last until remove is called.
func (s *Selection) Unpack(ctx context.Context, tempDir string) (remove func()) {
	named := s.Files
	s.Files = nil
	runs := len(s.Runs)
	for _, path := range named {
		if file, err := tracefile.Identify(path); err == nil && file.Format.IsBundle() {
			s.addBundle(ctx, path, file.Format, tempDir)
		} else {
			s.Files = append(s.Files, path)
		}
	}
	s.skipUnpackedCopies()
	if len(s.Runs) > runs {
		s.sortRuns()
		NameLaunches(s.Runs)
	}
	return func() {
		for _, b := range s.bundles {
			_ = os.RemoveAll(b.dir)
		}
	}
}

// skipUnpackedCopies is for a bundle that has been unpacked where it lies. Its members are then the same as the files beside it.
func (s *Selection) skipUnpackedCopies() {
	if len(s.bundles) == 0 {
		return
	}
	type likeness struct {
		name string
		size int64
	}
	likenessOf := func(path string) (l likeness) {
		if info, err := os.Stat(path); err == nil {
			l = likeness{info.Name(), info.Size()}
		}
		return l
	}
	loose := map[likeness][]string{}
	for _, path := range s.Files {
		if s.Origin(path).Name == path {
			like := likenessOf(path)
			loose[like] = append(loose[like], path)
		}
	}
	s.Files = slices.DeleteFunc(s.Files, func(path string) bool {
		member := s.Origin(path)
		if member.Name == path || slices.Contains(s.FileArguments, member.Argument) {
			return false
		}
		twins := loose[likenessOf(path)]
		at := slices.IndexFunc(twins, func(twin string) bool { return digestOf(twin) == digestOf(path) })
		if at >= 0 {
			s.Skipped = append(s.Skipped, Skipped{member.Name, "a copy of " + twins[at]})
		}
		return at >= 0
	})
}

// digestOf is the file's own path if it cannot be read, so that it equals no other.
func digestOf(path string) string {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return path
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return path
	}
	return string(digest.Sum(nil))
}

func (s *Selection) addBundle(ctx context.Context, path string, format tracefile.Format, tempDir string) {
	dir, err := tracefile.Scratch(tempDir)
	if err != nil {
		s.Problems = append(s.Problems, fmt.Errorf("%s: %w", path, err))
		return
	}
	s.bundles = append(s.bundles, bundle{path, dir})
	leftOut, err := tracefile.Unpack(ctx, path, format, dir)
	if err != nil {
		s.Problems = append(s.Problems, fmt.Errorf("%s: %w", path, err))
	}
	for _, name := range leftOut {
		s.Skipped = append(s.Skipped, Skipped{path + "/" + name, "a link, a special file or a second copy"})
	}
	hasJobs := s.addPackedJobs(path, dir)
	if hasJobs && IsArchive(dir) {
		return
	}
	found, emptiness := traceFilesIn(dir, true)
	switch {
	case emptiness != nil && hasJobs:
		return
	case emptiness != nil && IsPack(path):
		s.Problems = append(s.Problems, fmt.Errorf("%s is a packed report on loose traces; unpack it with tar, and open its %s", path, ReportFile))
	case emptiness != nil && err == nil:
		s.Problems = append(s.Problems, fmt.Errorf("%s holds no trace files%s", path, whyNone(found.skipped)))
	}
	s.Files = append(s.Files, found.files...)
	for _, skipped := range found.skipped {
		if !slices.ContainsFunc(s.Runs, func(run Run) bool { return run.JobDir() == skipped.Path }) {
			s.Skipped = append(s.Skipped, Skipped{s.Origin(skipped.Path).Name, skipped.Reason})
		}
	}
}

// addPackedJobs reads the archives nearest the top of a bundle, as Pack or tar leaves them.
func (s *Selection) addPackedJobs(path, dir string) (found bool) {
	first := len(s.Runs)
	for depth := range maxLooseDepth + 1 {
		matches, _ := filepath.Glob(quoteGlob(dir) + strings.Repeat("/*", depth)) // the pattern is valid
		for _, match := range matches {
			if IsArchive(match) {
				s.addDir(match, nil)
			}
		}
		if len(s.Runs) > first {
			break
		}
	}
	for i := first; i < len(s.Runs); i++ {
		s.Runs[i].Bundle = path
		// These are places on the packer's machine.
		s.Runs[i].RawDir = ""
		s.Runs[i].WorkDir = ""
	}
	return len(s.Runs) > first
}
