package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// SlowStart is the usual cause of a late answer from NVML, and PersistenceCure is its cure.
const (
	SlowStart       = "without persistence mode, the driver takes 1 to 3 s to start each GPU"
	PersistenceCure = "Run: systemctl enable --now nvidia-persistenced."
)

// HasPersistenceDaemon reports whether nvidia-persistenced is there to keep the GPUs started.
func HasPersistenceDaemon(root string) bool {
	_, err := os.Stat(filepath.Join(root, "run/nvidia-persistenced/socket"))
	return err == nil
}

// FromDriver lists the node's cards from the driver's own files, which starts none of them.
// They come in the order of the PCI bus, which is NVML's. A device cgroup hides none.
// The read can hang with the driver, so only the helper makes it.
func FromDriver(root string) []Device {
	driver := filepath.Join(root, "proc/driver/nvidia")
	files, _ := filepath.Glob(filepath.Join(driver, "gpus/*/information"))
	var cards []Device
	for _, file := range files {
		information, _ := os.ReadFile(file)
		card, isExcluded := parseInformation(string(information))
		if isExcluded {
			continue
		}
		if card.Minor < 0 {
			return nil
		}
		instances, _ := filepath.Glob(filepath.Join(driver, fmt.Sprintf("capabilities/gpu%d/mig/gi*", card.Minor)))
		card.MIG = len(instances) > 0
		card.Index = len(cards)
		cards = append(cards, card)
	}
	return cards
}

// parseInformation leaves out a UUID that the driver lacks, or gives as question marks.
func parseInformation(information string) (card Device, isExcluded bool) {
	card = Device{Minor: -1, Unasked: true}
	for line := range strings.Lines(information) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch key {
		case "Model":
			card.Name = value
		case "GPU UUID":
			if strings.HasPrefix(value, "GPU-") && !strings.Contains(value, "?") {
				card.UUID = value
			}
		case "Device Minor":
			if minor, err := strconv.Atoi(value); err == nil && minor >= 0 {
				card.Minor = minor
			}
		case "GPU Excluded":
			isExcluded = value == "Yes"
		}
	}
	return card, isExcluded
}
