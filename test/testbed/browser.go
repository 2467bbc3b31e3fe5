package testbed

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/expect"
)

// Browser is a headless Chromium with no network, driven over the DevTools pipe.
type Browser struct {
	t       testing.TB
	to      io.Writer
	from    *bufio.Reader
	calls   int
	session string
	// Requests lists what pages have asked for, and Complaints their errors.
	Requests, Complaints []string
}

// OpenBrowser shows a page. It skips the test without Chromium.
func OpenBrowser(t testing.TB, url string) *Browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	expect.Need(t, err == nil, "Chromium")
	profile, err := os.MkdirTemp("", "gpuwrap-chromium-") //nolint:usetesting // its helpers may outlive it for a moment
	expect.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	commands, to, _ := os.Pipe()
	from, answers, _ := os.Pipe()
	command := exec.Command("unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child",
		program, "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
		"--remote-debugging-pipe", "--window-size=1200,1150", "--hide-scrollbars", "--user-data-dir="+profile, "about:blank")
	command.ExtraFiles = []*os.File{commands, answers}
	command.Env = append(os.Environ(), "HOME="+profile, "TMPDIR="+profile)
	Start(t, command)
	_ = commands.Close()
	_ = answers.Close()
	expect.Must(t, from.SetReadDeadline(time.Now().Add(2*time.Minute)))

	b := &Browser{t: t, to: to, from: bufio.NewReader(from)}
	target := b.Call("Target.createTarget", map[string]any{"url": "about:blank"})["targetId"]
	b.session = fmt.Sprint(b.Call("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true})["sessionId"])
	for _, domain := range []string{"Network", "Log", "Runtime"} {
		b.Call(domain+".enable", nil)
	}
	b.Call("Page.navigate", map[string]any{"url": url})
	expect.Eventually(t, "the page to load", func() bool { return b.Eval("location.href != 'about:blank' && document.readyState") == "complete" })
	return b
}

// Call sends one command of the DevTools protocol, and returns its result.
func (b *Browser) Call(method string, params map[string]any) map[string]any {
	b.t.Helper()
	b.calls++
	request := map[string]any{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	encoded, _ := json.Marshal(request)
	_, err := b.to.Write(append(encoded, 0))
	expect.Must(b.t, err)
	for {
		line, err := b.from.ReadBytes(0)
		expect.Must(b.t, err)
		var message struct {
			ID     int
			Method string
			Result map[string]any
			Params struct{ Request struct{ URL string } }
		}
		expect.Must(b.t, json.Unmarshal(line[:len(line)-1], &message))
		switch {
		case message.ID == b.calls:
			return message.Result
		case message.Method == "Network.requestWillBeSent" && !strings.HasPrefix(message.Params.Request.URL, "data:"):
			b.Requests = append(b.Requests, message.Params.Request.URL)
		case message.Method == "Log.entryAdded" || message.Method == "Runtime.exceptionThrown":
			b.Complaints = append(b.Complaints, string(line))
		}
	}
}

// Eval returns the value of a JavaScript expression or promise, as text.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	answer := b.Call("Runtime.evaluate", map[string]any{"expression": expression, "returnByValue": true, "awaitPromise": true})
	if fault := answer["exceptionDetails"]; fault != nil {
		b.t.Fatalf("%.80s: %v", expression, fault)
	}
	result, _ := answer["result"].(map[string]any)
	return fmt.Sprint(result["value"])
}

// Screenshot writes a PNG file.
func (b *Browser) Screenshot(path string) {
	picture, err := base64.StdEncoding.DecodeString(fmt.Sprint(b.Call("Page.captureScreenshot", nil)["data"]))
	expect.Must(b.t, cmp.Or(err, os.WriteFile(path, picture, 0o644)))
}
