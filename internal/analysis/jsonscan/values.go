package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"sync"
	"unicode/utf8"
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
	if bytes.Count(content, []byte(`\`)) == bytes.Count(content, []byte(`\"`)) {
		return bytes.ReplaceAll(content, []byte(`\"`), []byte(`"`))
	}
	var text string
	if strict, _ := Strict(raw); json.Unmarshal(strict, &text) != nil {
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
	decimals := -1
	for i, c := range number {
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
			if value, ok = 10*value+int64(c-'0'), true; decimals >= 0 {
				decimals++
			}
		case decimals == digits:
			if decimals++; c >= '5' && i > 0 {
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

// Int reads a whole number, and 0 for anything else.
func Int(raw []byte) int64 {
	if value, ok := Scaled(raw, 0); ok {
		return value
	}
	return 0
}

// Strict returns a value as every parser accepts it, or false if it cannot be mended.
func Strict(raw []byte) ([]byte, bool) {
	if json.Valid(raw) && utf8.Valid(raw) {
		return raw, true
	}
	var mended []byte
	for at := 0; at < len(raw); {
		end := bytes.IndexByte(raw[at:], '"')
		if end < 0 {
			end = len(raw) - at
		}
		mended = append(mended, notFinite().ReplaceAll(raw[at:at+end], []byte("null"))...)
		if at += end; at == len(raw) {
			break
		}
		if end = stringEnd(raw, at); end < 0 {
			return nil, false
		}
		for _, c := range bytes.ToValidUTF8(raw[at:end], []byte("\ufffd")) {
			if c < ' ' {
				mended = fmt.Appendf(mended, `\u%04x`, c)
			} else {
				mended = append(mended, c)
			}
		}
		at = end
	}
	return mended, json.Valid(mended)
}

var notFinite = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)-?(nan|infinity|inf)`) })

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
