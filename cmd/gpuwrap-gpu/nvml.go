package main

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// root holds the driver's files in /proc.
var root = "/"

// startNVML has the driver start every GPU that this process may use.
func startNVML() error {
	switch result := nvml.Init(); result {
	case nvml.SUCCESS:
		return nil
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return errors.New("NVML is not installed")
	default:
		return fmt.Errorf("NVML did not start: %w", result)
	}
}

// startLazily reports whether NVML has started without the GPUs, each of which then starts when it is opened.
func startLazily() bool { return nvml.InitWithFlags(nvml.INIT_FLAG_NO_ATTACH) == nvml.SUCCESS }

func countCards() (int, error) {
	count, result := nvml.DeviceGetCount()
	if result != nvml.SUCCESS {
		return 0, fmt.Errorf("NVML cannot count the GPUs: %w", result)
	}
	return count, nil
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
