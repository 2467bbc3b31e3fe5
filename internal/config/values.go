package config

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

func parseText(word string) (string, error) { return word, nil }

// choose finds word among choices, whatever its case.
func choose(word string, choices ...string) (string, error) {
	if choice := strings.ToLower(word); slices.Contains(choices, choice) {
		return choice, nil
	}
	last := len(choices) - 1
	message := fmt.Sprintf("%q is not %s or %s", word, strings.Join(choices[:last], ", "), choices[last])
	if near := text.Nearest(word, choices); near != "" {
		message += "; did you mean " + near + "?"
	}
	return "", errors.New(message)
}

func parseProfile(word string) (Profile, error) {
	mode, err := choose(word, string(ProfileAuto), string(ProfileOff), string(ProfileTrace), string(ProfileCounters))
	return Profile(mode), err
}

func parseInject(text string) (Inject, error) {
	which, err := choose(text, string(InjectCUDA), string(InjectAll))
	return Inject(which), err
}

func parseOnHang(word string) (OnHang, error) {
	action, err := choose(word, string(OnHangReport), string(OnHangEnd))
	return OnHang(action), err
}

// maxLabelBytes keeps a run's record small.
const maxLabelBytes = 1000

func parseLabel(label string) (string, error) {
	if len(label) > maxLabelBytes {
		return "", fmt.Errorf("a label may have %d bytes, and this has %d", maxLabelBytes, len(label))
	}
	return label, nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func parseList(text string) ([]string, error) { return splitList(text), nil }

func parseRuntimes(text string) (runtimes []string, err error) {
	for _, word := range splitList(text) {
		runtime, err := choose(word, append(Runtimes(), "all", "none")...)
		switch {
		case err != nil:
			return nil, err
		case runtime == "all":
			return Runtimes(), nil
		case runtime != "none":
			runtimes = append(runtimes, runtime)
		}
	}
	return runtimes, nil
}

// parseInterfaces takes patterns for an interface's name, and networks.
func parseInterfaces(text string) ([]string, error) {
	choices := splitList(text)
	for _, choice := range choices {
		if _, err := netip.ParseAddr(choice); err == nil {
			return nil, fmt.Errorf("%q is one node's address; give its interface's name, or its network with a length, as in 10.1.0.0/16", choice)
		}
		_, err := filepath.Match(choice, "")
		if strings.Contains(choice, "/") {
			_, err = netip.ParsePrefix(choice)
		}
		if err != nil {
			return nil, fmt.Errorf("%q is neither an interface, such as ib0 or ib*, nor a network, such as 10.1.0.0/16", choice)
		}
	}
	return choices, nil
}

// parseTasks returns nil for all.
func parseTasks(text string) ([]int, error) {
	if text == "" || strings.EqualFold(text, "all") {
		return nil, nil
	}
	return slurm.ParseNumbers(strings.ReplaceAll(text, " ", ""))
}

func parseRange(text string) (string, error) {
	lower := strings.ToLower(text)
	switch {
	case lower == "":
		return "", nil
	case lower == RangeCUDA || lower == "cudaprofilerapi":
		return RangeCUDA, nil
	case strings.HasPrefix(lower, RangeNVTX) && len(text) > len(RangeNVTX):
		return RangeNVTX + text[len(RangeNVTX):], nil
	}
	return "", fmt.Errorf("%q is neither cuda nor nvtx:NAME", text)
}

// parseRetention refuses a bare 400, which would be seconds, and would cost the site its records.
func parseRetention(text string) (time.Duration, error) {
	retention, err := units.ParseDuration(text)
	if err != nil || retention > 0 && retention < 24*time.Hour {
		return 0, fmt.Errorf("%q is neither a number of days such as 400d, nor 0 for ever", text)
	}
	return retention, nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parsePath(text string) (string, error) {
	if !filepath.IsAbs(text) {
		return "", fmt.Errorf("%q is not an absolute path", text)
	}
	return filepath.Clean(text), nil
}

// parseTemplate checks the template of a job's directory.
func parseTemplate(text string) (string, error) {
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		text = "{home}/" + rest
	}
	filled := strings.NewReplacer("{home}", "/h", "{user}", "u", "{cluster}", "c", "{job}", "j").Replace(text)
	switch {
	case strings.ContainsAny(filled, "{}"):
		return "", fmt.Errorf("%q has a field other than {home}, {user}, {cluster} and {job}", text)
	case !strings.Contains(text, "{job}"):
		return "", fmt.Errorf("%q lacks {job}, so jobs would share a directory", text)
	case !filepath.IsAbs(filled):
		return "", fmt.Errorf("%q starts with neither / nor {home}", text)
	}
	return filepath.Clean(text), nil
}

// optional makes a parser also accept an empty value, which unsets the setting.
func optional(parse func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return parse(text)
	}
}

func parseLeasePolicy(text string) (LeasePolicy, error) {
	policy, err := choose(strings.ReplaceAll(text, "_", "-"), string(LeaseOnRequest), string(LeaseAlways), string(LeaseNever))
	return LeasePolicy(policy), err
}

// parseDCGMHost returns "" for off.
func parseDCGMHost(text string) (string, error) {
	text = strings.TrimPrefix(text, "unix://")
	switch {
	case text == "" || strings.EqualFold(text, "off"):
		return "", nil
	case strings.HasPrefix(text, "-") || strings.ContainsAny(text, " \t"):
		return "", fmt.Errorf("%q is not HOST:PORT, a socket's path or off", text)
	}
	return text, nil
}
