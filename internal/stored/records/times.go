package records

import (
	"strings"
	"time"
)

// knownDay is the date that a lineParser has last met, as most lines are of the same day as the one before.
type knownDay struct {
	date [len("2006-01-02T")]byte
	// midnight is in Unix seconds, as if the date were in UTC.
	midnight int64
}

// time takes a time as RFC 3339 writes it.
func (p *lineParser) time(last *knownDay) time.Time {
	if moment, length := last.read(p.text[p.at:]); length > 0 {
		p.at += length
		return moment
	}
	start := p.at
	written := p.string()
	parsed, err := time.Parse(time.RFC3339, written)
	// encoding/json does not undo escapes in a time.
	if hasEscapes := p.at-start != len(written)+len(`""`); err != nil || hasEscapes {
		p.giveUp()
		return time.Time{}
	}
	copy(last.date[:], written)
	last.midnight = time.Date(parsed.Year(), parsed.Month(), parsed.Day(), 0, 0, 0, 0, time.UTC).Unix()
	return parsed
}

// read reads a quoted time of this day in UTC from the start of text. For anything else, length is 0.
func (d *knownDay) read(text string) (moment time.Time, length int) {
	const clockStart, clockEnd, nanosecondDigits = len(`"2006-01-02T`), len(`"2006-01-02T15:04:05`), 9
	if len(text) <= clockEnd || text[0] != '"' || d.date[0] == 0 || text[1:clockStart] != string(d.date[:]) {
		return moment, 0
	}
	clock := text[clockStart:clockEnd]
	hour := twoDigits(clock[0], clock[1])
	minute := twoDigits(clock[3], clock[4])
	second := twoDigits(clock[6], clock[7])
	if hour >= 24 || minute >= 60 || second >= 60 || clock[2] != ':' || clock[5] != ':' {
		return moment, 0
	}
	end := clockEnd
	var nanoseconds int64
	if text[end] == '.' {
		fraction, count := shortDigits(text, end+1)
		if count == 0 || count > nanosecondDigits {
			return moment, 0
		}
		nanoseconds = fraction * powersOfTen[nanosecondDigits-count]
		end += 1 + count
	}
	if !strings.HasPrefix(text[end:], `Z"`) {
		return moment, 0
	}
	return time.Unix(d.midnight+3600*hour+60*minute+second, nanoseconds).UTC(), end + len(`Z"`)
}

// twoDigits returns 100 unless both are digits.
func twoDigits(tens, units byte) int64 {
	if tens-'0' > 9 || units-'0' > 9 {
		return 100
	}
	return int64(10*(tens-'0') + units - '0')
}
