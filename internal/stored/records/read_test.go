package records

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// releasedLine is as the releases before the node's sampler wrote it.
const releasedLine = `{"format":1,"event":"job-end","job":"7","user":"user1","uid":7001,"node":"n1","gpu_count":1,"gpus":["GPU-a"],` +
	`"start":"2026-03-14T09:00:00.25Z","end":"2026-03-14T09:01:03.45Z","seconds":63.2,"energy_joules":18750,"shared":false,"ended_by":"epilog"}`

var fullLine = strings.TrimSuffix(releasedLine, "}") + `,"cluster":"c","attempt":0,"partition":"gpu","account":"lab","cpus":4,` +
	`"memory_limit_bytes":1024,"cpu_seconds":120.5,"cpu_measured_seconds":62,"peak_memory_bytes":512,"gpu_usage":[{"model":"H100","minor":0,` +
	`"measured_seconds":62,"mean_load_percent":50.5,"peak_load_percent":100,"idle_seconds":10,"mean_memory_bytes":1,"peak_memory_bytes":2,` +
	`"total_memory_bytes":4}]}`

func lineOfJob(job any) string {
	return strings.Replace(fullLine, `"job":"7"`, fmt.Sprintf(`"job":"%v"`, job), 1)
}

// readJobs returns the ids that Read passes on, joined by spaces.
func readJobs(t *testing.T, since time.Time, paths ...string) (string, Tally) {
	t.Helper()
	var jobs []string
	tally, err := Read(t.Context(), paths, since, func(line *Line) { jobs = append(jobs, line.Job) })
	Must(t, err)
	Equal(t, "the count of lines", tally.Lines, int64(len(jobs)))
	return strings.Join(jobs, " "), tally
}

func readContent(t *testing.T, name, content string) (string, Tally) {
	t.Helper()
	return readJobs(t, time.Time{}, WriteFile(t, filepath.Join(t.TempDir(), name), content))
}

func quotedJSON(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func gzipped(content string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(content))
	_ = writer.Close()
	return packed.String()
}

func TestARecordIsReadInEveryFormOfLog(t *testing.T) {
	var asNumbers []int
	for _, c := range []byte(fullLine) {
		asNumbers = append(asNumbers, int(c))
	}
	for name, content := range map[string]string{
		"a released line":           releasedLine + "\n",
		"no last newline":           fullLine,
		"a BOM and CRLF":            "\ufeff" + fullLine + "\r\n\r\n",
		"other spacing":             strings.NewReplacer(`":`, `" : `, `,"`, `, "`).Replace(fullLine),
		"a key in capitals":         strings.Replace(fullLine, `"job"`, `"JOB"`, 1),
		"journalctl":                "Mar 14 09:01:03 n1 gpuwrap[812]: " + fullLine,
		"journalctl under pdsh":     "n1: Mar 14 09:01:03 n1 gpuwrap[812]: " + fullLine,
		"-o cat under pdsh":         "n1: " + fullLine,
		"-o export":                 "MESSAGE=" + fullLine,
		"-o json":                   `{"_PID":"812","MESSAGE":` + quotedJSON(fullLine) + `,"SYSLOG_IDENTIFIER":"gpuwrap"}`,
		"-o json, with escapes":     `{"MESSAGE":` + quotedJSON(strings.Replace(fullLine, "lab", `<a\\b>`, 1)) + `}`,
		"-o json, as numbers":       `{"MESSAGE":` + quotedJSON(asNumbers) + `}`,
		"-o json-pretty":            "\t\"MESSAGE\" : " + quotedJSON(fullLine) + ",",
		"RFC 3164":                  "<30>Mar 14 09:01:03 n1 gpuwrap[812]: " + fullLine,
		"RFC 5424":                  "<30>1 2026-03-14T09:01:03Z n1 gpuwrap 812 - - " + fullLine,
		"RFC 5424, with data":       "<30>1 2026-03-14T09:01:03Z n1 gpuwrap 812 - [timeQuality tzKnown=\"1\"] \ufeff" + fullLine,
		"a syslog server's JSON":    `{"host":"n1","msg":` + quotedJSON(" "+fullLine) + `}`,
		"-o with-unit":              "Sun 2026-03-01 00:00:00 UTC n1 slurmd.service[12]: " + fullLine,
		"-o export under pdsh":      "n1: MESSAGE=" + fullLine,
		"a CEE cookie":              "Mar 14 09:01:03 n1 gpuwrap[12]: @cee: " + fullLine,
		"a repeated message":        "Mar 14 09:01:03 n1 gpuwrap[12]: message repeated 2 times: [ " + fullLine + "]",
		"RFC 5424 under pdsh":       "n1: <30>1 2026-03-14T09:01:03Z n1 gpuwrap 812 - - " + fullLine,
		"a tag and no host":         "<30>gpuwrap[812]: " + fullLine,
		"hours of seconds too many": strings.Replace(fullLine, "63.2", "36000", 1),
		"an end at its start":       strings.NewReplacer("09:01:03.45", "09:00:00.25", "63.2", "2592000").Replace(fullLine),
		"a rotated log":             gzipped("2026-03-14T09:01:03+00:00 n1 gpuwrap[812]: " + fullLine + "\n"),
		"a user with a key's name":  strings.Replace(fullLine, "user1", "MESSAGE", 1),
	} {
		jobs, tally := readContent(t, "log", content)
		Equal(t, name, jobs, "7")
		Equal(t, name+": lines that are no records", tally.Damaged+tally.Other, 0)
	}
}

func TestALogsOtherLinesAreNoDamage(t *testing.T) {
	for name, line := range map[string]string{
		"journalctl's own":           "-- Boot 0f3c --",
		"another program's":          "Mar 14 09:01:03 n1 sshd[1]: Accepted publickey",
		"another program's braces":   `Mar 14 09:01:03 n1 app[1]: {"format":1,"cut`,
		"the same in RFC 5424":       `<30>1 2026-03-14T09:01:03Z n1 app 1 - - {"format":1,"cut`,
		"another program's JSON":     `{"format":"png","level":"info"}`,
		"a Python dictionary":        `{'loss': 0.5}`,
		"a hook's message":           "Mar 14 09:01:03 n1 gpuwrap[812]: epilog: job 7: archiving: no space",
		"another event":              `{"format":1,"event":"job-start","job":"7"}`,
		"another entry":              `{"MESSAGE":"Started {x}","_CMDLINE":` + quotedJSON(fullLine) + `}`,
		"another program's long one": `{"MESSAGE":null,"SYSLOG_IDENTIFIER":"app"}`,
	} {
		jobs, tally := readContent(t, "log", line+"\n"+lineOfJob(8))
		Equal(t, name+": jobs", jobs, "8")
		Equal(t, name+": other lines", tally.Other, 1)
		Equal(t, name+": damaged lines", tally.Damaged, 0)
	}
}

func TestADamagedLineIsCountedAndExplained(t *testing.T) {
	changed := func(from, to string) string { return strings.Replace(fullLine, from, to, 1) }
	for _, c := range []struct{ line, reason string }{
		{fullLine[:100], "cut short"},
		{fullLine[:5], "cut short"},
		{fullLine[100:], "not a job's record"},
		{"Mar 14 09:01:03 n1 gpuwrap[812]: " + fullLine[:300], "cut short"},
		{`{"MESSAGE":` + quotedJSON(fullLine)[:300], "cut short"},
		{`{"MESSAGE":null,"SYSLOG_IDENTIFIER":"gpuwrap"}`, "give it --all"},
		{"\t\"MESSAGE\" : null,", "give it --all"},
		{"\x00\x00\x01\xff", "not a job's record"},
		{strings.Repeat("x", 3*blockBytes), "longer than 256 KiB"},
		{strings.Repeat(`{"format":`, 50) + "x", "cut short"},
		{changed(`"format":1`, `"format":2`), "format 2, which needs a later gpuwrap"},
		{`{"format":2,"event":"job-end","job":{"id":7}}`, "format 2"},
		{changed(`"format":1,`, ""), "no format"},
		{changed(`"job":"7"`, `"job":""`), "names no job"},
		{changed(`"job":"7"`, `"job":7`), "its job cannot be the number"},
		{changed("user1", strings.Repeat("u", 2000)), "a name of over"},
		{changed("63.2", "-63.2"), "its seconds cannot be -63.2"},
		{changed("63.2", "NaN"), "invalid character 'N'"},
		{changed("63.2", "1e300"), "its seconds cannot be 1e+300"},
		{changed("63.2", "1e999"), "its seconds cannot be"},
		{changed("63.2", "1e8"), "its seconds cannot be 1e+08, as it ends 63 seconds after"},
		{changed("18750", "1e12"), "its energy_joules cannot be 1e+12"},
		{"Mar 14 09:01:03 n1 notgpuwrap[1]: " + fullLine, "another program's name"},
		{"notgpuwrap[1]: " + fullLine, "another program's name"},
		{"<30>1 2026-03-14T09:01:03Z gpuwrap app 1 - - " + fullLine, "another program's name"},
		{"Mar 14 09:01:03 n1 gpuwrap[812]: epilog: job 7: cannot open " + fullLine, "other words"},
		{"Mar 14 09:01:03 n1 sudo[9]: user1 : COMMAND=/bin/echo " + fullLine, "other words"},
		{changed("50.5", "150"), "its mean_load_percent cannot be 150"},
		{changed("18750", "-1"), "its energy_joules cannot be -1"},
		{changed(`"gpu_count":1`, `"gpu_count":0`), "its gpu_count cannot be 0"},
		{changed(`"gpu_count":1`, `"gpu_count":99999`), "its gpu_count cannot be 99999"},
		{changed("2026-03-14T09:00", "2026-03-15T09:00"), "ends before it starts"},
		{changed("2026-03-14T09:00", "1970-01-01T09:00"), "no job runs from 1970-01-01"},
		{changed("2026-03-14T09:00", "noon"), "noon"},
		{changed(`"start"`, `"begin"`), "lacks its start"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			jobs, tally := readContent(t, "log", lineOfJob(1)+"\n"+c.line+"\n"+lineOfJob(3)+"\n"+fullLine[:50])
			Equal(t, "jobs", jobs, "1 3")
			Equal(t, "damaged lines, with the last", tally.Damaged, 2)
			Contains(t, tally.Examples[0].Reason, c.reason)
			Equal(t, "its number", tally.Examples[0].Line, 2)
			Equal(t, "the last line's number", tally.Examples[1].Line, 4)
		})
	}
}

func TestInAFileOfRecordsAllElseIsDamage(t *testing.T) {
	jobs, tally := readContent(t, "2026-03-14.jsonl", "words\n[1]\n{}\nnull\n\n"+fullLine)
	Equal(t, "jobs", jobs, "7")
	Equal(t, "damaged lines", tally.Damaged, 4)
}

func TestARecordIsFoundBehindWhatACrashLeft(t *testing.T) {
	for cut := 1; cut < len(fullLine); cut++ {
		var jobs []string
		s := sifter{visit: func(line *Line) { jobs = append(jobs, line.Job) }}
		s.siftBlock(block{path: "day.jsonl", data: []byte(fullLine[:cut] + lineOfJob(8))})
		Equal(t, "jobs behind "+fullLine[:cut], fmt.Sprint(jobs), "[8]")
		Equal(t, "damage behind "+fullLine[:cut], s.tally.Damaged, 1)
	}
	jobs, tally := readContent(t, "day.jsonl", "\x00\x00\x00"+lineOfJob(1)+lineOfJob(2))
	Equal(t, "jobs behind zeros, with no newline between them", jobs, "1 2")
	Equal(t, "damage", tally.Damaged, 1)
}

func TestAFileOfManyBlocksLosesNoLine(t *testing.T) {
	var content strings.Builder
	var want []string
	for job := range 3000 {
		want = append(want, fmt.Sprintf("%04d", job))
		content.WriteString(lineOfJob(want[job]) + "\n")
	}
	jobs, tally := readContent(t, "day.jsonl", content.String()+"junk")
	Equal(t, "all jobs are there", jobs == strings.Join(want, " "), true)
	Equal(t, "the damaged line's number", tally.Examples[0].Line, 3001)

	packed := gzipped(content.String())
	_, tally = readContent(t, "log.gz", packed[:len(packed)/2])
	Equal(t, "lines are read up to a cut", tally.Lines > 1000, true)
	Equal(t, "damage", tally.Damaged, 1)
	Contains(t, tally.Examples[0].Reason, "the rest of the file is lost")
}

func TestAFileThatIsNoTextIsNamed(t *testing.T) {
	for content, reason := range map[string]string{"LPKSHHRH\x00MESSAGE=" + fullLine: "journalctl --file", "\xff\xfe{\x00": "UTF-16", "\x1f\x8bxx": "gzip"} {
		jobs, tally := readContent(t, "file", content)
		Equal(t, "jobs", jobs, "")
		Contains(t, fmt.Sprint(tally.Examples), reason)
	}
}

func TestDirectoriesAreWalked(t *testing.T) {
	root := Tree(t, map[string]string{
		"site/n1/2026-03-01.jsonl":    lineOfJob(1),
		"site/n1/2026-03-14.jsonl":    lineOfJob(2),
		"site/n2/2026-03-01.jsonl.gz": gzipped(lineOfJob(3)),
		"site/n2/syslog":              lineOfJob(4),
		"site/n2/empty":               "",
		"site/.shipping.json":         lineOfJob("hidden"),
		"elsewhere/2026-03-15.jsonl":  lineOfJob(5),
	})
	Must(t, os.Symlink("../elsewhere", root+"/site/n3"))
	Must(t, os.Symlink("..", root+"/site/n1/circle"))
	Must(t, os.Symlink("gone", root+"/site/dangling"))
	Must(t, syscall.Mkfifo(root+"/site/pipe", 0o600))
	jobs, _ := readJobs(t, time.Time{}, root+"/site")
	Equal(t, "jobs", jobs, "1 2 3 4 5")
	jobs, _ = readJobs(t, time.Date(2026, 3, 14, 23, 0, 0, 0, time.UTC), root+"/site")
	Equal(t, "jobs in the files that are not too early", jobs, "2 4 5")
}

func TestAPathThatCannotBeReadIsAnError(t *testing.T) {
	read := func(path string) error {
		_, err := Read(t.Context(), []string{path}, time.Time{}, func(*Line) {})
		return err
	}
	dir := t.TempDir()
	Fails(t, read(dir+"/none"), "cannot read "+dir+"/none: no such file")
	Fails(t, input{path: "day"}.explain(syscall.EACCES), "cannot read day: permission denied", "for root")
}

func TestAReadingCanBeStopped(t *testing.T) {
	path := WriteFile(t, t.TempDir()+"/log", strings.Repeat(fullLine+"\n", 10_000))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	tally, err := Read(ctx, []string{path}, time.Time{}, func(*Line) { stop() })
	Fails(t, err, "canceled")
	Equal(t, "it stopped early", tally.Lines < 10_000, true)
}

func FuzzSifter(f *testing.F) {
	f.Add([]byte("Mar 14 09:01:03 n1 gpuwrap[812]: " + fullLine[:90] + releasedLine))
	f.Add([]byte(`{"MESSAGE":` + quotedJSON(fullLine) + "}\n"))
	f.Fuzz(func(t *testing.T, junk []byte) {
		last := ""
		s := sifter{visit: func(line *Line) { last = line.Job }}
		s.siftBlock(block{data: append(slices.Clip(junk), "\n"+lineOfJob("last")...)})
		Equal(t, "the job after the junk", last, "last")
	})
}
