package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// value is all that a Row says of one column.
type value struct {
	null   bool
	number int64
	text   string
}

// dump has every value of each table, row after row.
type dump map[string][]value

func (d dump) equals(other dump) bool { return maps.EqualFunc(d, other, slices.Equal) }

func readAll(db *DB) (dump, error) {
	tables := dump{}
	for name, table := range db.tables {
		columns := table.columns
		var values []value
		err := db.Scan(name, columns, func(row *Row) {
			for i := range columns {
				values = append(values, value{row.Null(i), row.Int(i), row.Text(i)})
			}
		})
		if err != nil {
			return nil, err
		}
		tables[name] = values
	}
	return tables, nil
}

func readStrictly(content []byte) (dump, error) {
	db, err := Open(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	return readAll(db)
}

func salvage(content []byte) (tables dump, lost int64, err error) {
	db, err := Salvage(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, 0, err
	}
	tables, err = readAll(db)
	return tables, db.Lost(), err
}

// driversValues reads a table with SQLite's own code.
func driversValues(t *testing.T, db *sql.DB, table string) (values []value) {
	rows, err := db.Query(`SELECT * FROM "` + table + `" ORDER BY rowid`)
	Must(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	Must(t, err)
	row := make([]any, len(columns))
	pointers := make([]any, len(columns))
	for i := range row {
		pointers[i] = &row[i]
	}
	for rows.Next() {
		Must(t, rows.Scan(pointers...))
		for _, column := range row {
			switch column := column.(type) {
			case nil:
				values = append(values, value{null: true})
			case int64:
				values = append(values, value{number: column})
			case float64:
				values = append(values, value{number: int64(column)})
			case []byte:
				values = append(values, value{text: string(column)})
			default:
				values = append(values, value{text: column.(string)})
			}
		}
	}
	Must(t, rows.Err())
	return values
}

func agreesWithTheDriver(t *testing.T, path string) {
	tables, err := readStrictly([]byte(Content(t, path)))
	Must(t, err)
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?immutable=1")
	Must(t, err)
	defer db.Close()
	var count int
	Must(t, db.QueryRow("SELECT count(*) FROM sqlite_master WHERE type = 'table'").Scan(&count))
	Equal(t, "tables", len(tables), count)
	for name, got := range tables {
		if !slices.Equal(got, driversValues(t, db, name)) {
			t.Errorf("%s: table %s differs from the driver's", path, name)
		}
	}
}

func TestRealExportsAgreeWithTheDriver(t *testing.T) {
	paths := []string{Capture(t, "lost/jax.sqlite"), Capture(t, "train/healthy.sqlite")}
	paths = append(paths, Glob(MoreTraces(), "public/*.sqlite")...)
	for _, path := range paths[:Rounds(len(paths))] {
		agreesWithTheDriver(t, path)
	}
}

// generate makes a file with deep trees, overflow pages, free pages and rows of differing widths.
func generate(t testing.TB, seed uint64, pageSize, rows int) string {
	path := t.TempDir() + "/made.sqlite"
	db, err := sql.Open("sqlite", path)
	Must(t, err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	execute := func(statement string, args ...any) {
		_, err := db.Exec(statement, args...)
		Must(t, err)
	}
	execute(fmt.Sprintf("PRAGMA page_size = %d; PRAGMA synchronous = OFF; BEGIN", pageSize))
	execute(`CREATE TABLE t ( -- a comment, with (marks
		"a b" DECIMAL(9, 2), id INTEGER NOT NULL, /* , */ [text] TEXT DEFAULT 'x,y', PRIMARY KEY (id))`)
	random := rand.New(rand.NewPCG(seed, 1))
	for range rows {
		numbers := []any{nil, 0, 1, 2.5, random.Int64() >> random.IntN(64), -random.Int64() >> random.IntN(64)}
		text := strings.Repeat("xyz", random.IntN(1+pageSize>>random.IntN(10)))
		id := int64(random.Uint64()) >> random.IntN(60)
		execute("INSERT OR IGNORE INTO t VALUES (?, ?, ?)", numbers[random.IntN(len(numbers))], id, text)
	}
	execute("DELETE FROM t WHERE id % 5 = 0")
	execute("ALTER TABLE t ADD COLUMN late; UPDATE t SET late = x'00ff' WHERE id % 3 = 0; COMMIT")
	return path
}

// smallFile has pages of 512 bytes.
func smallFile(t testing.TB, rows int) []byte { return []byte(Content(t, generate(t, 512, 512, rows))) }

func TestGeneratedFilesAgreeWithTheDriver(t *testing.T) {
	for pageSize, rows := range map[int]int{512: 3000, 4096: 1000, 65536: 200} {
		agreesWithTheDriver(t, generate(t, uint64(pageSize), pageSize, Rounds(rows)))
	}
}

// FuzzAgreesWithTheDriver has SQLite write the files, and takes it as the oracle.
func FuzzAgreesWithTheDriver(f *testing.F) {
	f.Add(uint64(1), uint8(1), uint8(20))
	f.Fuzz(func(t *testing.T, seed uint64, size, rows uint8) {
		agreesWithTheDriver(t, generate(t, seed, 512<<(size%8), int(rows)))
	})
}

// checkSalvage holds the two ways of reading to each other, on any bytes. Where Open
// reads all, Salvage reads the same and loses nothing. Where Open finds a damaged
// page, Salvage must not pass the file as whole.
func checkSalvage(t *testing.T, content []byte) (refused bool) {
	strict, strictErr := readStrictly(content)
	salvaged, lost, err := salvage(content)
	if strictErr == nil {
		Must(t, err)
		Equal(t, "pages lost from a file that Open reads", lost, 0)
		Equal(t, "Salvage reads what Open reads", salvaged.equals(strict), true)
		return false
	}
	// The header alone can say that a file is cut short, though only free pages are missing.
	if err == nil && lost == 0 && !strings.Contains(strictErr.Error(), "cut short") {
		t.Errorf("Salvage lost nothing, but Open says: %v", strictErr)
	}
	if !errors.Is(strictErr, ErrDamaged) {
		Fails(t, strictErr, "UTF-16")
	}
	return true
}

func FuzzScan(f *testing.F) {
	seed := smallFile(f, 12)
	f.Add(seed)
	f.Add(seed[:len(seed)-512])
	f.Fuzz(func(t *testing.T, content []byte) { checkSalvage(t, content) })
}

func TestDamageIsRefusedOrCounted(t *testing.T) {
	sound := smallFile(t, 60)
	random := rand.New(rand.NewPCG(1, 1))
	rounds := Rounds(5000)
	refused := 0
	for range rounds {
		content := bytes.Clone(sound)
		for range 1 + random.IntN(8) {
			page := content[random.IntN(len(content)/512)*512:]
			// Most of the damage goes to a page's start, where its structure is.
			page[random.IntN(1+511>>random.IntN(6))] = byte(random.IntN(256))
		}
		if checkSalvage(t, content) {
			refused++
		}
	}
	if refused <= rounds/2 {
		t.Errorf("only %d of %d damaged files were refused", refused, rounds)
	}
}

func TestACutFileIsRefusedButCanBeSalvaged(t *testing.T) {
	sound := smallFile(t, 60)
	whole, err := readStrictly(sound)
	Must(t, err)
	cut := sound[:len(sound)/2]
	_, err = readStrictly(cut)
	Fails(t, err, "cut short")

	salvaged, lost, err := salvage(cut)
	Must(t, err)
	Equal(t, "pages were lost", lost > 0, true)
	Equal(t, "rows were kept", len(salvaged["t"]) > 0, true)
	const columns = 4
	soundRows := slices.Collect(slices.Chunk(whole["t"], columns))
	for row := range slices.Chunk(salvaged["t"], columns) {
		if !slices.ContainsFunc(soundRows, func(sound []value) bool { return slices.Equal(sound, row) }) {
			t.Errorf("%v is no row of the whole file", row)
		}
	}
}

func TestWhatAnExportLacksIsEmpty(t *testing.T) {
	content := smallFile(t, 5)
	db, err := Open(bytes.NewReader(content), int64(len(content)))
	Must(t, err)
	Equal(t, "it has T, in any case", db.Has("T"), true)
	Equal(t, "it has another table", db.Has("other"), false)
	Must(t, db.Scan("other", []string{"id"}, func(*Row) { t.Error("a missing table has a row") }))
	rows := 0
	Must(t, db.Scan("t", []string{"missing", "ID"}, func(row *Row) {
		rows++
		Equal(t, "a missing column is NULL", row.Null(0), true)
		Equal(t, "the rowid is NULL", row.Null(1), false)
	}))
	Equal(t, "there are rows", rows > 0, true)
}

func TestParseColumns(t *testing.T) {
	for _, c := range []struct {
		name, definitions, columns string
		rowid                      int
	}{
		{"no key", "a TEXT, B", "a,b", -1},
		{"an integer key", "a TEXT, id INTEGER NOT NULL PRIMARY KEY", "a,id", 1},
		{"a key of another type", "id INT PRIMARY KEY", "id", -1},
		{"a key as a constraint", "a, `id` INTEGER, CONSTRAINT k PRIMARY KEY (id)", "a,id", 1},
		{"a key of two columns", "a INTEGER, b INTEGER, PRIMARY KEY (a, b)", "a,b", -1},
		{"a foreign key", "a INTEGER, FOREIGN KEY (a) REFERENCES u (id)", "a", -1},
	} {
		t.Run(c.name, func(t *testing.T) {
			columns, rowid := parseColumns("CREATE TABLE t (" + c.definitions + ")")
			Equal(t, "the columns", strings.Join(columns, ","), c.columns)
			Equal(t, "the rowid's column", rowid, c.rowid)
		})
	}
}

func TestAFinderGivesWhatAScanDoes(t *testing.T) {
	file, err := os.Open(Capture(t, "train/healthy.sqlite"))
	Must(t, err)
	defer file.Close()
	info, err := file.Stat()
	Must(t, err)
	db, err := Open(file, info.Size())
	Must(t, err)
	Equal(t, "names are keyed by their id", db.IsKeyedBy("StringIds", "id"), true)
	const table = "CUPTI_ACTIVITY_KIND_RUNTIME"
	var starts []int64
	Must(t, db.Scan(table, []string{"start"}, func(row *Row) { starts = append(starts, row.Int(0)) }))
	finder := db.NewFinder(table, []string{"start"})
	var found []int64
	for rowid := range int64(len(starts) + 9) {
		Must(t, finder.Find(rowid, func(row *Row) { found = append(found, row.Int(0)) }))
	}
	Equal(t, "the rows are the same", len(starts) > 1000 && slices.Equal(found, starts), true)
}
