package records

import (
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"strings"
	"unsafe"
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
		t.skipSpace()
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

// string, like the other readers of a value, needs the space before it to have been skipped.
func (t *tokenizer) string() string {
	if !t.take(`"`) {
		t.giveUp()
	}
	start := t.at
	end := start + plainLength(t.text[start:])
	if end < len(t.text) && t.text[end] == '"' {
		t.at = end + 1
		return t.text[start:end]
	}
	return t.oddString(start, end)
}

// oddString takes a string that is plain from start to end, but not beyond.
func (t *tokenizer) oddString(start, end int) string {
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

// Some functions test eight bytes at once, in a word whose lowest byte is the first.
const (
	wordBytes = 8
	ones      = 0x0101010101010101
	topBits   = 0x8080808080808080
)

// wordAt needs eight bytes.
func wordAt(text string, at int) uint64 {
	return binary.LittleEndian.Uint64(unsafe.Slice(unsafe.StringData(text[at:at+wordBytes]), wordBytes))
}

// plainLength counts the bytes before the first quote, backslash, control character or byte beyond ASCII.
// A subtraction sets the top bit of the first byte that is too small for it.
func plainLength(text string) int {
	length := 0
	for ; length+wordBytes <= len(text); length += wordBytes {
		word := wordAt(text, length)
		quotes := (word ^ '"'*ones) - ones
		backslashes := (word ^ '\\'*ones) - ones
		controls := word - ' '*ones
		if special := (quotes | backslashes | controls | word) & topBits; special != 0 {
			return length + bits.TrailingZeros64(special)/8
		}
	}
	for length < len(text) && text[length] >= ' ' && text[length] < 0x80 && text[length] != '"' && text[length] != '\\' {
		length++
	}
	return length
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
