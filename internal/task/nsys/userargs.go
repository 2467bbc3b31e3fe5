package nsys

import (
	"fmt"
	"strings"
)

// reserved are the options with which nsys would end the job, or put files where
// gpuwrap does not look. Each maps to what gpuwrap offers in its place, or to "".
var reserved = map[string]string{
	"--delay": "--delay", "-y": "--delay", "--start-later": "--delay", "-Y": "--delay",
	"--duration": "--duration", "-d": "--duration",
	"--output": "--output", "-o": "--output",
	"--capture-range": "--range", "-c": "--range", "--capture-range-end": "--range", "--nvtx-capture": "--range", "-p": "--range",
	"--trace-fork-before-exec": "--follow-forks",
	"--stats":                  "gpuwrap report", "--export": "gpuwrap report",
	"--kill": "", "--wait": "", "--stop-on-exit": "", "-x": "", "--session-new": "", "--run-as": "",
	"--inherit-environment": "", "-n": "", "--command-file": "",
}

// CheckArgs refuses a user's arguments for nsys that are not options, or that gpuwrap must control itself.
func CheckArgs(args []string) error {
	for _, option := range (flags{}).split(args) {
		// nsys would take a word too many for the program to run.
		maxWords := 2
		if strings.Contains(option.words[0], "=") {
			maxWords = 1
		}
		instead, isReserved := reserved[option.name]
		switch {
		case !strings.HasPrefix(option.name, "-") || option.name == "--":
			return fmt.Errorf("the nsys argument %q is not an option", option.name)
		case len(option.words) > maxWords:
			return fmt.Errorf("the nsys argument %q is not an option", option.words[len(option.words)-1])
		case isReserved && instead != "":
			return fmt.Errorf("nsys's %s is gpuwrap's to set; use %s", option.name, instead)
		case isReserved:
			return fmt.Errorf("nsys's %s is gpuwrap's to set", option.name)
		}
	}
	return nil
}
