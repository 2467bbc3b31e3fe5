package records

import (
	"encoding/json"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

// tokenizer takes JSON's values from the front of a text. Once it has given up, it is at the text's end.
type tokenizer struct {
	text       string
	at         int
	hasGivenUp bool
}

func (t *tokenizer) giveUp() {
	t.hasGivenUp = true
	t.at = len(t.text)
}

// skipSpace returns the next byte, or 0 at the end.
func (t *tokenizer) skipSpace() byte {
	for ; t.at < len(t.text); t.at++ {
		if c := t.text[t.at]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

// take moves past word, if that comes next.
func (t *tokenizer) take(word string) bool {
	if !strings.HasPrefix(t.text[t.at:], word) {
		return false
	}
	t.at += len(word)
	return true
}

func (t *tokenizer) expect(c byte) {
	if t.skipSpace() == c {
		t.at++
	} else {
		t.giveUp()
	}
}

// open enters an object or an array, and reports whether it has a first item.
func (t *tokenizer) open(opening, closing byte) bool {
	t.expect(opening)
	if t.skipSpace() == closing {
		t.at++
		return false
	}
	return !t.hasGivenUp
}

// next reports whether another item follows, and else leaves the object or the array.
func (t *tokenizer) next(closing byte) bool {
	if t.skipSpace() == ',' {
		t.at++
		return true
	}
	t.expect(closing)
	return false
}

// key takes a key and its colon.
func (t *tokenizer) key() string {
	name := t.string()
	t.expect(':')
	return name
}

func (t *tokenizer) string() string {
	t.expect('"')
	start := t.at
	end := start + plainLength(t.text[start:])
	if end < len(t.text) && t.text[end] == '"' {
		t.at = end + 1
		return t.text[start:end]
	}
	for ; end < len(t.text) && t.text[end] != '"'; end++ {
		if t.text[end] == '\\' {
			end++
		}
	}
	var decoded string
	if end >= len(t.text) || json.Unmarshal([]byte(t.text[start-1:end+1]), &decoded) != nil {
		t.giveUp()
		return ""
	}
	t.at = end + 1
	return decoded
}

// plainLength counts the bytes before the first quote, backslash, control character or byte beyond ASCII.
// It tests eight at a time: a subtraction sets the top bit of the first byte that is too small for it.
func plainLength(text string) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	length := 0
	for ; length+8 <= len(text); length += 8 {
		s := text[length : length+8]
		word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
			uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
		quotes := (word ^ '"'*ones) - ones
		backslashes := (word ^ '\\'*ones) - ones
		controls := word - ' '*ones
		if special := (quotes | backslashes | controls | word) & tops; special != 0 {
			return length + bits.TrailingZeros64(special)/8
		}
	}
	for length < len(text) && text[length] >= ' ' && text[length] < 0x80 && text[length] != '"' && text[length] != '\\' {
		length++
	}
	return length
}

func (t *tokenizer) time() time.Time {
	start := t.at
	written := t.string()
	parsed, err := time.Parse(time.RFC3339, written)
	// encoding/json does not undo escapes in a time.
	if hasEscapes := t.at-start != len(written)+len(`""`); err != nil || hasEscapes {
		t.giveUp()
	}
	return parsed
}

func (t *tokenizer) boolean() bool {
	if t.take("false") {
		return false
	}
	if !t.take("true") {
		t.giveUp()
	}
	return true
}

// digits takes one or more, and appends them to value. Too many make it overflow, so callers check the count.
func (t *tokenizer) digits(value int64) (longer int64, count int) {
	rest := t.text[t.at:]
	for ; count < len(rest) && rest[count]-'0' <= 9; count++ {
		value = 10*value + int64(rest[count]-'0')
	}
	t.at += count
	if count == 0 {
		t.giveUp()
	}
	return value, count
}

// whole takes the part of a number before its point.
func (t *tokenizer) whole() (value int64, count int, isNegative bool) {
	isNegative = t.skipSpace() == '-'
	if isNegative {
		t.at++
	}
	value, count = t.digits(0)
	if count > 1 && t.text[t.at-count] == '0' {
		t.giveUp()
	}
	return value, count, isNegative
}

func (t *tokenizer) integer() int64 {
	const mostDigits = 18
	value, count, isNegative := t.whole()
	if count > mostDigits {
		t.giveUp()
	}
	if isNegative {
		return -value
	}
	return value
}

func (t *tokenizer) float() float64 {
	// With no more digits than this, both sides of the division below are exact, so its result is rounded correctly.
	const exactDigits = 15
	start := t.at
	value, count, isNegative := t.whole()
	decimals := 0
	if t.take(".") {
		value, decimals = t.digits(value)
	}
	hasExponent := t.take("e") || t.take("E")
	if !hasExponent && !isNegative && count+decimals <= exactDigits {
		return float64(value) / math.Pow10(decimals)
	}
	if hasExponent {
		_ = t.take("-") || t.take("+")
		t.digits(0)
	}
	parsed, err := strconv.ParseFloat(t.text[start:t.at], 64)
	if err != nil {
		t.giveUp()
	}
	return parsed
}

// skipValue passes over a value of any kind, and checks it.
func (t *tokenizer) skipValue(depth int) {
	const deepest = 8
	switch first := t.skipSpace(); {
	case depth > deepest:
		t.giveUp()
	case first == '"':
		t.string()
	case first == '{':
		for more := t.open('{', '}'); more; more = t.next('}') {
			t.key()
			t.skipValue(depth + 1)
		}
	case first == '[':
		for more := t.open('[', ']'); more; more = t.next(']') {
			t.skipValue(depth + 1)
		}
	case !t.take("null") && !t.take("true") && !t.take("false"):
		t.float()
	}
}
