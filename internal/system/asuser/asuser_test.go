package asuser

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func nobody(t *testing.T) *user.User {
	account, err := Find("nobody")
	Want(t, err == nil && os.Geteuid() == 0, "root")
	return account
}

func runScript(t *testing.T, script string, env ...string) Answer {
	answer, err := Run(t.Context(), nobody(t), Environment(nobody(t), env), "/bin/sh", "-c", script)
	Must(t, err)
	return answer
}

func TestTheProgramIsTheUsersAlone(t *testing.T) {
	account := nobody(t)
	answer := runScript(t, `echo $(id -u) $(id -G) $HOME $PWD "[$TOKEN]" $SLURM_CONF`, "HOME=/root", "TOKEN=secret", "SLURM_CONF=/conf")
	Equal(t, "what it has", answer.Output, fmt.Sprintln(account.Uid, account.Gid, account.HomeDir, "/", "[]", "/conf"))

	// The sixth field is the session.
	ids := strings.Fields(runScript(t, `echo $$ $(cut -d' ' -f6 /proc/$$/stat)`).Output)
	Equal(t, "its session", ids[1], ids[0])
}

func TestItInheritsNoDescriptor(t *testing.T) {
	// Unlike Go's own, this one would stay open across exec.
	inherited, err := syscall.Open("/etc/passwd", syscall.O_RDONLY, 0)
	Must(t, err)
	defer syscall.Close(inherited)
	listing := runScript(t, "ls -l /proc/self/fd/").Output
	Contains(t, listing, "0 -> /dev/null", "1 -> pipe:", "2 -> pipe:", "3 -> /memfd:page")
	Equal(t, "it has the caller's file", strings.Contains(listing, "passwd"), false)
}

func TestAllThatItWritesIsHarmless(t *testing.T) {
	answer := runScript(t, `printf 'a\033[2J\n'; printf 'b\r' >&2; printf 'c\302\233' >&3; exit 7`)
	Equal(t, "the answer", answer, Answer{Output: `a\u001b[2J` + "\n", Warnings: `b\u000d`, Page: `c\u009b`, Status: 7})
}

func TestAProgramThatHangsIsGivenUpOn(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := Run(ctx, nobody(t), nil, "/bin/sleep", "600")
	Fails(t, err, "no answer")
}

func TestEscapingKeepsTheMeaningOfJSON(t *testing.T) {
	pieces := []string{"a", "é", `\`, `"`, "\n", "\x1b", "\x7f", "\u009b", "\u202e", "\U000e0001", "😀"}
	random := rand.New(rand.NewPCG(1, 2))
	for range Rounds(2000) {
		var original, decoded string
		for range 8 {
			original += pieces[random.IntN(len(pieces))]
		}
		encoded, _ := json.Marshal(original)
		safe := harmless(string(encoded))
		Must(t, json.Unmarshal([]byte(safe), &decoded))
		Equal(t, "the decoded text", decoded, original)
		Equal(t, "a control character is left", strings.ContainsFunc(safe, func(r rune) bool { return !unicode.IsGraphic(r) }), false)
	}
}

func TestAUserIsFoundByNameOrNumber(t *testing.T) {
	for _, name := range []string{"root", "0"} {
		account, err := Find(name)
		Must(t, err)
		Equal(t, "the user called "+name, account.Username, "root")
	}
	_, err := Find("no such user")
	Fails(t, err, `no user "no such user"`)
}
