package units

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4G": 4 * GiB, "4 GiB": 4 * GiB, "4gb": 4 * GiB, "1.5M": 1536 * KiB, "512": 512, "0": 0, "7B": 7,
	} {
		got, err := ParseSize(text)
		Must(t, err)
		Equal(t, text, got, want)
	}
	for _, text := range []string{"", "G", "-1G", "4X", "NaN", "Inf", "1e30T", "4,5G"} {
		_, err := ParseSize(text)
		Fails(t, err, "is not a size")
	}
}

func TestParseDuration(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		90 * time.Second:              {"90", "90s", "90 S", "\t90\n", "1m30s", "1:30", "0:01:30", "1.5m"},
		time.Millisecond:              {"1ms", "1e-3"},
		48 * time.Hour:                {"2d", "2-0", "2-00:00:00"},
		60 * time.Hour:                {"2.5d", "2d12h", "2-12"},
		25*time.Hour + 30*time.Minute: {"1-01:30", "1-1:30:00"},
	} {
		for _, text := range texts {
			got, err := ParseDuration(text)
			Must(t, err)
			Equal(t, text, got, want)
		}
	}
	for _, text := range []string{"", "-5s", "1:60", "1:2:3:4", "soon", "NaN", "1:NaN", "1e99", "1:", "1-24", "1d2d", "xd", "1e6d"} {
		_, err := ParseDuration(text)
		Fails(t, err, "is not a duration")
	}
}

func TestPrintedSizesReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		size := random.Int64N(1 << (1 + random.IntN(49)))
		back, err := ParseSize(Size(size))
		// Three digits are exact to one part in 200.
		if err != nil || max(back-size, size-back) > size/190 {
			t.Fatalf("%d prints as %s, which reads as %d (%v)", size, Size(size), back, err)
		}
	}
}

func TestPrinting(t *testing.T) {
	for _, c := range []struct{ name, got, want string }{
		{"a long count", Count(-1234567), "-1,234,567"},
		{"no comma after the sign", Count(-123), "-123"},
		{"one", Plural(1, "task"), "1 task"},
		{"none", Plural(0, "task"), "0 tasks"},
		{"many", Plural(1000, "task"), "1,000 tasks"},
		{"bytes", Size(1023), "1023 B"},
		{"mebibytes", Size(200 * MiB), "200 MiB"},
		{"no time", Duration(0), "0 s"},
		{"nanoseconds", Duration(999), "999 ns"},
		{"microseconds", Duration(1500), "1.50 µs"},
		{"milliseconds", Duration(25 * time.Millisecond), "25.0 ms"},
		{"seconds", Duration(99 * time.Second), "99.0 s"},
		{"minutes", Duration(125 * time.Second), "2m05s"},
		{"hours", Duration(25 * time.Hour), "25h00m"},
	} {
		Equal(t, c.name, c.got, c.want)
	}
}
