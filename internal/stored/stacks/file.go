package stacks

import "github.com/gpuwrap/gpuwrap/internal/base/safefile"

// Format is the version of the files that this release writes.
const Format = 1

type storedRecording struct {
	Format int `json:"format"`
	Recording
}

// Read returns a run's job.StacksFile without its Samples. Every position in the result is within its list.
func Read(path string) (*Recording, error) {
	recording, err := ReadWithSamples(path)
	if err == nil {
		recording.Samples = nil
	}
	return recording, err
}

// ReadWithSamples is Read with the Samples too.
func ReadWithSamples(path string) (*Recording, error) {
	var stored storedRecording
	if err := safefile.ReadJSON(path, Format, &stored); err != nil {
		return nil, err
	}
	return &stored.Recording, nil
}

// Write stores a whole recording.
func Write(path string, recording *Recording) error {
	return safefile.WriteJSON(path, storedRecording{Format, *recording})
}
