package stacks

import (
	"bytes"
	"errors"
	"strconv"
)

// numbers is a JSON array of integers. Nearly all of a file is such arrays, and
// encoding/json would take several times as long over them.
type numbers []int64

// UnmarshalJSON is given valid JSON.
func (n *numbers) UnmarshalJSON(data []byte) error {
	inside, isArray := bytes.CutPrefix(data, []byte("["))
	if !isArray {
		return errors.New("not an array")
	}
	inside = bytes.TrimSpace(bytes.TrimSuffix(inside, []byte("]")))
	if len(inside) == 0 {
		return nil
	}
	*n = make(numbers, 0, bytes.Count(inside, []byte(","))+1)
	for word := range bytes.SplitSeq(inside, []byte(",")) {
		value, err := strconv.ParseInt(string(bytes.TrimSpace(word)), 10, 64)
		if err != nil {
			return err
		}
		*n = append(*n, value)
	}
	return nil
}
