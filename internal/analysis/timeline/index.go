package timeline

// The files beside the parts, and the version of the index.
const (
	IndexFile    = "index.json"
	OverviewFile = "overview.json.gz"
	IndexFormat  = 1
)

// Index says which part holds what. Its times are nanoseconds since Zero.
type Index struct {
	Format int `json:"format"`
	// Zero is the first event's start in Unix nanoseconds. It is a string, which no reader rounds.
	Zero int64 `json:"zero_unix_ns,string"`
	// Clock says how the inputs were aligned, and how far to trust it.
	Clock string `json:"clock"`
	// EventsRead less EventsWritten is what the filters left out.
	EventsRead    int64 `json:"events_read"`
	EventsWritten int64 `json:"events_written"`
	// Shortened counts the events that were too large for a part, and so lost their args and any long name.
	Shortened int64    `json:"events_shortened"`
	Parts     []Part   `json:"parts"`
	Inputs    []*Input `json:"inputs"`
}

// Part holds the events that start from StartNS to LastStartNS. The last of them ends at EndNS.
type Part struct {
	File        string `json:"file"`
	StartNS     int64  `json:"start_ns"`
	LastStartNS int64  `json:"last_start_ns"`
	EndNS       int64  `json:"end_ns"`
	Events      int64  `json:"events"`
	// Bytes is its size before compression.
	Bytes int64    `json:"bytes"`
	Ranks []int    `json:"ranks"`
	Nodes []string `json:"nodes"`
}
