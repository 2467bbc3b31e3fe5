package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// decode builds, through a Cursor, what encoding/json builds with UseNumber.
func decode(c *Cursor) any {
	switch c.peek() {
	case '{':
		object := map[string]any{}
		for key := range c.Members() {
			quoted := slices.Concat([]byte(`"`), key, []byte(`"`))
			object[string(Text(quoted))] = decode(c)
		}
		return object
	case '[':
		array := []any{}
		for range c.Elements() {
			array = append(array, decode(c))
		}
		return array
	case '"':
		return string(Text(c.Raw()))
	}
	switch word := string(c.Raw()); word {
	case "null":
		return nil
	case "true", "false":
		return word == "true"
	default:
		return json.Number(word)
	}
}

// checkScan takes encoding/json as the oracle. What that accepts must be found whole,
// and decode to the same value. What it refuses may give anything but a panic.
func checkScan(t *testing.T, data []byte) {
	// Only what follows a number shows where it ends, so the input gets a space.
	padded := slices.Concat(data, []byte(" "))
	value, err := NewStream(iotest.OneByteReader(bytes.NewReader(padded))).Value()
	cursor := Over(padded)
	var got any
	if err == nil {
		got = decode(&cursor)
	}
	mayBeTooDeep := bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > MaxDepth
	if !json.Valid(data) || !utf8.Valid(data) || mayBeTooDeep {
		return
	}
	Must(t, err)
	Must(t, cursor.Err)
	Equal(t, "the value's text", string(value), string(bytes.TrimSpace(data)))
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var want any
	Must(t, decoder.Decode(&want))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%q is read as %#v, want %#v", data, got, want)
	}
}

func checkStrict(t *testing.T, data []byte) {
	mended, ok := Strict(data)
	if ok && (!json.Valid(mended) || !utf8.Valid(mended)) {
		t.Errorf("%q was mended to %q", data, mended)
	}
	if json.Valid(data) && utf8.Valid(data) && (!ok || !bytes.Equal(mended, data)) {
		t.Errorf("%q is sound, and became %q", data, mended)
	}
}

func checkAppendString(t *testing.T, text string) {
	var back string
	Must(t, json.Unmarshal(AppendString(nil, text), &back))
	Equal(t, "the string", back, string([]rune(text)))
}

func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,2.5e3,{"b":"\"\\\u00e9\n"}],"":{} , "c" : [ ] }`, `["\\",true,null,"null","1","a\\\"b"]`, ` -1.5`, `"a"`,
		`{"a":NaN,"b":"` + "\x01\xff" + `"}`, `{"a"}`, `[1,`, `{,}`, `[[]]]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checkScan(t, data)
		checkStrict(t, data)
		checkAppendString(t, string(data))
	})
}

func randomValue(random *rand.Rand, depth int) any {
	texts := []string{"", "a", `"`, `\`, `\"`, `a\\`, "{[", "]},:", "é\n", "\x01", "😀", "null"}
	switch kind := random.IntN(6); {
	case kind == 0 && depth > 0:
		object := map[string]any{}
		for range random.IntN(4) {
			object[texts[random.IntN(len(texts))]] = randomValue(random, depth-1)
		}
		return object
	case kind <= 2 && depth > 0:
		array := []any{}
		for range random.IntN(4) {
			array = append(array, randomValue(random, depth-1))
		}
		return array
	case kind <= 4:
		return texts[random.IntN(len(texts))]
	}
	return []any{nil, true, false, 0, -1.5, 1e30}[random.IntN(6)]
}

func TestRandomValuesAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(1000) {
		data, err := json.MarshalIndent(randomValue(random, 4), "", " ")
		Must(t, err)
		checkScan(t, data)
	}
}

func TestACursorSkipsWhatTheLoopLeaves(t *testing.T) {
	cursor := Over([]byte(`{"a":{"wanted":1},"b":["}"],"wanted":2,"c":3}`))
	var taken []string
	for key := range cursor.Members() {
		if string(key) == "wanted" {
			taken = append(taken, string(cursor.Raw()))
		}
	}
	Must(t, cursor.Err)
	Equal(t, "the values taken", strings.Join(taken, ","), "2")
}

func TestFaultsOfACursor(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        error
	}{
		{"no colon", `{"a" 1}`, ErrMalformed},
		{"no comma", `[1 2]`, ErrMalformed},
		{"a key without quotes", `{a:1}`, ErrMalformed},
		{"the wrong bracket", `{"a":1]`, ErrMalformed},
		{"an unclosed string", `{"a":"b`, ErrCutShort},
		{"an unclosed list", `[1, `, ErrCutShort},
	} {
		cursor := Over([]byte(c.value))
		decode(&cursor)
		Equal(t, c.name, cursor.Err, c.want)
	}
}

func TestTimesKeepTheirNanoseconds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(2000) {
		ns := random.Int64N(4e18)
		got, ok := Scaled(fmt.Appendf(nil, "%d.%03d", ns/1000, ns%1000), 3)
		Equal(t, "it is a number", ok, true)
		Equal(t, "the time", got, ns)
	}
}

func TestScaled(t *testing.T) {
	for raw, want := range map[string]int64{"1.5": 1500, `"-2"`: -2000, "0.00061": 1, "0.00049": 0, "1.5e3": 1500000} {
		got, ok := Scaled([]byte(raw), 3)
		Equal(t, raw+" is a number", ok, true)
		Equal(t, raw, got, want)
	}
	for _, raw := range []string{"", "-", "null", "NaN", "1.2.3", "1e300", "9223372036854775807", "9223372036854775"} {
		_, ok := Scaled([]byte(raw), 3)
		Equal(t, raw+" is a number that fits", ok, false)
	}
	Equal(t, "Int of a fraction", Int([]byte("2.5")), 3)
	Equal(t, "Int of a word", Int([]byte(`"stream 7"`)), 0)
}

func TestStrict(t *testing.T) {
	for _, c := range []struct{ name, raw, want string }{
		{"numbers that JSON lacks", `[NaN,-Infinity,inf,"NaN"]`, `[null,null,null,"NaN"]`},
		{"a raw control character", "\"a\tb\"", `"a\u0009b"`},
		{"invalid UTF-8", "\"\xff\"", "\"\ufffd\""},
	} {
		got, ok := Strict([]byte(c.raw))
		Equal(t, c.name+" can be mended", ok, true)
		Equal(t, c.name, string(got), c.want)
	}
	for _, raw := range []string{`"unclosed`, `{"a"}`} {
		_, ok := Strict([]byte(raw))
		Equal(t, raw+" can be mended", ok, false)
	}
}

func TestLimitsOfAValue(t *testing.T) {
	for _, c := range []struct {
		name, input string
		want        error
	}{
		{"too large", `{"a":"` + strings.Repeat("x", MaxSize) + `"}`, ErrTooLarge},
		{"too deep", strings.Repeat("[", MaxDepth+1), ErrTooDeep},
		{"just deep enough", strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth), nil},
		{"cut short", `{"a":`, ErrCutShort},
	} {
		_, err := NewStream(strings.NewReader(c.input)).Value()
		Equal(t, c.name, err, c.want)
	}
}

func TestALineThatIsTooLargeIsSkipped(t *testing.T) {
	lines := NewStream(strings.NewReader(strings.Repeat("x", MaxSize+2<<20) + "\n\nlast"))
	_, err := lines.Line()
	Equal(t, "the first error", err, ErrTooLarge)
	line, err := lines.Line()
	Must(t, err)
	Equal(t, "the next line", string(line), "last")
	_, err = lines.Line()
	Equal(t, "the end", err, io.EOF)
}

func TestRecoverFindsTheNextObjectWithAKnownKey(t *testing.T) {
	// The damage is longer than the Stream's buffer.
	stream := NewStream(strings.NewReader(`{"ph":1 ` + strings.Repeat("?", 300<<10) + `{"other":2}, { "ph":3} {"more":4}`))
	Equal(t, "one is found", stream.Recover("ts", "ph"), true)
	value, err := stream.Value()
	Must(t, err)
	Equal(t, "the object", string(value), `{ "ph":3}`)
	Equal(t, "a second is found", stream.Recover("ts", "ph"), false)
	_, more := stream.Peek()
	Equal(t, "there is more input", more, false)
}

func TestWhatEndedAStream(t *testing.T) {
	for _, c := range []struct {
		name      string
		end, want error
	}{
		{"its proper end", io.EOF, nil},
		{"a cut gzip file", io.ErrUnexpectedEOF, ErrCutShort},
		{"a failed read", iotest.ErrTimeout, iotest.ErrTimeout},
	} {
		stream := NewStream(io.MultiReader(strings.NewReader("\ufeff , ["), iotest.ErrReader(c.end)))
		Equal(t, "what came before "+c.name+" is read", stream.Accept('['), true)
		Equal(t, c.name, stream.Err(), c.want)
	}
}
