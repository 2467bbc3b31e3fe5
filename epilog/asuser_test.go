package epilog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// unknownUID is in no user database.
const unknownUID = 1999999999

func script(t *testing.T, body string) string {
	return WriteFile(t, t.TempDir()+"/gpuwrap", "#!/bin/sh\n"+body)
}

func ownOrder() Order {
	return Order{Format: job.Format, Task: measure, Manifest: job.Manifest{User: "ann", UID: os.Geteuid(), GID: -1}}
}

func TestTheChildGetsItsOrderAndNoneOfRootsVariables(t *testing.T) {
	t.Setenv("ROOTS_OWN", "1")
	program := script(t, `/bin/cat >"$0.order"; echo "$* as $USER in $(pwd)$ROOTS_OWN" >"$0.call"; echo 42`)
	left, err := sendOrder(t.Context(), program, ownOrder())
	Must(t, err)
	Equal(t, "bytes left", left, 42)
	Equal(t, "the call", Content(t, program+".call"), "hook drain as ann in /\n")
	Contains(t, Content(t, program+".order"), `"task":"measure"`)
}

func TestTheChildsAnswerIsNotTrusted(t *testing.T) {
	for name, c := range map[string]struct {
		body, err string
		left      int64
	}{
		"a failure":       {"echo 9; echo 'gpuwrap: disk full' >&2; exit 1", "disk full", 9},
		"a silent death":  {"kill -9 $$", "signal: killed", 0},
		"a negative size": {"echo -5; exit 1", "exit status 1", 0},
		"a huge size":     {"echo 9223372036854775807; exit 1", "exit status 1", 1<<50 - 1},
		"a long message":  {"printf %05000d 0 >&2; exit 1", strings.Repeat("0", 1000), 0},
	} {
		left, err := sendOrder(t.Context(), script(t, c.body), ownOrder())
		Equal(t, name+": bytes left", left, c.left)
		Equal(t, name+": error", fmt.Sprint(err), c.err)
	}
}

func TestAChildThatHangsIsGivenUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := sendOrder(ctx, script(t, "echo slow >&2; exec /bin/sleep 600"), ownOrder())
	Equal(t, "it gave no answer", errors.Is(err, subprocess.ErrNoAnswer), true)
}

func TestAUserWithNoKnownGroupGetsNoChild(t *testing.T) {
	_, err := sendOrder(t.Context(), script(t, "echo 0"), Order{Manifest: job.Manifest{UID: unknownUID, GID: -1}})
	Fails(t, err, "the group of user 1999999999 is unknown")
}

func TestTheUserDatabaseFillsInWhatTheManifestLacks(t *testing.T) {
	root, err := user.LookupId("0")
	Must(t, err)
	found := lookUp(job.Manifest{UID: 0, GID: -1})
	Equal(t, "name", found.name, root.Username)
	Equal(t, "home", found.home, root.HomeDir)
	Equal(t, "group", strconv.Itoa(found.gid), root.Gid)
	Equal(t, "the job's own group", lookUp(job.Manifest{UID: 0, GID: 7100}).gid, 7100)
}

func TestServeOrder(t *testing.T) {
	order := ownOrder()
	order.Runs = Tree(t, map[string]string{"a/b": "12345"})
	encoded, err := json.Marshal(order)
	Must(t, err)
	var answer strings.Builder
	Must(t, ServeOrder(strings.NewReader(string(encoded)), &answer))
	Equal(t, "the answer", answer.String(), "5\n")
	Equal(t, "no input is no order", errors.Is(ServeOrder(strings.NewReader(""), &answer), ErrNoOrder), true)
}
