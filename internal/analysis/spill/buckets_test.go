package spill

import (
	"os"
	"strings"
	"sync"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestBucketsReturnEachRecordOnceFromItsOwnBucket(t *testing.T) {
	const writers, each = 3, 20_000
	dir := t.TempDir()
	buckets := NewBuckets([]string{dir + "/missing", dir})
	defer buckets.Close()
	var adding sync.WaitGroup
	for writer := range writers {
		w := buckets.NewWriter()
		adding.Go(func() {
			for number := writer * each; number < (writer+1)*each; number++ {
				// A few records are larger than a chunk.
				padding := strings.Repeat("x", number%300+2*chunkBytes*max(1-number%5000, 0))
				if err := w.Add(uint64(number), append(Append(nil, int64(number)), padding...)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	adding.Wait()
	Equal(t, "the file is used", buckets.store.size > 0, true)
	left, _ := os.ReadDir(dir)
	Equal(t, "files with a name", len(left), 0)

	seen := map[int64]bool{}
	for index := range BucketCount {
		Must(t, buckets.Drain(index, func(payload []byte) {
			fields := Fields(payload)
			number := fields.Next()
			if seen[number] || number%BucketCount != int64(index) || len(fields)%(2*chunkBytes) != int(number%300) {
				t.Fatalf("record %d is repeated, misplaced or changed", number)
			}
			seen[number] = true
		}))
	}
	Equal(t, "records", len(seen), writers*each)
}

func TestBucketsTellOfAMissingDirectory(t *testing.T) {
	w := NewBuckets([]string{t.TempDir() + "/missing"}).NewWriter()
	Must(t, w.Add(0, make([]byte, chunkBytes/2)))
	Fails(t, w.Add(0, make([]byte, chunkBytes/2)), "no such file")
}
