package records

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Prune removes a node's files whose last moment is older than retention, where 0 is for ever.
// It is for a site without a shared directory. With one, Ship does this.
func Prune(dir string, retention time.Duration) error {
	if safefile.CheckOwnDir(dir) != nil {
		return nil // Append says what is wrong with it
	}
	return removeExpired(dir, listDays(dir, listNodes(dir)), retention)
}

func removeExpired(dir string, days []dayFile, retention time.Duration) (err error) {
	for _, day := range days {
		if !day.hasExpired(retention) {
			continue
		}
		if failure := os.Remove(filepath.Join(dir, day.name)); !os.IsNotExist(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (d dayFile) hasExpired(retention time.Duration) bool {
	return retention > 0 && time.Since(d.date.AddDate(0, 0, 1)) > retention
}
