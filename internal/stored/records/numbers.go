package records

import (
	"math/bits"
	"strconv"
)

// exactDigits is how many digits a float64 is sure to hold.
const exactDigits = 15

var powersOfTen = [exactDigits + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// leadingDigits reads the digits that a word starts with. It has no branch, as a processor cannot guess a number's length.
func leadingDigits(word uint64) (value int64, count int) {
	word ^= '0' * ones
	notDigits := (word + (0x80-10)*ones | word) & topBits
	count = bits.TrailingZeros64(notDigits) / 8
	word <<= uint(8 * (wordBytes - count))
	// Neighbours are joined into numbers of two digits, then of four, then of eight.
	word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
	word = (word*100 + word>>16) & 0x0000ffff0000ffff
	return int64(uint32(word*10000 + word>>32)), count
}

// shortDigits reads up to exactDigits digits at a place. Its count is 0 if there are none, too many, or if they are near the text's end.
func shortDigits(text string, at int) (value int64, count int) {
	if at+2*wordBytes > len(text) {
		return 0, 0
	}
	value, count = leadingDigits(wordAt(text, at))
	if count < wordBytes {
		return value, count
	}
	more, moreCount := leadingDigits(wordAt(text, at+wordBytes))
	return value*powersOfTen[moreCount] + more, (count + moreCount) % (exactDigits + 1)
}

func (t *tokenizer) integer() int64 {
	value, count := shortDigits(t.text, t.at)
	if count == 1 || count > 1 && t.text[t.at] != '0' {
		t.at += count
		return value
	}
	value, err := strconv.ParseInt(t.number(), 10, 64)
	if err != nil {
		t.giveUp()
	}
	return value
}

func (t *tokenizer) float() float64 {
	value, count := shortDigits(t.text, t.at)
	isPlain := count == 1 || count > 1 && t.text[t.at] != '0'
	end := t.at + count
	decimals := 0
	if isPlain && t.text[end] == '.' {
		var fraction int64
		fraction, decimals = shortDigits(t.text, end+1)
		value = value*powersOfTen[decimals] + fraction
		isPlain = decimals > 0 && count+decimals <= exactDigits
		end += 1 + decimals
	}
	if isPlain && t.text[end] != 'e' && t.text[end] != 'E' {
		t.at = end
		// Both sides are exact, so the result is rounded correctly.
		return float64(value) / float64(powersOfTen[decimals])
	}
	parsed, err := strconv.ParseFloat(t.number(), 64)
	if err != nil {
		t.giveUp()
	}
	return parsed
}

// number takes any number that JSON allows, as it is written.
func (t *tokenizer) number() string {
	start := t.at
	t.take("-")
	if !t.take("0") {
		t.digits()
	}
	if t.take(".") {
		t.digits()
	}
	if t.take("e") || t.take("E") {
		_ = t.take("-") || t.take("+")
		t.digits()
	}
	return t.text[start:t.at]
}

// digits takes one or more.
func (t *tokenizer) digits() {
	start := t.at
	for t.at < len(t.text) && t.text[t.at] >= '0' && t.text[t.at] <= '9' {
		t.at++
	}
	if t.at == start {
		t.giveUp()
	}
}
