package jsonscan

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
)

// ErrMalformed marks a value that is not JSON, even by this package's lights.
var ErrMalformed = errors.New("a value is not JSON")

// stringEnd returns the position after the string that starts at data[at], or -1.
func stringEnd(data []byte, at int) int {
	for {
		quote := bytes.IndexByte(data[at+1:], '"')
		if quote < 0 {
			return -1
		}
		at += 1 + quote
		slashes := 0
		for data[at-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at + 1
		}
	}
}

// measure finds the end of the value that data starts with, by its brackets alone.
func measure(data []byte) (int, error) {
	for at, depth := 0, 0; at < len(data); at++ {
		switch c := data[at]; {
		case c == '"':
			if at = stringEnd(data, at) - 1; at < 0 {
				return 0, ErrCutShort
			} else if depth == 0 {
				return at + 1, nil
			}
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return 0, ErrTooDeep
			}
		case depth > 0 && (c == '}' || c == ']'):
			if depth--; depth == 0 {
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
	// Err is the first fault. After one, the Cursor yields nothing more.
	Err error
}

// Over starts at the beginning of a value.
func Over(value []byte) Cursor { return Cursor{data: value} }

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

// Members yields each key of an object, and skips the values that the loop leaves.
// Any other kind of value is skipped whole. The loop must not break.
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

func (c *Cursor) open(opening, closing byte) bool {
	if c.peek() != opening {
		c.Raw()
		return false
	}
	if c.at++; c.peek() == closing {
		c.at++
		return false
	}
	return c.Err == nil
}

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
