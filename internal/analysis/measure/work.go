package measure

import (
	"encoding/json"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
)

// ClassTimes holds the time of kernels by their class.
type ClassTimes [kernels.Classes]int64

// Add accumulates other times.
func (t *ClassTimes) Add(other *ClassTimes) {
	for class := range t {
		t[class] += other[class]
	}
}

// Sum is the time of all classes.
func (t *ClassTimes) Sum() (sum int64) {
	for _, spent := range t {
		sum += spent
	}
	return sum
}

// MarshalJSON writes an object without the classes that are 0.
func (t ClassTimes) MarshalJSON() ([]byte, error) {
	byKey := map[string]int64{}
	for class, spent := range t {
		if spent != 0 {
			byKey[kernels.Class(class).Key()] = spent
		}
	}
	return json.Marshal(byKey)
}

// UnmarshalJSON counts the classes of later releases as other.
func (t *ClassTimes) UnmarshalJSON(data []byte) error {
	var byKey map[string]int64
	err := json.Unmarshal(data, &byKey)
	for key, spent := range byKey {
		t[kernels.ClassOfKey(key)] += spent
	}
	return err
}

// Work says what kept a GPU busy. Its times are sums over kernels, which may overlap.
type Work struct {
	Classes ClassTimes `json:"classes_ns"`
	// GraphNS is the time of graphs that were traced whole.
	GraphNS         int64 `json:"graph_ns,omitempty"`
	TF32NS          int64 `json:"tf32_ns,omitempty"`
	FP32AttentionNS int64 `json:"fp32_attention_ns,omitempty"`
	Unfused         int64 `json:"unfused,omitempty"`
	UnfusedNS       int64 `json:"unfused_ns,omitempty"`
	// NarrowNS is the time in which a kernel with a small grid ran alone.
	NarrowNS int64 `json:"narrow_ns,omitempty"`
	// Stalls counts the spells of IdleQueued that are too long to be the GPU's own, and StallNS is their time.
	Stalls  int64 `json:"stalls,omitempty"`
	StallNS int64 `json:"stall_ns,omitempty"`

	// The copies are those in the category Copy.
	CopyBytes int64 `json:"copy_bytes,omitempty"`
	CopyNS    int64 `json:"copy_ns,omitempty"`
	UploadNS  int64 `json:"upload_ns,omitempty"`
	// OnDeviceNS is of those that stay on one GPU, or go to another.
	OnDeviceNS int64 `json:"on_device_ns,omitempty"`

	Collectives        int64 `json:"collectives,omitempty"`
	SmallCollectives   int64 `json:"small_collectives,omitempty"`
	SmallCollectivesNS int64 `json:"small_collectives_ns,omitempty"`
	// Sized counts the collectives whose size is known. SizedBytes and SizedNS are theirs.
	Sized      int64 `json:"sized_collectives,omitempty"`
	SizedBytes int64 `json:"sized_bytes,omitempty"`
	SizedNS    int64 `json:"sized_ns,omitempty"`
}

// Below these, a collective's time is mostly latency. The time serves where its size is not known.
const (
	SmallMessage    = 1 << 20
	shortCollective = int64(200 * time.Microsecond)
)

func (w *Work) addKernel(e *sweepEvent) {
	length := e.end - e.start
	if e.traits&isWholeGraph != 0 {
		w.GraphNS += length
		return
	}
	w.Classes[e.traits.class()] += length
	switch {
	case e.class == collective:
		w.addCollective(e.bytes, length)
	case e.traits&isUnfused != 0:
		w.Unfused++
		w.UnfusedNS += length
	case e.traits.precision() == kernels.TF32:
		w.TF32NS += length
	case e.traits.precision() == kernels.FP32Attention:
		w.FP32AttentionNS += length
	}
}

func (w *Work) addCollective(bytes, length int64) {
	w.Collectives++
	isSmall := length < shortCollective
	if bytes > 0 {
		isSmall = bytes < SmallMessage
		w.Sized++
		w.SizedBytes += bytes
		w.SizedNS += length
	}
	if isSmall {
		w.SmallCollectives++
		w.SmallCollectivesNS += length
	}
}

func (w *Work) addCopy(e *sweepEvent) {
	w.CopyBytes += e.bytes
	w.CopyNS += e.end - e.start
	if e.fromHost {
		w.UploadNS += e.end - e.start
	}
	if e.traits&staysOnDevices != 0 {
		w.OnDeviceNS += e.end - e.start
	}
}

func (w *Work) add(other *Work) {
	w.Classes.Add(&other.Classes)
	w.GraphNS += other.GraphNS
	w.TF32NS += other.TF32NS
	w.FP32AttentionNS += other.FP32AttentionNS
	w.Unfused += other.Unfused
	w.UnfusedNS += other.UnfusedNS
	w.NarrowNS += other.NarrowNS
	w.Stalls += other.Stalls
	w.StallNS += other.StallNS
	w.CopyBytes += other.CopyBytes
	w.CopyNS += other.CopyNS
	w.UploadNS += other.UploadNS
	w.OnDeviceNS += other.OnDeviceNS
	w.Collectives += other.Collectives
	w.SmallCollectives += other.SmallCollectives
	w.SmallCollectivesNS += other.SmallCollectivesNS
	w.Sized += other.Sized
	w.SizedBytes += other.SizedBytes
	w.SizedNS += other.SizedNS
}
