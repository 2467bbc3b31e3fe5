package records

import (
	"encoding/json"
	"errors"
	"strings"
)

const logTag = "gpuwrap"

// messageKeys name an entry's text in the JSON of journalctl, and in that of syslog servers.
var messageKeys = []string{`"MESSAGE"`, `"message"`, `"msg"`}

var errMessageLeftOut = errors.New("journalctl left out a long message; give it --all")

// isOurPrefix reports whether a log may have put prefix before one of gpuwrap's records.
// It is false for another program's line, and for a message that only quotes a record.
func isOurPrefix(prefix string) bool {
	// RFC 5424: <30>1 TIME HOST PROGRAM PID ID DATA
	if priority, header, _ := strings.Cut(prefix, ">1 "); header != "" && len(priority) <= len("<191") {
		return strings.Contains(header, " "+logTag)
	}
	// journalctl -o json-pretty gives each field a line.
	if !strings.Contains(prefix, ": ") || strings.HasPrefix(prefix, messageKeys[0]) {
		return true
	}
	// RFC 3164 and journalctl end with "gpuwrap[PID]: ". pdsh and clush write one word, the node's name.
	prefix = strings.TrimSpace(prefix)
	lastWord := prefix[strings.LastIndexByte(prefix, ' ')+1:]
	return lastWord == prefix || strings.Contains(lastWord, logTag)
}

// unwrapper takes the messages out of a log's JSON entries. It looks at little else, as an entry has dozens of fields.
type unwrapper struct{ buffer []byte }

// message returns an entry's message, which is valid until the next call.
func (u *unwrapper) message(entry string) (message string, isEntry bool, err error) {
	for _, key := range messageKeys {
		value, hasKey := valueAfter(entry, key)
		if !hasKey {
			continue
		}
		switch {
		case strings.HasPrefix(value, `"`):
			message, err = u.unquote(value)
		case strings.HasPrefix(value, "["):
			// journalctl writes text that is not printable as numbers, and a field that an entry has twice as a list.
			var raw []byte
			_ = json.NewDecoder(strings.NewReader(value)).Decode(&raw) // gpuwrap's entries have one message
			message = strings.ReplaceAll(string(raw), "\x00", "")
		case strings.Contains(entry, `"`+logTag+`"`) || strings.HasPrefix(entry, messageKeys[0]):
			// Under -o json-pretty, the line does not say whose message it was.
			err = errMessageLeftOut
		}
		return message, true, err
	}
	return "", false, nil
}

// valueAfter returns all that follows a key and its colon. A string cannot be taken for the key, as its quotes are escaped.
func valueAfter(entry, key string) (value string, hasKey bool) {
	_, rest, _ := strings.Cut(entry, key)
	value, hasKey = strings.CutPrefix(strings.TrimLeft(rest, " "), ":")
	return strings.TrimLeft(value, " "), hasKey
}

// unquote reads the JSON string that value starts with. It is fast where only quotes are escaped, as in most records.
func (u *unwrapper) unquote(value string) (message string, err error) {
	unquoted := u.buffer[:0]
	for i := 1; i < len(value); i++ {
		switch {
		case value[i] == '"':
			u.buffer = unquoted
			return borrowed(unquoted), nil
		case value[i] != '\\':
			unquoted = append(unquoted, value[i])
		case i+1 < len(value) && value[i+1] == '"':
			unquoted = append(unquoted, '"')
			i++
		default:
			var decoded string
			err = json.NewDecoder(strings.NewReader(value)).Decode(&decoded)
			return decoded, explainJSON(err)
		}
	}
	return "", errCutShort
}
