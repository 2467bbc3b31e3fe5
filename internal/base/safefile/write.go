// Package safefile is gpuwrap's one way to the files that others may read,
// change or have damaged: replacing them whole, reading them within bounds,
// locking them, and checking who can write them.
package safefile

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// Step is one thing done to a new file before it gets its name.
type Step func(*os.File) error

// Write replaces path by rename, so that a reader sees the old content or the new and
// never a part. The file has mode 0600 unless a step changes that. Its temporary name
// starts with a dot; directory readers skip such names.
func Write(path string, steps ...Step) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	return finish(file, path, steps)
}

// WriteNamed is Write for a path that the user chose. The file's mode follows the umask, and a link or a device stays in place.
func WriteNamed(path string, write Step) error {
	const anybody = 0o666
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, anybody)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	file, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".gpuwrap-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, anybody)
	if cause, isAboutPath := errors.AsType[*os.PathError](err); isAboutPath {
		cause.Path = path
		return cause
	}
	return finish(file, path, []Step{write})
}

// finish does the steps to a temporary file, and renames it.
func finish(file *os.File, path string, steps []Step) (err error) {
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i](file)
	}
	closeErr := file.Close()
	if err == nil {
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

// WriteDurably is Write for a file that must outlive a crash of the node.
func WriteDurably(path string, steps ...Step) error {
	synced := append(append([]Step{}, steps...), (*os.File).Sync)
	if err := Write(path, synced...); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// WriteJSON is Write for a value.
func WriteJSON(path string, value any, steps ...Step) error {
	return Write(path, append([]Step{JSON(value)}, steps...)...)
}

// JSON is the step that writes a value as indented JSON.
func JSON(value any) Step {
	return func(file *os.File) error {
		encoder := json.NewEncoder(file)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
}

// Public is the step that lets everybody read the file.
func Public(file *os.File) error { return file.Chmod(0o644) }

// SyncDir makes the names in a directory outlive a crash of the node.
func SyncDir(path string) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	// Some network file systems cannot sync a directory, and have no need to.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
