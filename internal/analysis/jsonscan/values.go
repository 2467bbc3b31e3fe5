package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Text returns a string's content, and any other value as it is written. It
// shares raw's memory unless there is an escape to undo.
func Text(raw []byte) []byte {
	if len(raw) < 2 || raw[0] != '"' {
		return raw
	}
	content := raw[1 : len(raw)-1]
	if bytes.IndexByte(content, '\\') < 0 {
		return content
	}
	// Escaped quotes alone are common, as Ray keeps JSON within strings.
	if bytes.Count(content, []byte(`\`)) == bytes.Count(content, []byte(`\"`)) {
		return bytes.ReplaceAll(content, []byte(`\"`), []byte(`"`))
	}
	strict, _ := Strict(raw)
	var text string
	if json.Unmarshal(strict, &text) != nil {
		return content
	}
	return []byte(text)
}

// Scaled reads a number, quoted or not, times ten to the power of digits. It
// does not go through a float64, which cannot hold today's date to the nanosecond.
func Scaled(raw []byte, digits int) (value int64, ok bool) {
	const limit = 1 << 62
	raw = Text(raw)
	number, negative := bytes.CutPrefix(raw, []byte("-"))
	decimals := -1 // how many digits after the point were seen; -1 before the point
	for _, c := range number {
		switch {
		case c == '.' && decimals < 0:
			decimals = 0
		case c == 'e' || c == 'E':
			float, err := strconv.ParseFloat(string(raw), 64)
			float = math.Round(float * math.Pow10(digits))
			return int64(float), err == nil && math.Abs(float) < limit
		case c < '0' || c > '9' || decimals < digits && value > limit/10:
			return 0, false
		case decimals < digits:
			value = 10*value + int64(c-'0')
			ok = true
			if decimals >= 0 {
				decimals++
			}
		case decimals == digits:
			// The first digit that does not fit rounds the value.
			decimals++
			if c >= '5' {
				value++
			}
		}
	}
	for decimals = max(decimals, 0); decimals < digits; decimals++ {
		if value > limit/10 {
			return 0, false
		}
		value *= 10
	}
	if negative {
		value = -value
	}
	return value, ok
}

// Int reads a number, rounded to a whole one. Anything else gives 0.
func Int(raw []byte) int64 {
	if value, ok := Scaled(raw, 0); ok {
		return value
	}
	return 0
}

// Strict returns a value in a form that every parser accepts, or false if it cannot.
// NaN and infinity become null, control characters are escaped, and invalid UTF-8 is replaced.
func Strict(raw []byte) ([]byte, bool) {
	if json.Valid(raw) && utf8.Valid(raw) {
		return raw, true
	}
	var mended []byte
	for rest := raw; len(rest) > 0; {
		start := bytes.IndexByte(rest, '"')
		if start < 0 {
			start = len(rest)
		}
		mended = append(mended, notFinite().ReplaceAll(rest[:start], []byte("null"))...)
		if start == len(rest) {
			break
		}
		end := stringEnd(rest, start)
		if end < 0 {
			return nil, false
		}
		mended = appendMendedString(mended, rest[start:end])
		rest = rest[end:]
	}
	return mended, json.Valid(mended)
}

func appendMendedString(out, quoted []byte) []byte {
	for _, c := range bytes.ToValidUTF8(quoted, []byte("\ufffd")) {
		if c < ' ' {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return out
}

// notFinite matches what Python and C write for numbers that JSON lacks.
var notFinite = text.Pattern(`(?i)-?(nan|infinity|inf)`)

// AppendString writes text as a JSON string.
func AppendString(out []byte, text string) []byte {
	out = append(out, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r < ' ':
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return append(out, '"')
}
