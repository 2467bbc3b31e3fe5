package records

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// randomize fills every field of a value, so that one which is added to Line is tested too.
func randomize(random *rand.Rand, value reflect.Value) {
	if value.Type() == reflect.TypeFor[time.Time]() {
		zones := []*time.Location{time.UTC, time.UTC, time.FixedZone("", 19800)}
		moment := time.Unix(1_767_000_000+random.Int64N(200_000), random.Int64N(1e9)).Truncate(time.Duration(math.Pow10(random.IntN(10))))
		value.Set(reflect.ValueOf(moment.In(zones[random.IntN(len(zones))])))
		return
	}
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			if random.IntN(5) > 0 {
				randomize(random, value.Field(i))
			}
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		randomize(random, value.Elem())
	case reflect.Slice:
		length := random.IntN(3)
		value.Set(reflect.MakeSlice(value.Type(), length, length))
		for i := range length {
			randomize(random, value.Index(i))
		}
	case reflect.String:
		words := []string{"a", "GPU-0123456789abcdef", "", `"`, `\`, "é", "<b>", "\x1b", " ", "}", "\x7f"}
		value.SetString(words[random.IntN(len(words))] + words[random.IntN(3)] + words[random.IntN(len(words))])
	case reflect.Bool:
		value.SetBool(random.IntN(2) == 0)
	case reflect.Float64:
		plain := float64(random.Int64()>>random.IntN(64)) / math.Pow10(random.IntN(12))
		value.SetFloat([]float64{plain, plain, -plain, random.Float64(), plain * 1e30}[random.IntN(5)])
	default:
		value.SetInt(random.Int64()>>random.IntN(64) - random.Int64N(2))
	}
}

// randomJSON is a line as gpuwrap writes it, or as another tool might write it again.
func randomJSON(t *testing.T, random *rand.Rand) string {
	var line Line
	randomize(random, reflect.ValueOf(&line).Elem())
	encoded, err := json.Marshal(line)
	Must(t, err)
	if random.IntN(3) > 0 {
		return string(encoded)
	}
	var members map[string]json.RawMessage
	Must(t, json.Unmarshal(encoded, &members))
	members["later_field"] = json.RawMessage(`{"a": [1, -2.5e3, "x", null, true, {}]}`)
	encoded, err = json.MarshalIndent(members, "", strings.Repeat(" ", random.IntN(2)))
	Must(t, err)
	return string(encoded)
}

// checkAgainstEncodingJSON fails if the parser takes text and encoding/json reads it otherwise.
func checkAgainstEncodingJSON(t *testing.T, parser *lineParser, text string) (isTaken bool) {
	t.Helper()
	got, length := parser.parse(text)
	if got == nil {
		return false
	}
	var want Line
	if err := json.Unmarshal([]byte(text[:length]), &want); err != nil {
		t.Fatalf("took %q, of which encoding/json says: %v", text, err)
	}
	if describeLine(got) != describeLine(&want) {
		t.Fatalf("read %q\n as %s\nnot %s", text, describeLine(got), describeLine(&want))
	}
	return true
}

// describeLine does not tell an empty list from a missing one.
func describeLine(line *Line) string {
	encoded, err := json.Marshal(line)
	return fmt.Sprint(strings.ReplaceAll(string(encoded), ":[]", ":null"), err)
}

func TestTheFastParserReadsEverySoundLineAsEncodingJSONDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var parser lineParser
	for range Rounds(2000) {
		if text := randomJSON(t, random); !checkAgainstEncodingJSON(t, &parser, text) {
			t.Fatalf("gave up on %s", text)
		}
	}
}

func TestTheFastParserTakesNoDamagedLineOtherwiseThanEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	pieces := []string{"", "0", "9", "-", ".", "e", "E5", `"`, `\`, ",", ":", "{", "}", "[", "]", " ", "\x00", "\xff", "null", "Z", "J", `"job":"2",`}
	var parser lineParser
	taken := 0
	for range Rounds(400) {
		text := randomJSON(t, random)
		for range 50 {
			at := random.IntN(len(text))
			if checkAgainstEncodingJSON(t, &parser, text[:at]+pieces[random.IntN(len(pieces))]+text[at+random.IntN(2):]) {
				taken++
			}
			Equal(t, "a line that is cut short is taken", checkAgainstEncodingJSON(t, &parser, text[:at]), false)
		}
	}
	Equal(t, "some changes were harmless", taken > 0, true)
}

func TestAUsualLineNeedsNoAllocation(t *testing.T) {
	var parser lineParser
	Equal(t, "allocations", testing.AllocsPerRun(10, func() { parser.parse(fullLine) }), 0)
}

func FuzzLineParser(f *testing.F) {
	f.Add(fullLine)
	f.Add(releasedLine)
	f.Add(`{ "gpu_usage": [{"faults": {"xids": [1, 2], "lost": true}}], "x": [{"y": 1e3}] }`)
	f.Fuzz(func(t *testing.T, text string) {
		// What the parser remembers of one line must not change how it reads the next.
		var parser lineParser
		for _, line := range []string{fullLine, text, text, fullLine} {
			checkAgainstEncodingJSON(t, &parser, line)
		}
	})
}
