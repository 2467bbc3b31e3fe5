package slurm

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Conf is the directory that holds slurm.conf and gres.conf.
type Conf struct{ path string }

// FindConf locates slurm.conf as Slurm's own commands do.
func (env Env) FindConf() Conf {
	for _, path := range []string{env("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return Conf{path}
		}
	}
	return Conf{}
}

// KillWait is the time between Slurm's SIGTERM and its SIGKILL.
func (c Conf) KillWait() time.Duration {
	wait := 30 * time.Second
	for _, line := range readConf(c.path, 0) {
		if seconds, err := strconv.ParseUint(line["killwait"], 10, 16); err == nil {
			wait = time.Duration(seconds) * time.Second
		}
	}
	return max(wait, 5*time.Second)
}

// MayScheduleGPUs is false only where slurm.conf shows that Slurm knows of no GPUs.
// A job there has whichever it finds.
func (c Conf) MayScheduleGPUs() bool {
	lines := readConf(c.path, 0)
	return len(lines) == 0 || slices.ContainsFunc(lines, func(line map[string]string) bool {
		return slices.Contains(strings.Split(strings.ToLower(line["grestypes"]), ","), "gpu")
	})
}

// Address is the name under which a node is reached, which need not be Slurm's name for it.
func (c Conf) Address(node string) string {
	for _, line := range readConf(c.path, 0) {
		nodes, _ := ExpandList(line["nodename"])
		addresses, _ := ExpandList(cmp.Or(line["nodeaddr"], line["nodehostname"]))
		if at := slices.Index(nodes, node); at >= 0 && len(addresses) > 0 {
			return addresses[min(at, len(addresses)-1)]
		}
	}
	return node
}

// GRES describes one node's list of GPUs, which Slurm's GPU numbers index.
type GRES struct {
	// Files are the device files in the order that gres.conf names them.
	Files []string
	// AutoDetect means that Slurm sorts the list in NVML's order.
	AutoDetect bool
}

// GRES reads the node's GPU lines from gres.conf.
func (c Conf) GRES(node string) GRES {
	var gres GRES
	if c.path == "" {
		return gres
	}
	for _, line := range readConf(filepath.Join(filepath.Dir(c.path), "gres.conf"), 0) {
		if list, ok := line["nodename"]; ok {
			if nodes, _ := ExpandList(list); !slices.Contains(nodes, node) {
				continue
			}
		}
		if detect, ok := line["autodetect"]; ok {
			gres.AutoDetect = !strings.EqualFold(detect, "off")
		}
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
	return gres
}

// readConf returns each line's Key=Value pairs, with keys in lower case. A file
// that cannot be read has no lines, which leaves Slurm's defaults.
func readConf(path string, depth int) []map[string]string {
	content, err := os.ReadFile(path)
	if err != nil || depth > 4 {
		return nil
	}
	var lines []map[string]string
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", " ")) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 2 && strings.EqualFold(fields[0], "include") {
			included := fields[1]
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(path), included)
			}
			lines = append(lines, readConf(included, depth+1)...)
			continue
		}
		pairs := map[string]string{}
		for _, field := range fields {
			key, value, _ := strings.Cut(field, "=")
			pairs[strings.ToLower(key)] = strings.Trim(value, `"`)
		}
		lines = append(lines, pairs)
	}
	return lines
}
