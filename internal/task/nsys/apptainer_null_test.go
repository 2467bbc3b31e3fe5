package nsys

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// Apptainer binds with nodev, so that every write to /dev/null in the container would fail.
func TestApptainerKeepsItsOwnDevNull(t *testing.T) {
	set := ForApptainer("APPTAINER", nil, environ.List{"NVLOG_CONFIG_FILE=/dev/null"}, "/work/tmp")
	Equal(t, "the variable inside", set.Get("APPTAINERENV_NVLOG_CONFIG_FILE"), "/dev/null")
	Equal(t, "it is bound", strings.Contains(set.Get("APPTAINER_MOUNT"), "/dev/null"), false)
}
