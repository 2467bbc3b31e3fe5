package main

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// openDevices starts NVML. The handle of a GPU that does not answer is nil.
func openDevices() ([]nvml.Device, error) {
	result := nvml.Init()
	if result == nvml.ERROR_LIBRARY_NOT_FOUND {
		return nil, errors.New("NVML is not installed")
	}
	if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML did not start: %w", result)
	}
	count, result := nvml.DeviceGetCount()
	if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML cannot count the GPUs: %w", result)
	}
	handles := make([]nvml.Device, count)
	for index := range handles {
		if handle, result := nvml.DeviceGetHandleByIndex(index); result == nvml.SUCCESS {
			handles[index] = handle
		}
	}
	return handles, nil
}

// symbols holds the answers of driverHas, by symbol.
var symbols sync.Map

// driverHas reports whether NVML has a function. Calling one that an older driver lacks would end the process.
func driverHas(symbol string) bool {
	found, asked := symbols.Load(symbol)
	if !asked {
		found = nvml.Extensions().LookupSymbol(symbol) == nil
		symbols.Store(symbol, found)
	}
	return found.(bool)
}

// ask makes a call only if the driver has the function behind it.
func ask[T any](symbol string, call func() (T, nvml.Return)) (value T, result nvml.Return) {
	if !driverHas(symbol) {
		return value, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	return call()
}
