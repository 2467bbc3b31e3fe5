package slurm

import (
	"cmp"
	"slices"
	"strings"
)

// GRES describes one node's list of GPUs, which Slurm's GPU numbers index.
type GRES struct {
	// Files are the device files in the order that gres.conf names them.
	Files []string
	// AutoDetect means that Slurm sorts the list: in NVML's order, unless Detector says otherwise.
	AutoDetect bool
	// Detector is AutoDetect's value, in lower case.
	Detector string
	// Sharing means that the node hands out shards or MPS shares of its GPUs.
	Sharing bool
}

// The detectors that do not, or need not, give NVML's order.
const (
	// DetectByDriver learns no links between the GPUs, so Slurm sorts them by device file.
	DetectByDriver = "nvidia"
	// DetectByEither is NVML if slurmd was built with it, and DetectByDriver if not.
	DetectByEither = "full"
)

// GRES reads the node's GPU lines from gres.conf.
func (c Conf) GRES(node string) GRES {
	gres := GRES{Sharing: c.offersShares(node)}
	var ownDetector, commonDetector string
	for _, line := range c.Beside("gres.conf").lines() {
		list, isForSome := line["nodename"]
		switch {
		case isForSome && !listHas(list, node):
			continue
		case isForSome:
			ownDetector = cmp.Or(line["autodetect"], ownDetector)
		case line["name"] == "": // beside a Name, Slurm heeds it only with a NodeName
			commonDetector = cmp.Or(line["autodetect"], commonDetector)
		}
		gres.Sharing = gres.Sharing || isShare(line["name"])
		if !strings.EqualFold(line["name"], "gpu") {
			continue
		}
		if several, ok := line["multiplefiles"]; ok {
			gres.Files = append(gres.Files, several)
			continue
		}
		files, _ := ExpandList(line["file"]) // slurmd would not have started on a bad list
		gres.Files = append(gres.Files, files...)
	}
	// The node's own setting wins, wherever it stands.
	gres.Detector = strings.ToLower(cmp.Or(ownDetector, commonDetector))
	gres.AutoDetect = gres.Detector != "" && gres.Detector != "off"
	return gres
}

// offersShares reports whether slurm.conf gives the node shards or MPS shares.
func (c Conf) offersShares(node string) bool {
	return slices.ContainsFunc(c.lines(), func(line map[string]string) bool {
		if !slices.ContainsFunc(strings.Split(line["gres"], ","), isShare) {
			return false
		}
		return strings.EqualFold(line["nodename"], "default") || listHas(line["nodename"], node)
	})
}

// isShare takes a resource such as "gpu:a100:4" or "shard:8".
func isShare(resource string) bool {
	name, _, _ := strings.Cut(strings.ToLower(resource), ":")
	return name == "shard" || name == "mps"
}

func listHas(list, node string) bool {
	nodes, _ := ExpandList(list)
	return slices.Contains(nodes, node)
}
