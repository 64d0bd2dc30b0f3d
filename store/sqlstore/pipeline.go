package sqlstore

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"
)

// A pipeline is several statements that take one round trip. Their values are bound as ever. A driver does
// not say which of them an error belongs to, so markers between them show how far they have got.
const (
	markerColumn = "lapse_done"
	marker       = "SELECT 1 AS " + markerColumn
	// pipelineBytes is far below the smallest max_allowed_packet that servers come with.
	pipelineBytes = 256 << 10
)

// pipeline stops at the first statement that fails, and returns how many are known to have run. If
// it is exact, that is all before the failed one, and read gets each statement's rows with its index.
func (s session) pipeline(statements []query, exact bool, read func(int, *sql.Rows) error) (done int, err error) {
	for done < len(statements) {
		var parts []query
		end, markers := done, 0
		for size := 0; end < len(statements) && size < pipelineBytes; {
			parts, size, end = append(parts, statements[end]), size+statements[end].size(), end+1
			if exact || end == len(statements) || size >= pipelineBytes {
				parts, markers = append(parts, sqlf(marker)), markers+1
			}
		}
		reached, err := s.exchange(joinQueries(parts, s.db.Separator), done, read)
		if err == nil && reached != done+markers {
			err = errors.New("the server, or a proxy, has not answered each of several statements that were sent together")
		}
		if err != nil {
			s.db.leaveIfReadOnly(err)
			return min(reached, end-1), err
		}
		done = end
	}
	return done, nil
}

// exchange adds the markers that it sees to done.
func (s session) exchange(joined query, done int, read func(int, *sql.Rows) error) (int, error) {
	rows, err := s.conn.QueryContext(s.ctx, joined.sql, joined.args...)
	if err != nil {
		return done, err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		if err == nil {
			var columns []string
			if columns, err = rows.Columns(); slices.Equal(columns, []string{markerColumn}) {
				done++
			} else if err == nil {
				err = read(done, rows)
			}
		}
		for rows.Next() { // MySQL's driver hangs at an error among rows that it skips
		}
		if rows.Err() != nil {
			break
		}
	}
	// The server goes on after read has failed, and a later statement may have undone the transaction.
	last := cmp.Or(rows.Err(), rows.Close())
	if fault := s.db.Diagnose(last); fault.Deadlock || fault.Passing {
		return done, last
	}
	return done, cmp.Or(err, last)
}
