// Package atomicfile replaces files by rename, so that a reader sees the old
// content or the new and never a part.
package atomicfile

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// Write makes path, with mode 0600, from what fill writes. The temporary file's
// name starts with a dot; directory readers skip such names.
func Write(path string, fill func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	err = fill(file)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// WriteJSON stores value as indented JSON. Each of prepare may change the
// file's permissions before it gets its name.
func WriteJSON(path string, value any, prepare ...func(*os.File) error) error {
	return Write(path, func(file *os.File) error {
		for _, step := range prepare {
			if err := step(file); err != nil {
				return err
			}
		}
		encoder := json.NewEncoder(file)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// Public lets everybody read the file.
func Public(file *os.File) error { return file.Chmod(0o644) }
