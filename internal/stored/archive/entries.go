package archive

import (
	"cmp"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Entry is a job in the archive, not yet read.
type Entry struct {
	Cluster, ID string
	Dirs        []string
	// LastStart is when the job's latest run began.
	LastStart time.Time
}

// Entries lists the user's jobs, latest first.
func (l Layout) Entries() []Entry { return l.entriesMatching("*") }

// Latest reads the user's latest jobs one by one, up to limit. It also says how many older ones there are.
func (l Layout) Latest(limit int) (jobs iter.Seq[*Contents], older int) {
	entries := l.Entries()
	older = max(len(entries)-limit, 0)
	jobs = func(yield func(*Contents) bool) {
		dirs := dirCache{}
		for _, entry := range entries[:len(entries)-older] {
			contents := &Contents{}
			contents.addRuns(contents.readEntry(entry, dirs))
			contents.sortRuns()
			if !yield(contents) {
				return
			}
		}
	}
	return jobs, older
}

// entriesMatching lists the jobs whose ids match any of the patterns, latest first.
func (l Layout) entriesMatching(jobGlobs ...string) []Entry {
	found := entrySet{}
	for _, jobGlob := range jobGlobs {
		l.findByTemplate(jobGlob, found)
		l.findByOutputLink(jobGlob, found)
		l.findUnwrapped(jobGlob, found)
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		entries = append(entries, *entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(b.LastStart.Compare(a.LastStart), cmp.Compare(b.ID, a.ID), cmp.Compare(a.Cluster, b.Cluster))
	})
	return entries
}

func (l Layout) findByTemplate(jobGlob string, found entrySet) {
	marked := l.marked()
	groups := strings.NewReplacer(clusterMark, "(?P<cluster>[^/]+)", jobMark, "(?P<job>[^/]+)")
	fields, err := regexp.Compile("^" + groups.Replace(regexp.QuoteMeta(marked)) + "$")
	if err != nil || !strings.Contains(marked, jobMark) {
		return
	}
	dirs, _ := filepath.Glob(globFor(marked, jobGlob))
	for _, dir := range dirs {
		runs, err := os.Stat(filepath.Join(dir, job.RunsDir))
		match := fields.FindStringSubmatch(dir)
		if err != nil || match == nil {
			continue
		}
		var cluster string
		if at := fields.SubexpIndex("cluster"); at >= 0 {
			cluster = match[at]
		}
		found.add(cluster, match[fields.SubexpIndex("job")], dir, runs.ModTime())
	}
}

func (l Layout) findUnwrapped(jobGlob string, found entrySet) {
	if l.UsageTemplate == "" || l.UsageTemplate == l.Template {
		return
	}
	l.Template = l.UsageTemplate
	l.withAccount().findByTemplate(jobGlob, found)
}

func (l Layout) findByOutputLink(jobGlob string, found entrySet) {
	if l.Outputs == "" {
		return
	}
	links, _ := filepath.Glob(filepath.Join(quoteGlob(l.Outputs), "*", jobGlob+"@*"))
	for _, link := range links {
		dir, err := os.Readlink(link)
		if err != nil || !exists(filepath.Join(dir, job.RunsDir)) {
			continue
		}
		if info, err := os.Lstat(link); err == nil {
			id, _, _ := strings.Cut(filepath.Base(link), "@")
			found.add(filepath.Base(filepath.Dir(link)), id, dir, info.ModTime())
		}
	}
}

type entryKey struct{ cluster, id string }

// entrySet gathers the directories of each job.
type entrySet map[entryKey]*Entry

func (s entrySet) add(cluster, id, dir string, started time.Time) {
	key := entryKey{cluster, id}
	if s[key] == nil {
		s[key] = &Entry{Cluster: cluster, ID: id}
	}
	entry := s[key]
	if slices.Contains(entry.Dirs, dir) {
		return
	}
	entry.Dirs = append(entry.Dirs, dir)
	if started.After(entry.LastStart) {
		entry.LastStart = started
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
