package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Selection is what the arguments of a command such as "report" name.
type Selection struct {
	Contents
	// Files are loose trace files, in the order given.
	Files []string
}

// Select resolves job ids, archives and trace files. With no argument it takes
// the user's latest job. An id that several clusters know means the one on
// cluster, and else the latest.
func (l Layout) Select(args []string, cluster string) Selection {
	var s Selection
	if len(args) == 0 {
		if entries := l.Entries(); len(entries) > 0 {
			s.AddEntry(entries[0], "")
		} else {
			s.Problems = append(s.Problems, fmt.Errorf("no jobs yet in %s; run one with: gpuwrap -- COMMAND", l.place()))
		}
	}
	for _, arg := range args {
		info, err := os.Stat(arg)
		switch id, step, isJob := ParseJob(arg); {
		case err == nil && info.IsDir() && IsArchive(arg):
			dir, _ := filepath.Abs(arg)
			s.Add(dir, nil)
		case isJob && (err != nil || info.IsDir()):
			err = l.addJob(&s, id, step, cluster)
		case err == nil && info.IsDir():
			err = s.addTraceDir(arg)
		case err == nil:
			s.Files = append(s.Files, arg)
		case errors.Is(err, fs.ErrNotExist):
			err = fmt.Errorf("%s is neither a file nor a job id", arg)
		}
		if err != nil {
			s.Problems = append(s.Problems, err)
		}
	}
	// Traces outlive a damaged record.
	for _, dir := range s.Damaged {
		_ = s.addTraceDir(dir)
	}
	return s
}

func (l Layout) place() string { return l.fill("*", "*") }

// ParseJob splits 123, 123_4, 123.2 and the ids of local runs.
func ParseJob(arg string) (id, step string, ok bool) {
	if strings.HasPrefix(arg, job.LocalCluster+"-") {
		return arg, "", !strings.ContainsAny(arg, "/.")
	}
	id, step, hasStep := strings.Cut(arg, ".")
	isNumber := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	array, element, inArray := strings.Cut(id, "_")
	validStep := isNumber(step) || slices.Contains([]string{"batch", "interactive", "shell"}, step)
	return id, step, isNumber(array) && (!inArray || isNumber(element)) && (!hasStep || validStep)
}

// NamesAStep reports whether an argument is of the form 123.2.
func NamesAStep(arg string) bool {
	_, step, isJob := ParseJob(arg)
	return isJob && step != ""
}

func (l Layout) addJob(s *Selection, id, step, cluster string) error {
	entries := l.Entries()
	matches := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.ID != id && !strings.HasPrefix(e.ID, id+"_") })
	if len(matches) == 0 {
		matches = elementWithOwnID(entries, id)
	}
	if len(matches) == 0 {
		return fmt.Errorf("job %s is not in %s; \"gpuwrap ls\" lists the jobs that ran under gpuwrap", id, l.place())
	}
	if !slices.ContainsFunc(matches, func(e Entry) bool { return e.Cluster == cluster }) {
		cluster = matches[0].Cluster
	}
	before := len(s.Runs)
	for _, entry := range matches {
		if entry.Cluster == cluster {
			s.AddEntry(entry, step)
		}
	}
	if len(s.Runs) == before && step != "" {
		return fmt.Errorf("step %s of job %s did not run under gpuwrap", step, id)
	}
	return nil
}

// elementWithOwnID finds an array element by the job id that Slurm also gives it.
func elementWithOwnID(entries []Entry, id string) []Entry {
	for _, entry := range entries {
		if !strings.Contains(entry.ID, "_") {
			continue
		}
		var contents Contents
		if contents.AddEntry(entry, ""); len(contents.Runs) > 0 && contents.Runs[0].Manifest.Job == id {
			return []Entry{entry}
		}
	}
	return nil
}

// addTraceDir takes each capture in a plain directory once, in its most
// finished form.
func (s *Selection) addTraceDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	files := map[string]string{}
	for _, forms := range [][]string{{".qdstrm", ".nsys-rep", ".sqlite"}, {".json.gz", ".json"}} {
		for _, extension := range forms {
			for _, entry := range entries {
				if stem, ok := strings.CutSuffix(entry.Name(), extension); ok && !strings.HasPrefix(stem, ".") && !isRecord(entry.Name()) {
					files[stem+forms[0]] = filepath.Join(dir, entry.Name())
				}
			}
		}
	}
	// Ray keeps these three levels below its temporary directory, and people gather them by node.
	for pattern, depth := quoteGlob(dir), 0; depth <= 5; pattern, depth = filepath.Join(pattern, "*"), depth+1 {
		exports, _ := filepath.Glob(filepath.Join(pattern, RayExportPrefix+"*"))
		for _, path := range exports {
			// session_latest is a link to a session that is found anyway.
			if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasSuffix(path, ".json.gz") {
				files[target] = path
			}
		}
		if len(files) > 0 {
			break
		}
	}
	if len(files) == 0 {
		return fmt.Errorf("%s is not a job's archive, and holds no trace files", dir)
	}
	first := len(s.Files)
	for _, path := range files {
		s.Files = append(s.Files, path)
	}
	// By length first, so that rank10 follows rank9.
	slices.SortFunc(s.Files[first:], func(a, b string) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		return strings.Compare(a, b)
	})
	return nil
}

// RayExportPrefix starts the names of Ray's task export files, rotated or not.
const RayExportPrefix = "event_EXPORT_TASK"

// IsRayExport recognises one by its name.
func IsRayExport(name string) bool { return strings.HasPrefix(name, RayExportPrefix) }

func isRecord(name string) bool {
	isManifest, _ := filepath.Match(job.ManifestPattern, name)
	return name == job.RunFile || isManifest || strings.HasSuffix(name, job.SummaryExt)
}
