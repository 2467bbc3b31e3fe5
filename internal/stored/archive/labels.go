package archive

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// recentJobs is how far back a label is looked for, if the argument is more likely a mistyped job or path.
	recentJobs = 256
	allJobs    = math.MaxInt
	// maxChoices and choiceWidth bound the runs and labels that an error lists.
	maxChoices  = 12
	choiceWidth = 40
)

// labelSearch reads the user's jobs from the latest back, and no further than it has to. Several arguments share one.
type labelSearch struct {
	isStarted bool
	entries   []Entry
	// read counts the entries that have been read, and latest gives the first of them that has each label.
	read   int
	latest map[string]Entry
	// recent lists the first few labels that were met.
	recent []string
	dirs   dirCache
}

// find returns the latest job that has a run with the label, looking at about limit jobs at most.
func (s *labelSearch) find(layout Layout, label string, limit int) (entry Entry, found bool) {
	if !s.isStarted {
		*s = labelSearch{isStarted: true, entries: layout.Entries(), latest: map[string]Entry{}, dirs: dirCache{}}
	}
	for {
		entry, found = s.latest[label]
		if found || s.read >= min(limit, len(s.entries)) {
			return entry, found
		}
		// The batches start small, as the label is usually in one of the last few jobs.
		size := min(s.read+1, batchSize, len(s.entries)-s.read)
		s.readBatch(s.entries[s.read : s.read+size])
	}
}

func (s *labelSearch) readBatch(batch []Entry) {
	s.dirs.readAhead(batch)
	for _, entry := range batch {
		for _, dir := range entry.Dirs {
			for _, run := range s.dirs.read(dir).runsByJob[entry.ID] {
				s.note(run.Label, entry)
			}
		}
	}
	s.read += len(batch)
}

func (s *labelSearch) note(label string, entry Entry) {
	if _, known := s.latest[label]; known || label == "" {
		return
	}
	s.latest[label] = entry
	if len(s.recent) < maxChoices {
		s.recent = append(s.recent, label)
	}
}

// hint lists what the user may have meant by a label that was not found.
func (s *labelSearch) hint(label string) string {
	if len(s.latest) == 0 {
		return ""
	}
	var quoted []string
	for _, known := range s.recent {
		quoted = append(quoted, quoteLabel(known))
	}
	hint := "; the latest labels are " + strings.Join(quoted, ", ")
	nearest := text.Nearest(label, slices.Sorted(maps.Keys(s.latest)))
	if nearest != "" && !slices.Contains(s.recent, nearest) {
		hint += "; an older one is " + quoteLabel(nearest)
	}
	return hint
}

func quoteLabel(label string) string {
	return text.Printable(text.ShellWord(text.Clip(label, choiceWidth)))
}

// addLabel adds the runs with a label, from the latest job or array that has any. If there is none, it returns otherwise.
func (s *selector) addLabel(label string, limit int, otherwise func() error) error {
	entry, found := s.labels.find(s.layout, label, limit)
	if !found {
		return otherwise()
	}
	entries := []Entry{entry}
	if array, _, inArray := strings.Cut(entry.ID, "_"); inArray {
		entries = slices.DeleteFunc(slices.Clone(s.labels.entries), func(e Entry) bool {
			return e.Cluster != entry.Cluster || !strings.HasPrefix(e.ID, array+"_")
		})
	}
	_, err := s.addEntries(entries, func(runs []Run) ([]Run, error) { return withLabel(runs, label) })
	return err
}

// withLabel picks from the runs of one job. A label may return in each attempt, but must not name several runs of one.
func withLabel(runs []Run, label string) ([]Run, error) {
	picked := keepRuns(runs, func(run Run) bool { return run.Label == label })
	groups := map[int]string{}
	for _, run := range picked {
		group, known := groups[run.Manifest.Attempt]
		if known && group != run.Launch.Group {
			return nil, fmt.Errorf("several runs of job %s have the label %s; name one of them: %s",
				run.JobID(), quoteLabel(label), listLaunches(picked))
		}
		groups[run.Manifest.Attempt] = run.Launch.Group
	}
	return picked, nil
}

// withName picks from the runs of one job, by what follows the colon in 123:NAME.
// An invocation comes first, then an ordinal, and then a label.
func withName(runs []Run, name string) ([]Run, error) {
	at := slices.IndexFunc(runs, func(run Run) bool { return run.Invocation == name })
	if at < 0 {
		at = slices.IndexFunc(runs, func(run Run) bool { return strconv.Itoa(run.Launch.Ordinal) == name })
	}
	if at < 0 {
		return withLabel(runs, name)
	}
	return keepRuns(runs, func(run Run) bool { return run.Launch == runs[at].Launch }), nil
}

func keepRuns(runs []Run, keep func(Run) bool) (kept []Run) {
	for _, run := range runs {
		if keep(run) {
			kept = append(kept, run)
		}
	}
	return kept
}

// listLaunches names the latest of the launches that the runs belong to.
func listLaunches(runs []Run) string {
	var launches []*Launch
	listed := map[*Launch]bool{}
	for _, run := range runs {
		if !listed[run.Launch] {
			listed[run.Launch] = true
			launches = append(launches, run.Launch)
		}
	}
	slices.SortFunc(launches, func(a, b *Launch) int { return a.first.StartedAt.Compare(b.first.StartedAt) })
	earlier := max(len(launches)-maxChoices, 0)
	var names []string
	for _, launch := range launches[earlier:] {
		about := text.Clip(cmp.Or(launch.Label, launch.first.Program), choiceWidth)
		names = append(names, fmt.Sprintf("%s (%s, %s)", launch.Name, about, launch.first.StartedAt.Local().Format(time.TimeOnly)))
	}
	if earlier > 0 {
		names = append(names, "and "+units.Plural(earlier, "earlier run"))
	}
	return text.Printable(strings.Join(names, ", "))
}

// mayBeATrace goes by a file's name. A plain .json is as likely to be a program's settings or results.
func mayBeATrace(path string) bool {
	name := filepath.Base(path)
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
	return slices.ContainsFunc([]string{job.StreamExt, job.ReportExt, job.ExportExt, ".gz", ".zst", ".xz", ".bz2", ".tar", ".zip", ".pb", "trace.json"}, hasSuffix)
}
