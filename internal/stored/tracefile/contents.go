package tracefile

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// A closer look takes a file's first MiB.
const closerLook = units.MiB

// WhyNoTrace takes a closer look at a file that nobody has named, as a directory may hold any JSON,
// database or checkpoint. It returns "" for one that is worth reading, damaged as it may be.
func WhyNoTrace(path string, file File) string {
	if file.Format.IsBundle() {
		if holdsATrace(path, file) {
			return ""
		}
		return "a tar or zip file with no trace among its first members"
	}
	size := int64(headSize)
	if file.Format == JSON || file.Format == NsysExport {
		size = closerLook
	}
	head, _, _ := readHead(path, size) // what cannot be read shows no events
	return whyNoTrace(head, file.Format)
}

func whyNoTrace(head []byte, format Format) string {
	switch {
	case format == JSON && (!hasEvents(head) || !startsLikeJSON(head)):
		return "holds no trace events"
	case format == NsysReport && !bytes.Contains(bytes.ToLower(head[:min(len(head), 48)]), []byte(" report")):
		return ErrNotATrace.Error()
	case format == NsysExport && bytes.Contains(head, []byte("CREATE TABLE")) && !hasAny(head, "StringIds", "CUPTI_ACTIVITY", "NVTX_EVENTS"):
		return "an SQLite file that is no export of nsys"
	}
	return ""
}

func hasAny(head []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(head, []byte(word)) })
}

// startsLikeJSON is false for a log that begins with "[INFO]".
func startsLikeJSON(head []byte) bool {
	text := bytes.TrimLeft(head, "\ufeff[ \t\r\n")
	return len(text) > 0 && text[0] == '{'
}

// holdsATrace looks at a bundle's first members, and unpacks none. One that cannot be opened may hold anything.
func holdsATrace(path string, file File) bool {
	const mostMembers, mostBytes = 256, 256 * units.MiB
	if file.Format == Zip {
		members, err := openZip(path)
		if err != nil {
			return true
		}
		defer members.Close()
		for _, member := range members.File[:min(len(members.File), mostMembers)] {
			content, err := member.Open()
			if err != nil {
				return true
			}
			found := isTraceOrRecord(content)
			_ = content.Close()
			if found {
				return true
			}
		}
		return false
	}
	found := false
	_ = withContent(path, func(content Decoder) error {
		members := tar.NewReader(io.LimitReader(content, mostBytes))
		for i := 0; i < mostMembers && !found; i++ {
			if header, _ := members.Next(); header == nil {
				break
			}
			found = isTraceOrRecord(members)
		}
		return nil
	})
	return found
}

// isTraceOrRecord also holds for a job's record, which shows the bundle to be of its archive.
func isTraceOrRecord(member io.Reader) bool {
	head, _, _ := headOf(member, closerLook)
	format, err := formatOf(head[:min(len(head), headSize)])
	return err == nil && (whyNoTrace(head, format) == "" || format == JSON && hasAny(head, `"manifest"`))
}

// IsCutShort reports whether a plain SQLite file is smaller than its header says.
func IsCutShort(path string, file File) bool {
	const pageSizeAt, pageCountAt = 16, 28
	if file.Format != NsysExport || file.IsCompressed {
		return false
	}
	head, _, _ := readHead(path, pageCountAt+4) // a failure leaves it short
	info, err := os.Stat(path)
	if err != nil || len(head) < pageCountAt+4 {
		return true
	}
	pageSize := int64(binary.BigEndian.Uint16(head[pageSizeAt:]))
	if pageSize == 1 {
		pageSize = 1 << 16
	}
	return info.Size() < pageSize*int64(binary.BigEndian.Uint32(head[pageCountAt:]))
}
