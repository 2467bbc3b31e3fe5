package units

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"4G": 4 * GiB, "4 GiB": 4 * GiB, "4gb": 4 * GiB, "1.5M": 1536 * KiB, "512": 512, "0": 0, "7B": 7} {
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
	for _, text := range []string{"90", "90s", "90 S", "1m30s", "1:30", "0:01:30", "1.5m"} {
		got, err := ParseDuration(text)
		Must(t, err)
		Equal(t, text, got, 90*time.Second)
	}
	for _, text := range []string{"", "-5s", "1:60", "1:2:3:4", "soon", "NaN", "1e99", "1:"} {
		_, err := ParseDuration(text)
		Fails(t, err, "is not a duration")
	}
}

func TestPrintedSizesReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		size := random.Int64N(1 << (1 + random.IntN(49)))
		if back, err := ParseSize(Size(size)); err != nil || max(back-size, size-back) > size/190 {
			t.Fatalf("%d prints as %s, which reads as %d (%v)", size, Size(size), back, err)
		}
	}
}

func TestPrinting(t *testing.T) {
	Equal(t, "counts", Count(-1234567)+" "+Count(-123)+" "+Plural(1, "task")+" "+Plural(1000, "task"), "-1,234,567 -123 1 task 1,000 tasks")
	Equal(t, "durations", Duration(1500)+" "+Duration(125*time.Second)+" "+Duration(25*time.Hour), "1.50 µs 2m05s 25h00m")
}
