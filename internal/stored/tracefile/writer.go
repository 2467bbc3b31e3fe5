package tracefile

import (
	"bytes"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// These are compiled late, because every wrapped task starts this program.
var (
	// releaseInHeading matches "NVIDIA Tegra Profiler Report 2024@2@3@38-242334140272v0". Most builds put no release there.
	releaseInHeading = text.Pattern(`^[A-Za-z ]+ (\d{4})@(\d+)@(\d+)`)
	// releaseAtEnd matches the report's date, host and release, which are protobuf fields near the file's end.
	releaseAtEnd = text.Pattern(`(?s)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\*.{1,260}?2[\x06-\x28](20\d\d)\.(\d+)\.(\d+)`)
)

// Writer returns the release of nsys that wrote an uncompressed report, such as "2025.3.1", or "".
func Writer(path string) string {
	const searched = 256 << 10
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	content := make([]byte, min(info.Size(), searched))
	_, _ = file.ReadAt(content, 0) // what is not read matches nothing
	parts := releaseInHeading().FindSubmatch(content)
	if parts == nil {
		_, _ = file.ReadAt(content, info.Size()-int64(len(content)))
		parts = releaseAtEnd().FindSubmatch(content)
	}
	if parts == nil {
		return ""
	}
	return string(bytes.Join(parts[1:], []byte(".")))
}
