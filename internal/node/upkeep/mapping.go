package upkeep

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
)

var mappingName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`) })

// writeMapping tells dcgm-exporter which jobs have which GPU: a file for each
// GPU or MIG instance, with a job on each line.
func writeMapping(dir string, reservations []ledger.Reservation) error {
	if dir == "" {
		return nil
	}
	if err := os.Mkdir(dir, 0o755); err == nil {
		_ = os.Chmod(dir, 0o755) // whatever slurmd's umask
	}
	if err := safefile.CheckOwnDir(dir); err != nil {
		return err
	}
	// A free GPU's file is emptied: one that vanishes would fail a scrape.
	files := map[string]string{}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if mappingName().MatchString(entry.Name()) {
			files[entry.Name()] = ""
		}
	}
	for _, r := range reservations {
		for _, gpu := range r.GPUs {
			if gpu.Index == nil {
				continue
			}
			name := strconv.Itoa(*gpu.Index)
			if gpu.Instance != nil {
				name += "." + strconv.Itoa(*gpu.Instance)
			}
			if !slices.Contains(strings.Fields(files[name]), r.Job) {
				files[name] += r.Job + "\n"
			}
		}
	}
	for name, jobs := range files {
		path := filepath.Join(dir, name)
		if old, readErr := os.ReadFile(path); readErr == nil && string(old) == jobs {
			continue
		}
		err = errors.Join(err, safefile.Write(path, func(file *os.File) error {
			_, err := file.WriteString(jobs)
			return errors.Join(err, safefile.Public(file))
		}))
	}
	return err
}
