package config

import (
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestLeniencyKeepsEveryValidSetting(t *testing.T) {
	home := Tree(t, map[string]string{"site.toml": "keep = true\nnonsense", ".config/gpuwrap/gpuwrap.toml": "profil = 'off'\nlabel = 'mine'"})
	c := ForUserLeniently(home+"/site.toml", Getenv("HOME="+home+" GPUWRAP_DELAY=soon GPUWRAP_STACKS=false GPUWRAP_ENABLED=false"))
	Equal(t, "the site's keep", c.Keep, true)
	Equal(t, "the user's label", c.Label, "mine")
	Equal(t, "stacks, whose variable follows a wrong one", c.Stacks, false)
	Equal(t, "what only the site may set", c.Enabled, true)
}
