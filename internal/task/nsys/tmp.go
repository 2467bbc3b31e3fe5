package nsys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// FixedTempDir takes a few small files of nsys's, whatever TMPDIR says.
const FixedTempDir = "/tmp"

// CheckTempDir finds out whether a small file can be written in a directory. nsys's own
// complaint names neither the directory nor the reason.
func CheckTempDir(dir string) error {
	file, err := os.CreateTemp(dir, "gpuwrap-probe-")
	if err == nil {
		// A disk that is nearly full still takes an empty file.
		_, err = file.Write(make([]byte, 4096))
		err = errors.Join(err, file.Close())
		_ = os.Remove(file.Name())
	}
	if failed, is := errors.AsType[*fs.PathError](err); is {
		return fmt.Errorf("nsys needs a small file in %s, whatever TMPDIR says: %w", dir, failed.Err)
	}
	return err
}
