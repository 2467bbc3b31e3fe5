package main

// #include <stdlib.h>
// #include "watchers.h"
import "C"

import (
	"path/filepath"
	"time"
	"unsafe"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// watcherList gives the interval of each watcher of a field. isTold is false if the engine does not say.
type watcherList func(entity dcgm.GroupEntityPair, field dcgm.Short) (intervals []time.Duration, isTold bool)

// connectForWatchers returns nil if this DCGM cannot be asked. go-dcgm must be connected.
func connectForWatchers(address string) watcherList {
	name := C.CString(address)
	defer C.free(unsafe.Pointer(name))
	var isSocket C.int
	if filepath.IsAbs(address) {
		isSocket = 1
	}
	connection := C.gw_connect_for_watchers(name, isSocket)
	if connection == 0 {
		return nil
	}
	return func(entity dcgm.GroupEntityPair, field dcgm.Short) (intervals []time.Duration, isTold bool) {
		var microseconds [C.GW_MAX_WATCHERS]C.longlong
		count := C.gw_list_watchers(connection, C.uint(entity.EntityGroupId), C.uint(entity.EntityId), C.ushort(field), &microseconds[0])
		for i := range int(count) {
			intervals = append(intervals, time.Duration(microseconds[i])*time.Microsecond)
		}
		return intervals, count >= 0
	}
}
