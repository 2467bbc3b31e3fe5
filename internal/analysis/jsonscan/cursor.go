package jsonscan

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
)

// ErrMalformed marks a value whose structure is broken.
var ErrMalformed = errors.New("a value is not JSON")

// stringEnd returns the position after the string that starts at data[at], or -1.
func stringEnd(data []byte, at int) int {
	for {
		quote := bytes.IndexByte(data[at+1:], '"')
		if quote < 0 {
			return -1
		}
		at += 1 + quote
		// A quote is escaped if an odd number of backslashes come before it.
		slashes := 0
		for data[at-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at + 1
		}
	}
}

// measure returns the length of the value that data starts with. It looks only at
// quotes and brackets, and does not check what is between them.
func measure(data []byte) (int, error) {
	depth := 0
	for at := 0; at < len(data); at++ {
		switch c := data[at]; {
		case c == '"':
			end := stringEnd(data, at)
			if end < 0 {
				return 0, ErrCutShort
			}
			if depth == 0 {
				return end, nil
			}
			at = end - 1
		case c == '{' || c == '[':
			depth++
			if depth > MaxDepth {
				return 0, ErrTooDeep
			}
		case depth > 0 && (c == '}' || c == ']'):
			depth--
			if depth == 0 {
				return at + 1, nil
			}
		case depth == 0 && (c <= ' ' || c == ',' || c == '}' || c == ']' || c == ':'):
			if at == 0 {
				return 0, ErrMalformed
			}
			return at, nil
		}
	}
	return 0, ErrCutShort
}

// Cursor walks through a value that is in memory.
type Cursor struct {
	data []byte
	at   int
	// Err is the first fault that was met. After one, the Cursor yields nothing more.
	Err error
}

// Over returns a Cursor at the beginning of a value.
func Over(value []byte) Cursor { return Cursor{data: value} }

// peek skips white space and returns the next byte, or 0 after a fault or at the end.
func (c *Cursor) peek() byte {
	for ; c.at < len(c.data) && c.Err == nil; c.at++ {
		if next := c.data[c.at]; next > ' ' {
			return next
		}
	}
	c.Err = cmp.Or(c.Err, ErrCutShort)
	return 0
}

// Raw takes the next value, as it is written.
func (c *Cursor) Raw() []byte {
	if c.peek() == 0 {
		return nil
	}
	var size int
	size, c.Err = measure(c.data[c.at:])
	c.at += size
	return c.data[c.at-size : c.at]
}

// Members yields each key of an object, as it is written but without its quotes. The
// loop's body may take the key's value; if it does not, the value is skipped. A value
// that is no object is skipped whole. The loop must not break.
func (c *Cursor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := c.open('{', '}'); more; {
			key := c.Raw()
			if c.peek() != ':' || key[0] != '"' {
				c.Err = cmp.Or(c.Err, ErrMalformed)
				return
			}
			c.at++
			start := c.at
			more = yield(key[1:len(key)-1]) && c.next(start, '}')
		}
	}
}

// Elements is Members for an array.
func (c *Cursor) Elements() iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for more := c.open('[', ']'); more; {
			start := c.at
			more = yield(struct{}{}) && c.next(start, ']')
		}
	}
}

// open enters an object or an array, and reports whether it has a first item.
func (c *Cursor) open(opening, closing byte) bool {
	if c.peek() != opening {
		c.Raw()
		return false
	}
	c.at++
	if c.peek() == closing {
		c.at++
		return false
	}
	return c.Err == nil
}

// next moves past the value at start, unless it has been taken, and reports whether
// another item follows.
func (c *Cursor) next(start int, closing byte) bool {
	if c.at == start {
		c.Raw()
	}
	next := c.peek()
	if next != ',' && next != closing {
		c.Err = cmp.Or(c.Err, ErrMalformed)
		return false
	}
	c.at++
	return next == ','
}
