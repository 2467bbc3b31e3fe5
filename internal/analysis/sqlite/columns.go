package sqlite

import (
	"slices"
	"strings"
)

// parseColumns returns the lower-case column names of a CREATE TABLE statement,
// and the position of the column that is an alias of the rowid, or -1.
func parseColumns(statement string) (names []string, rowid int) {
	rowid = -1
	var isInteger []bool
	for _, words := range splitDefinitions(tokenize(strings.ToLower(statement))) {
		if isTableConstraint(words[0]) {
			key, hasKey := singleKeyColumn(words)
			if at := slices.Index(names, key); hasKey && at >= 0 && isInteger[at] {
				rowid = at
			}
			continue
		}
		integer := len(words) > 1 && words[1] == "integer"
		if integer && slices.Contains(words, "primary") {
			rowid = len(names)
		}
		names = append(names, unquote(words[0]))
		isInteger = append(isInteger, integer)
	}
	return names, rowid
}

func isTableConstraint(firstWord string) bool {
	return slices.Contains([]string{"constraint", "primary", "unique", "check", "foreign"}, firstWord)
}

// singleKeyColumn finds the name in a constraint that has the words PRIMARY KEY ( name ).
func singleKeyColumn(words []string) (name string, found bool) {
	at := slices.Index(words, "primary")
	if at < 0 || at+4 >= len(words) || words[at+4] != ")" {
		return "", false
	}
	return unquote(words[at+3]), true
}

// splitDefinitions cuts the list in parentheses at its commas, but not at those within inner parentheses.
func splitDefinitions(tokens []string) (definitions [][]string) {
	var depth, start int
	for i, token := range tokens {
		if depth == 1 && (token == "," || token == ")") && i > start {
			definitions = append(definitions, tokens[start:i])
			start = i + 1
		}
		switch token {
		case "(":
			depth++
			if depth == 1 {
				start = i + 1
			}
		case ")":
			depth--
		}
	}
	return definitions
}

// tokenize splits SQL into words, quoted names and single signs. It drops comments,
// with which nsys documents every column.
func tokenize(sql string) (tokens []string) {
	for sql != "" {
		length := 1
		switch c := sql[0]; {
		case strings.HasPrefix(sql, "--"):
			_, sql, _ = strings.Cut(sql, "\n")
			continue
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
			continue
		case c <= ' ':
			sql = sql[1:]
			continue
		case c == '[':
			length = strings.IndexByte(sql, ']') + 1
		case c == '"' || c == '\'' || c == '`':
			length = strings.IndexByte(sql[1:], c) + 2
		case isWordByte(c):
			for length < len(sql) && isWordByte(sql[length]) {
				length++
			}
		}
		length = max(length, 1)
		tokens = append(tokens, sql[:length])
		sql = sql[length:]
	}
	return tokens
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
}

func unquote(name string) string { return strings.Trim(name, "\"'`[]") }
