// Package archive is the user's collection of jobs: where each job's directory
// is, how files get there, and how they are read back.
//
//	<job>/manifest.<attempt>.<node>.json   from the Epilog, where there are hooks
//	<job>/runs/<run>/run.json              one directory for each wrapped task
//	<job>/runs/<run>/window-N.*            its traces and their summaries
package archive

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// ReportFile is the page that "gpuwrap report" keeps in a job's directory.
const ReportFile = "report.html"

// Layout places one user's jobs.
type Layout struct {
	Template   string
	Home, User string
	// Outputs holds a link to each directory that --output named, so that those
	// jobs are found by their ids too.
	Outputs string
}

// UserLayout is the layout of the calling user.
func UserLayout(template string, getenv func(string) string) Layout {
	layout := Layout{Template: template, Home: getenv("HOME"), User: getenv("USER")}
	if layout.Home == "" || layout.User == "" && strings.Contains(template, "{user}") {
		if account, err := user.Current(); err == nil {
			layout.Home, layout.User = cmp.Or(layout.Home, account.HomeDir), cmp.Or(layout.User, account.Username)
		}
	}
	if state := getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		layout.Outputs = filepath.Join(state, "gpuwrap", "outputs")
	} else if layout.Home != "" {
		layout.Outputs = filepath.Join(layout.Home, ".local", "state", "gpuwrap", "outputs")
	}
	return layout
}

// Dir is the directory of one job.
func (l Layout) Dir(cluster, jobID string) (string, error) {
	if l.Home == "" && strings.Contains(l.Template, "{home}") {
		return "", errors.New("the user has no home directory; name a place with --output")
	}
	return filepath.Abs(l.fill(text.FileName(cluster), text.FileName(jobID)))
}

func (l Layout) fill(cluster, jobID string) string {
	return strings.NewReplacer("{home}", l.Home, "{user}", text.FileName(l.User), "{cluster}", cluster, "{job}", jobID).Replace(l.Template)
}

// Remember notes that a job's files are in dir.
func (l Layout) Remember(cluster, jobID, dir string) error {
	if l.Outputs == "" {
		return nil
	}
	// The steps of one job may name different directories.
	digest := fnv.New32a()
	digest.Write([]byte(dir))
	link := filepath.Join(l.Outputs, text.FileName(cluster), fmt.Sprintf("%s@%08x", text.FileName(jobID), digest.Sum32()))
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(dir, link); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Entry is a job in the archive, not yet read.
type Entry struct {
	Cluster, ID string
	Dirs        []string
	// LastStart is when the job's latest run began.
	LastStart time.Time
}

// Entries lists the user's jobs, latest first.
func (l Layout) Entries() []Entry {
	var entries []Entry
	position := map[[2]string]int{}
	add := func(cluster, id, dir string, started time.Time) {
		at, known := position[[2]string{cluster, id}]
		if !known {
			at = len(entries)
			position[[2]string{cluster, id}] = at
			entries = append(entries, Entry{Cluster: cluster, ID: id})
		}
		if entry := &entries[at]; !slices.Contains(entry.Dirs, dir) {
			entry.Dirs = append(entry.Dirs, dir)
			if started.After(entry.LastStart) {
				entry.LastStart = started
			}
		}
	}
	// No path holds a NUL, so these marks survive quoting unmistaken.
	const clusterMark, jobMark = "\x00c", "\x00j"
	marked, _ := filepath.Abs(l.fill(clusterMark, jobMark))
	glob := strings.NewReplacer(clusterMark, "*", jobMark, "*").Replace(quoteGlob(marked))
	fields, err := regexp.Compile("^" + strings.NewReplacer(clusterMark, "(?P<cluster>[^/]+)", jobMark, "(?P<job>[^/]+)").Replace(regexp.QuoteMeta(marked)) + "$")
	dirs, _ := filepath.Glob(glob)
	for _, dir := range dirs {
		if runs, statErr := os.Stat(filepath.Join(dir, job.RunsDir)); statErr == nil && err == nil {
			match := fields.FindStringSubmatch(dir)
			var cluster string
			if at := fields.SubexpIndex("cluster"); at >= 0 {
				cluster = match[at]
			}
			add(cluster, match[fields.SubexpIndex("job")], dir, runs.ModTime())
		}
	}
	for _, link := range l.outputLinks() {
		dir, _ := os.Readlink(link)
		made, err := os.Lstat(link)
		if _, statErr := os.Stat(filepath.Join(dir, job.RunsDir)); statErr == nil && err == nil {
			id, _, _ := strings.Cut(filepath.Base(link), "@")
			add(filepath.Base(filepath.Dir(link)), id, dir, made.ModTime())
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.LastStart.Compare(a.LastStart), cmp.Compare(b.ID, a.ID)) })
	return entries
}

func (l Layout) outputLinks() []string {
	if l.Outputs == "" {
		return nil
	}
	links, _ := filepath.Glob(filepath.Join(quoteGlob(l.Outputs), "*", "*@*"))
	return links
}

func quoteGlob(path string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(path)
}
