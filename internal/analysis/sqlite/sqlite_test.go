package sqlite

import (
	"bytes"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// dump prints every table as the package reads it.
func dump(content []byte) (map[string]string, error) {
	db, err := Open(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	dumps := map[string]string{}
	for name, table := range db.tables {
		columns, _ := parseColumns(table.definition)
		var out strings.Builder
		err := db.Scan(name, columns, func(row *Row) {
			for i := range columns {
				fmt.Fprintln(&out, row.Null(i), row.Int(i), row.Text(i))
			}
		})
		if err != nil {
			return nil, err
		}
		dumps[name] = out.String()
	}
	return dumps, nil
}

func agreesWithTheDriver(t *testing.T, path string) {
	dumps, err := dump([]byte(Content(t, path)))
	Must(t, err)
	db, err := sql.Open("sqlite", "file:"+path+"?immutable=1")
	Must(t, err)
	defer db.Close()
	var tables int
	Must(t, db.QueryRow("SELECT count(*) FROM sqlite_master WHERE type = 'table'").Scan(&tables))
	Equal(t, "tables", len(dumps), tables)
	for name, got := range dumps {
		rows, err := db.Query(`SELECT * FROM "` + name + `" ORDER BY rowid`)
		Must(t, err)
		columns, _ := rows.Columns()
		values := make([]any, len(columns))
		var want strings.Builder
		for rows.Next() {
			for i := range values {
				values[i] = new(any)
			}
			Must(t, rows.Scan(values...))
			for _, value := range values {
				switch value := (*value.(*any)).(type) {
				case nil:
					fmt.Fprintln(&want, true, 0, "")
				case int64:
					fmt.Fprintln(&want, false, value, "")
				case float64:
					fmt.Fprintln(&want, false, int64(value), "")
				default:
					fmt.Fprintln(&want, false, 0, fmt.Sprintf("%s", value))
				}
			}
		}
		if got != want.String() {
			t.Errorf("%s: table %s differs from the driver's", path, name)
		}
	}
}

func TestRealExportsAgreeWithTheDriver(t *testing.T) {
	for _, path := range append(Glob(MoreTraces(), "public/*.sqlite"), Capture(t, "train/healthy.sqlite"), Capture(t, "lost/jax.sqlite")) {
		agreesWithTheDriver(t, path)
	}
}

// generate makes a file with deep trees, overflow pages, free pages and rows of differing widths.
func generate(t testing.TB, pageSize, rows int) string {
	path := t.TempDir() + "/made.sqlite"
	db, err := sql.Open("sqlite", path)
	Must(t, err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	execute := func(statement string, args ...any) {
		_, err := db.Exec(statement, args...)
		Must(t, err)
	}
	execute(fmt.Sprintf(`PRAGMA page_size = %d; BEGIN; CREATE TABLE t ( -- a comment, with (marks
		"a b" DECIMAL(9, 2), id INTEGER NOT NULL, /* , */ [text] TEXT DEFAULT 'x,y', PRIMARY KEY (id))`, pageSize))
	random := rand.New(rand.NewPCG(uint64(pageSize), 1))
	for range rows {
		numbers := []any{nil, 0, 1, 2.5, random.Int64() >> random.IntN(64), -random.Int64() >> random.IntN(64)}
		text := strings.Repeat("xyz", random.IntN(1+pageSize>>random.IntN(10)))
		execute("INSERT OR IGNORE INTO t VALUES (?, ?, ?)", numbers[random.IntN(len(numbers))], int64(random.Uint64())>>random.IntN(60), text)
	}
	execute("DELETE FROM t WHERE id % 5 = 0; ALTER TABLE t ADD COLUMN late; UPDATE t SET late = x'00ff' WHERE id % 3 = 0; COMMIT")
	return path
}

func TestGeneratedFilesAgreeWithTheDriver(t *testing.T) {
	for pageSize, rows := range map[int]int{512: 3000, 4096: 1000, 65536: 200} {
		agreesWithTheDriver(t, generate(t, pageSize, rows))
	}
}

func TestDamageIsAnErrorOrHarmless(t *testing.T) {
	sound := []byte(Content(t, generate(t, 512, 60)))
	random := rand.New(rand.NewPCG(1, 1))
	refused := 0
	for range 5000 {
		content := bytes.Clone(sound)
		for range 1 + random.IntN(8) {
			// Pages begin with their structure.
			content[random.IntN(len(content)/512)*512+random.IntN(1+511>>random.IntN(6))] = byte(random.IntN(256))
		}
		if _, err := dump(content); err != nil {
			refused++
		}
	}
	Equal(t, "most damaged files are refused", refused > 2500, true)
	_, err := dump(sound[:len(sound)-512])
	Fails(t, err, "cut short")
}

func FuzzScan(f *testing.F) {
	seed, _ := os.ReadFile(generate(f, 512, 12))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, content []byte) {
		if dumps, err := dump(content); (dumps == nil) == (err == nil) {
			t.Fatal("want a result or an error")
		}
	})
}
