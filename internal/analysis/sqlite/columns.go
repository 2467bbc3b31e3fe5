package sqlite

import (
	"slices"
	"strings"
)

// parseColumns returns the lower-case column names of a CREATE TABLE statement,
// and the position of the column that is an alias of the rowid, or -1.
func parseColumns(statement string) (names []string, rowid int) {
	rowid = -1
	var types []string
	for _, words := range splitDefinitions(tokenize(strings.ToLower(statement))) {
		primary := slices.Index(words, "primary")
		if slices.Contains([]string{"constraint", "primary", "unique", "check", "foreign"}, words[0]) {
			// PRIMARY KEY ( name ), as a constraint of the table.
			if key := words[max(primary, 0):]; primary >= 0 && len(key) >= 5 && key[4] == ")" {
				if at := slices.Index(names, unquote(key[3])); at >= 0 && types[at] == "integer" {
					rowid = at
				}
			}
			continue
		}
		names, types = append(names, unquote(words[0])), append(types, strings.Join(words[1:min(2, len(words))], ""))
		if primary > 0 && words[1] == "integer" {
			rowid = len(names) - 1
		}
	}
	return names, rowid
}

// splitDefinitions cuts the parenthesised list at its own commas.
func splitDefinitions(tokens []string) (definitions [][]string) {
	depth, start := 0, 0
	for i, token := range tokens {
		if depth == 1 && (token == "," || token == ")") && i > start {
			definitions, start = append(definitions, tokens[start:i]), i+1
		}
		switch token {
		case "(":
			if depth++; depth == 1 {
				start = i + 1
			}
		case ")":
			depth--
		}
	}
	return definitions
}

// tokenize drops comments, with which nsys documents every column.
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
		tokens, sql = append(tokens, sql[:length]), sql[length:]
	}
	return tokens
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
}

func unquote(name string) string { return strings.Trim(name, "\"'`[]") }
