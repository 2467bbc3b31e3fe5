package peers

import (
	"bytes"
	"context"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestALookNeverReachesTheSocketForCaptures(t *testing.T) {
	id := newJob()
	defer Serve([]string{id}, func(Request) Reply {
		t.Error("a look asked for a window")
		return Reply{}
	})()
	Equal(t, "answers of an earlier release's wrapper", len(Look[string](t.Context(), id)), 0)

	defer ServeLooks([]string{id}, func() any { return "here" })()
	answers := Look[string](t.Context(), id)
	if len(answers) != 1 {
		t.Fatalf("%d answers, want one", len(answers))
	}
	Equal(t, "the answer", *answers[0], "here")
	Equal(t, "wrappers that a capture finds", len(Live(id)), 1)
}

func TestAWrapperThatDoesNotAnswerIsLeftOut(t *testing.T) {
	id := newJob()
	ctx, giveUp := context.WithCancel(t.Context())
	defer ServeLooks([]string{id}, func() any {
		giveUp()
		<-t.Context().Done()
		return "late"
	})()
	Equal(t, "answers", len(Look[string](ctx, id)), 0)
}

// noise does not compress, so that its parcel has several lines.
func noise(random *rand.Rand) string {
	content := make([]byte, 1500)
	for i := range content {
		content[i] = byte(random.Uint32())
	}
	return hex.EncodeToString(content)
}

func parcelLines(t *testing.T, sender, value string) []string {
	var out strings.Builder
	Must(t, SendParcel(&out, sender, value))
	return slices.Collect(strings.Lines(out.String()))
}

func TestParcelsSurviveHoweverSrunMixesTheirLines(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	want := map[string]string{"a": noise(random), "b": noise(random)}
	linesOfA := parcelLines(t, "a", want["a"])
	linesOfB := parcelLines(t, "b", want["b"])
	Equal(t, "srun keeps a line whole", len(linesOfA[0]) < 1024, true)
	for range Rounds(200) {
		sources := [][]string{linesOfA, linesOfB, {"a banner\n", "gpuwrap-parcel\n", "no newline"}}
		var mixed bytes.Buffer
		for len(sources) > 0 {
			at := random.IntN(len(sources))
			mixed.WriteString(sources[at][0])
			sources[at] = sources[at][1:]
			sources = slices.DeleteFunc(sources, func(lines []string) bool { return len(lines) == 0 })
		}
		got := map[string]string{}
		reader := ParcelReader[string]{Take: func(sender, value string) { got[sender] = value }}
		for piece := range slices.Chunk(mixed.Bytes(), 1+random.IntN(2000)) {
			_, err := reader.Write(piece)
			Must(t, err)
		}
		Equal(t, "both arrived", got["a"] == want["a"] && got["b"] == want["b"], true)
	}
}

func TestAParcelThatLostALineIsDropped(t *testing.T) {
	lines := parcelLines(t, "a", noise(rand.New(rand.NewPCG(7, 8))))
	var got []string
	reader := ParcelReader[string]{Take: func(_, value string) { got = append(got, value) }}
	_, err := reader.Write([]byte(strings.Join(slices.Concat(lines[:1], lines[2:], parcelLines(t, "a", "next")), "")))
	Must(t, err)
	Equal(t, "what arrived", strings.Join(got, " "), "next")
}
