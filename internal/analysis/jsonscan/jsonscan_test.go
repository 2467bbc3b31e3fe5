package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// decode builds what encoding/json builds, with numbers as their text.
func decode(c *Cursor) any {
	switch c.peek() {
	case '{':
		object := map[string]any{}
		for key := range c.Members() {
			object[string(Text(slices.Concat([]byte(`"`), key, []byte(`"`))))] = decode(c)
		}
		return object
	case '[':
		array := []any{}
		for range c.Elements() {
			array = append(array, decode(c))
		}
		return array
	}
	return strings.Replace(string(Text(c.Raw())), "null", "<nil>", 1)
}

func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.5e3,{"b":"\"\\\u00e9\n"}],"":{} , "c" : [ ] }`, `["\\",true,"a\\\"b"]`, `{"a":NaN,"b":"` + "\x01\xff" + `"}`, `{"a"}`, `[1,`, `{,}`, `[[]]]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if mended, ok := Strict(data); ok && (!json.Valid(mended) || !utf8.Valid(mended)) {
			t.Fatalf("%q was mended to %q", data, mended)
		}
		var quoted string
		Must(t, json.Unmarshal(AppendString(nil, string(data)), &quoted))
		Equal(t, "the string", quoted, string([]rune(string(data))))

		value, err := NewStream(iotest.OneByteReader(bytes.NewReader(append(data, ' ')))).Value()
		if err != nil || value[0] != '{' && value[0] != '[' {
			return
		}
		cursor := Over(value)
		got := decode(&cursor)
		var want any
		decoder := json.NewDecoder(bytes.NewReader(value))
		if decoder.UseNumber(); decoder.Decode(&want) == nil && utf8.Valid(value) {
			Must(t, cursor.Err)
			Equal(t, "the value", strings.ReplaceAll(fmt.Sprint(got), "null", "<nil>"), strings.ReplaceAll(fmt.Sprint(want), "null", "<nil>"))
		}
	})
}

func TestTimesKeepTheirNanoseconds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		ns := random.Int64N(4e18)
		got, ok := Scaled(fmt.Appendf(nil, "%d.%03d", ns/1000, ns%1000), 3)
		Equal(t, "time", fmt.Sprint(got, ok), fmt.Sprint(ns, true))
	}
	for raw, want := range map[string]string{
		"1.5": "1500 true", `"-2"`: "-2000 true", "0.00061": "1 true", "1.5e3": "1500000 true",
		"": "0 false", "null": "0 false", "NaN": "0 false", "9223372036854775807": "0 false",
	} {
		Equal(t, raw, fmt.Sprint(Scaled([]byte(raw), 3)), want)
	}
}

func TestLimits(t *testing.T) {
	huge := `{"a":"` + strings.Repeat("x", MaxSize) + `"}`
	for input, want := range map[string]error{huge: ErrTooLarge, strings.Repeat("[", MaxDepth+1): ErrTooDeep, `{"a":`: ErrCutShort} {
		_, err := NewStream(strings.NewReader(input)).Value()
		Equal(t, "error", err, want)
	}
	lines := NewStream(strings.NewReader(huge + huge + "\nnext\n"))
	_, err := lines.Line()
	Equal(t, "error", err, ErrTooLarge)
	line, _ := lines.Line()
	Equal(t, "the next line", string(line), "next")
}
