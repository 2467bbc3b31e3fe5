package upkeep

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
)

// mappingName matches the file of a GPU, such as 0, or of a MIG instance, such as 0.2.
var mappingName = text.Pattern(`^[0-9]+(\.[0-9]+)?$`)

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
	files := jobsByFile(reservations)
	// A free GPU's file is emptied and not removed, because a file that vanishes would fail a scrape.
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		_, inUse := files[entry.Name()]
		if !inUse && mappingName().MatchString(entry.Name()) {
			files[entry.Name()] = ""
		}
	}
	for name, jobs := range files {
		err = errors.Join(err, writeIfChanged(filepath.Join(dir, name), jobs))
	}
	return err
}

// jobsByFile gives the content of each GPU's file, by the file's name.
func jobsByFile(reservations []ledger.Reservation) map[string]string {
	files := map[string]string{}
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
	return files
}

func writeIfChanged(path, content string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return nil
	}
	fill := func(file *os.File) error {
		_, err := file.WriteString(content)
		return err
	}
	return safefile.Write(path, fill, safefile.Public)
}
