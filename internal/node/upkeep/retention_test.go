package upkeep

import (
	"os"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func settingsIn(path string) (config.Config, error) {
	node, err := NewNode(path, Getenv(""), Log{})
	return node.Config, err
}

func TestNoMistakeInTheSettingsCostsTheSiteItsRecords(t *testing.T) {
	const forEver = 0
	for content, want := range map[string]time.Duration{
		`record_retention = "30d"`: 30 * 24 * time.Hour,
		`record_retention = 0`:     forEver,
		`record_retention = 400`:   forEver,
		`record_retention = "5y"`:  forEver,
		`record_retension = "9d"`:  forEver,
		`not toml`:                 forEver,
	} {
		settings, _ := settingsIn(WriteFile(t, t.TempDir()+"/site.toml", content))
		Equal(t, content, settings.RecordRetention, want)
	}
	path := WriteFile(t, t.TempDir()+"/site.toml", "record_retention = 400")
	_, err := settingsIn(path)
	Fails(t, err, "days such as 400d")

	Must(t, os.Chmod(path, 0o666))
	settings, _ := settingsIn(path)
	Equal(t, "under a file that is ignored", settings.RecordRetention, forEver)
}
