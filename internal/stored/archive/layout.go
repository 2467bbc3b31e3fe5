// Package archive is the user's collection of jobs: where each job's directory
// is, how files get there, how they are read back, and the quota on raw traces.
//
//	<job>/manifest.<attempt>.<node>.json   from the Epilog, where there are hooks
//	<job>/runs/<run>/run.json              one directory for each wrapped task
//	<job>/runs/<run>/window-N.*            its traces and their summaries
//
// An archive may have been unpacked from anybody's tarball. So a path in a stored file,
// or a link, may lead to something to read, but never to a place to write or delete.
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
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// ReportFile is the page that "gpuwrap report" keeps in a job's directory.
const ReportFile = "report.html"

// Layout places one user's jobs. It comes from the user's settings, never from a stored file.
type Layout struct {
	// Template is the archive setting, and RawTemplate is raw_archive, which may be empty.
	Template, RawTemplate string
	// UsageTemplate, if set, is where the Epilog files unwrapped jobs, whatever the user's own Template.
	UsageTemplate string
	Home, User    string
	// Outputs holds a link to each directory that --output named, so that those
	// jobs are found by their ids too.
	Outputs string
}

// UserLayout is the layout of the calling user.
func UserLayout(template string, getenv func(string) string) Layout {
	layout := Layout{Template: template, Home: getenv("HOME"), User: getenv("USER")}
	lacksUser := layout.User == "" && strings.Contains(template, "{user}")
	if layout.Home == "" || lacksUser {
		layout = layout.withAccount()
	}
	if state := getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		layout.Outputs = filepath.Join(state, "gpuwrap", "outputs")
	} else if layout.Home != "" {
		layout.Outputs = filepath.Join(layout.Home, ".local", "state", "gpuwrap", "outputs")
	}
	return layout
}

// withAccount takes what the environment did not say from the user database.
func (l Layout) withAccount() Layout {
	if account, err := user.Current(); err == nil {
		l.Home = cmp.Or(l.Home, account.HomeDir)
		l.User = cmp.Or(l.User, account.Username)
	}
	return l
}

// Dir is the directory of one job.
func (l Layout) Dir(cluster, jobID string) (string, error) {
	if l.Home == "" && strings.Contains(l.Template, "{home}") {
		return "", errors.New("the user has no home directory; name a place with --output")
	}
	return filepath.Abs(l.fill(text.FileName(cluster), text.FileName(jobID)))
}

// RawDir is where raw_archive sends a run's raw traces, or "".
func (l Layout) RawDir(run *job.Run) string {
	if l.RawTemplate == "" {
		return ""
	}
	l.Template = l.RawTemplate
	if l.User == "" && strings.Contains(l.Template, "{user}") {
		l = l.withAccount()
	}
	dir, err := l.Dir(run.Manifest.Cluster, run.JobID())
	if err != nil {
		return ""
	}
	return filepath.Join(dir, run.DirName())
}

// Destination is where to archive a run that was found on a node. The places that its record
// names count only if the user's settings, or a remembered --output, name them too.
// rawDir is empty if the raw traces belong in runDir.
func (l Layout) Destination(run *job.Run) (runDir, rawDir string, err error) {
	cluster := run.Manifest.Cluster
	if l.Remembers(cluster, run.JobID(), run.Archive) {
		return filepath.Join(run.Archive, job.RunsDir, run.DirName()), "", nil
	}
	jobDir, err := l.Dir(cluster, run.JobID())
	if err != nil {
		return "", "", err
	}
	if run.RawDir == l.RawDir(run) {
		rawDir = run.RawDir
	}
	return filepath.Join(jobDir, job.RunsDir, run.DirName()), rawDir, nil
}

func (l Layout) fill(cluster, jobID string) string {
	fields := strings.NewReplacer("{home}", l.Home, "{user}", text.FileName(l.User), "{cluster}", cluster, "{job}", jobID)
	return fields.Replace(l.Template)
}

// No path holds a NUL, so these marks pass through quoting and match nothing else.
const (
	clusterMark = "\x00c"
	jobMark     = "\x00j"
)

// marked is the path of a job's directory, with marks in place of the cluster and the job.
func (l Layout) marked() string {
	path, _ := filepath.Abs(l.fill(clusterMark, jobMark))
	return path
}

// globFor turns a marked path into a pattern for any cluster, and for the jobs that match jobGlob.
func globFor(marked, jobGlob string) string {
	return strings.NewReplacer(clusterMark, "*", jobMark, jobGlob).Replace(quoteGlob(marked))
}

var globQuoter = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func quoteGlob(path string) string { return globQuoter.Replace(path) }

// Remember notes that --output put a job's files in dir.
func (l Layout) Remember(cluster, jobID, dir string) error {
	if l.Outputs == "" {
		return nil
	}
	link := l.outputLink(cluster, jobID, dir)
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(dir, link); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Remembers reports whether Remember was called with these arguments.
func (l Layout) Remembers(cluster, jobID, dir string) bool {
	target, err := os.Readlink(l.outputLink(cluster, jobID, dir))
	return l.Outputs != "" && err == nil && target == dir
}

// outputsOf lists the directories that Remember was given for a job.
func (l Layout) outputsOf(cluster, jobID string) (dirs []string) {
	if l.Outputs == "" {
		return nil
	}
	links, _ := filepath.Glob(filepath.Join(quoteGlob(l.Outputs), text.FileName(cluster), text.FileName(jobID)+"@*"))
	for _, link := range links {
		if dir, err := os.Readlink(link); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// outputLink has a digest of dir in its name, as the steps of one job may name different directories.
func (l Layout) outputLink(cluster, jobID, dir string) string {
	digest := fnv.New32a()
	digest.Write([]byte(dir))
	name := fmt.Sprintf("%s@%08x", text.FileName(jobID), digest.Sum32())
	return filepath.Join(l.Outputs, text.FileName(cluster), name)
}

// idLifetime is less than Slurm takes to reuse a job id, and more than a job waits in the queue.
const idLifetime = 30 * 24 * time.Hour

// JobOfElement returns the job id under which an element of an array, such as 123_4, has left a run.
func (l Layout) JobOfElement(cluster, element string) (id int, isKnown bool) {
	dir, err := l.Dir(cluster, element)
	if err != nil {
		return 0, false
	}
	for _, name := range runNames([]string{dir}) {
		// A large step has thousands of other tasks, which would all say the same.
		if !strings.Contains(name, "-task0-") {
			continue
		}
		run, err := ReadRun(filepath.Join(dir, job.RunsDir, name))
		if err == nil && run.JobID() == element && time.Since(run.UpdatedAt) < idLifetime {
			id, err = strconv.Atoi(run.Manifest.Job)
			return id, err == nil
		}
	}
	return 0, false
}
