package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// SiteFile is the administrator's configuration. It is optional.
const SiteFile = "/etc/gpuwrap/gpuwrap.toml"

var errSiteOnly = errors.New("can be set only in " + SiteFile)

// author is whose file is being read.
type author bool

const (
	bySite author = true
	byUser author = false
)

// ForHook reads only the site's file, and only if nobody else can write it.
// The settings are usable even with an error: what is wrong keeps its default.
func ForHook(path string) (Config, error) {
	c := Default()
	if othersCanChange(path) {
		return c, fmt.Errorf("%s is ignored, because users other than root can write it or its directory", path)
	}
	err := c.readFile(path, bySite)
	return c, err
}

func othersCanChange(path string) bool {
	file, err := os.Stat(path)
	if err != nil || path == os.DevNull {
		return false
	}
	if safefile.OthersCanWrite(file) {
		return true
	}
	dir, err := os.Stat(filepath.Dir(path))
	return err == nil && safefile.OthersCanReplace(dir)
}

// ForUser layers the user's file and variables over the site's file. A fault in
// the site's file goes to warn, since the user cannot mend it; a fault of the
// user's own is the error.
func ForUser(siteFile string, getenv func(string) string, warn func(error)) (Config, error) {
	c := Default()
	if err := c.readFile(siteFile, bySite); err != nil && !isEmptyMountPoint(filepath.Dir(siteFile)) {
		warn(err)
	}
	if c.ArchiveUsage {
		c.UsageArchive = c.Archive
	}
	if path := userFile(getenv); path != "" {
		// A home that this node cannot enter is no fault in the user's settings.
		if _, err := os.Stat(path); err == nil {
			if err := c.readFile(path, byUser); err != nil {
				return c, err
			}
		}
	}
	err := c.readVariables(getenv)
	return c, err
}

// ForUserLeniently is ForUser for somebody who has not asked for gpuwrap. Whatever is wrong is passed over, and the rest applies.
func ForUserLeniently(siteFile string, getenv func(string) string) Config {
	c := ForSite(siteFile)
	if path := userFile(getenv); path != "" {
		_ = c.readFile(path, byUser)
	}
	for _, setting := range Settings() {
		_ = c.readVariable(setting, getenv)
	}
	return c
}

// ForSite returns what is valid in the site's file, for a process that has no privilege.
func ForSite(siteFile string) Config {
	c := Default()
	_ = c.readFile(siteFile, bySite)
	return c
}

// isEmptyMountPoint recognises what enroot leaves in a container when the node lacks a directory that was to be mounted.
func isEmptyMountPoint(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode().Perm() == 0 && safefile.IsOwn(dir)
}

func (c *Config) readVariables(getenv func(string) string) error {
	for _, setting := range Settings() {
		if err := c.readVariable(setting, getenv); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) readVariable(setting Setting, getenv func(string) string) error {
	value := getenv(setting.Variable())
	if value == "" {
		return nil
	}
	if setting.Form == SiteOnly {
		return fmt.Errorf("%s %w", setting.Variable(), errSiteOnly)
	}
	if err := setting.Set(c, setting.split(value)...); err != nil {
		return fmt.Errorf("%s: %w", setting.Variable(), err)
	}
	return nil
}

// userFile returns "" for a user with no home.
func userFile(getenv func(string) string) string {
	dir := getenv("XDG_CONFIG_HOME")
	if dir == "" {
		if getenv("HOME") == "" {
			return ""
		}
		dir = filepath.Join(getenv("HOME"), ".config")
	}
	return filepath.Join(dir, "gpuwrap", "gpuwrap.toml")
}
