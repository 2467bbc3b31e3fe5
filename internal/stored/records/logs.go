package records

import (
	"encoding/json"
	"errors"
	"strings"
)

const logTag = "gpuwrap"

// repeatRemark begins rsyslog's "message repeated 2 times: [ MESSAGE]".
const repeatRemark = "message repeated "

// messageKeys name an entry's text in the JSON of journalctl, and in that of syslog servers.
var messageKeys = []string{`"MESSAGE"`, `"message"`, `"msg"`}

var errMessageLeftOut = errors.New("journalctl left out a long message; give it --all")

// isOurPrefix reports whether a log may have put prefix before one of gpuwrap's records.
// It is false for another program's line, and for a message that only quotes a record.
func isOurPrefix(prefix string) bool {
	if program, isRFC5424 := programInRFC5424(prefix); isRFC5424 {
		return program == logTag
	}
	// journalctl -o json-pretty, -o export and -o verbose give each field a line.
	if strings.HasPrefix(prefix, messageKeys[0]) || strings.HasSuffix(prefix, "MESSAGE=") {
		return true
	}
	if !strings.Contains(prefix, ": ") && !strings.HasSuffix(prefix, "]:") {
		return true
	}
	// RFC 3164 and journalctl end with "gpuwrap[PID]: ". pdsh and clush write one word, the node's name.
	prefix = withoutRemarks(prefix)
	lastWord := prefix[strings.LastIndexByte(prefix, ' ')+1:]
	tag, _, hasPID := strings.Cut(strings.TrimSuffix(lastWord, ":"), "[")
	program := tag[strings.LastIndexAny(tag, "/>:")+1:]
	// journalctl -o with-unit names the unit in place of the program, and the hooks run in slurmd's.
	isUnit := strings.HasSuffix(program, ".service") || strings.HasSuffix(program, ".scope")
	return program == logTag || isUnit || lastWord == prefix && !hasPID
}

// programInRFC5424 reads "<30>1 TIME HOST PROGRAM PID ID DATA", which may follow a node's name.
func programInRFC5424(prefix string) (program string, isRFC5424 bool) {
	before, header, hasVersion := strings.Cut(prefix, ">1 ")
	if !hasVersion || !strings.HasSuffix(strings.TrimRight(before, "0123456789"), "<") {
		return "", false
	}
	for range 3 {
		program, header, _ = strings.Cut(header, " ")
	}
	return program, true
}

// withoutRemarks drops what a syslog server puts between the tag and the message.
func withoutRemarks(prefix string) string {
	prefix, _, _ = strings.Cut(prefix, repeatRemark)
	prefix, _, _ = strings.Cut(prefix, "@cee:")
	return strings.TrimRight(prefix, " \t\ufeff")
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
