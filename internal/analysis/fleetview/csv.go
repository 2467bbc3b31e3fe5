package fleetview

import (
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// sheet is a list of structs, whose JSON keys are its columns.
type sheet struct {
	topic Topic
	rows  any
}

// CSV writes one topic. If that is empty, it writes them all under one header, whose first column names each row's topic.
func CSV(out io.Writer, r *fleet.Report, only Topic) error {
	sheets := []sheet{
		{"total", []fleet.Share{r.Total}}, {Users, r.Users}, {Accounts, r.Accounts}, {Partitions, r.Partitions}, {Models, r.Models},
		{Days, r.Days}, {Jobs, r.Jobs}, {FaultyGPUs, r.FaultyGPUs}, {FaultyNodes, r.FaultyNodes},
	}
	header := []string{"table", "user", "account", "partition", "model", "day", "cluster", "job", "node", "gpu"}
	if only != "" {
		sheets = slices.DeleteFunc(sheets, func(s sheet) bool { return s.topic != only })
		header = nil
	}
	for _, s := range sheets {
		for _, field := range s.fields() {
			if !slices.Contains(header, keyOf(field)) {
				header = append(header, keyOf(field))
			}
		}
	}
	writer := csv.NewWriter(out)
	_ = writer.Write(header) // Error has the first failure
	for _, s := range sheets {
		s.write(writer, header)
	}
	writer.Flush()
	return writer.Error()
}

func (s sheet) fields() []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(reflect.TypeOf(s.rows).Elem()), func(field reflect.StructField) bool { return field.Anonymous })
}

func keyOf(field reflect.StructField) string { return field.Tag.Get("json") }

func (s sheet) write(writer *csv.Writer, header []string) {
	fields := s.fields()
	cells := make([]string, len(header))
	cells[0] = string(s.topic) // the first field replaces it, where there is no column for it
	for _, row := range reflect.ValueOf(s.rows).Seq2() {
		for _, field := range fields {
			cells[slices.Index(header, keyOf(field))] = cellText(row.FieldByIndex(field.Index).Interface())
		}
		_ = writer.Write(cells)
	}
}

// cellText leaves an unknown figure empty.
func cellText(value any) string {
	switch value := value.(type) {
	case string:
		return inert(value)
	case []string:
		return inert(strings.Join(value, " | "))
	case []int:
		return inert(strings.Trim(fmt.Sprint(value), "[]"))
	case time.Time:
		return value.Format(time.RFC3339)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case *float64:
		if value == nil {
			return ""
		}
		return cellText(*value)
	}
	return fmt.Sprint(value)
}

// formulaStart matches where a spreadsheet could see a formula. In many countries, it starts a new cell at a semicolon.
var formulaStart = text.Pattern(`(^|;)([\pZ"]*[-+=@－＋＝＠])`)

// inert keeps a spreadsheet from running a name. Tabs and line ends become escapes, and an apostrophe marks a formula as text.
func inert(name string) string { return formulaStart().ReplaceAllString(text.Printable(name), "$1'$2") }
