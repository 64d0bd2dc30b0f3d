package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/internal/loop"
	"github.com/lapse/lapse/order"
)

// session runs statements, in a transaction or not. lapse's own rows go through orm. SQL built
// from the table description goes straight to the connection, because gorm would look for
// placeholders inside a shop's names and strings.
type session struct {
	*Flow
	tables *Shard // the one whose rows are read; the flow's first, unless on has chosen another
	ctx    context.Context
	orm    *gorm.DB
	conn   gorm.ConnPool
	tx     *sql.Tx // nil outside a transaction; it stays when conn is wrapped
	rules  *lifecycle.Rules
}

func (f *Flow) sessionOn(ctx context.Context, conn gorm.ConnPool) session {
	orm := f.db.orm.Session(&gorm.Session{Context: ctx})
	orm.Statement.ConnPool = conn
	tx, _ := conn.(*sql.Tx)
	return session{Flow: f, tables: f.tables, ctx: ctx, orm: orm, conn: conn, tx: tx, rules: f.Rules()}
}

// session runs each statement by itself.
func (f *Flow) session(ctx context.Context) session {
	return f.sessionOn(ctx, autocommit{f.db.pool, f.Store})
}

func (s *Store) session(ctx context.Context) session { return s.whole.session(ctx) }

func (s session) on(shard *Shard) session {
	s.tables = shard
	return s
}

// slowSession is for queries that may take long.
func (f *Flow) slowSession(ctx context.Context) session { return f.sessionOn(ctx, f.db.slowPool) }

// snapshot runs fn on one consistent view of the database, and locks nothing.
func (f *Flow) snapshot(ctx context.Context, fn func(session) error) error {
	tx, err := f.db.slowPool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: f.db.Snapshot})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	return fn(f.sessionOn(ctx, tx))
}

func (s session) exec(q query) (changed int64, err error) {
	result, err := s.conn.ExecContext(s.ctx, q.sql, q.args...)
	if err != nil {
		s.db.leaveIfReadOnly(err)
		return 0, err
	}
	return result.RowsAffected()
}

// run is exec for a caller that needs no count.
func (s session) run(q query) error {
	_, err := s.exec(q)
	return err
}

// mayFail runs statements of a transaction that is to go on if they fail.
func (s session) mayFail(statements func() error) error {
	if !s.db.ErrorAbortsTx {
		err := statements()
		if s.tx != nil && s.undoneBy(err) {
			_ = s.tx.Rollback()               // or the server would commit each further statement by itself
			if !s.db.Diagnose(err).Deadlock { // the caller would take it for a mere wait
				return ErrBusy
			}
		}
		return err
	}
	if err := s.run(sqlf("SAVEPOINT lapse")); err != nil {
		return err
	}
	if failure := statements(); failure != nil {
		return cmp.Or(s.run(sqlf("ROLLBACK TO lapse")), failure)
	}
	return s.run(sqlf("RELEASE lapse"))
}

// undoneBy reports whether err has undone the whole transaction. A deadlock does. So can a wait that
// ran out: a server can be set to do that, and MySQL 5.7 reports some deadlocks as a time limit.
func (s session) undoneBy(err error) bool {
	fault := s.db.Diagnose(err)
	if fault.LockTimeout || fault.TimeLimit { // outside a transaction, a savepoint does not last
		return s.run(sqlf("SAVEPOINT lapse_open")) != nil || s.run(sqlf("RELEASE SAVEPOINT lapse_open")) != nil
	}
	return fault.Deadlock
}

// each scans every row into dest, and calls fn after each.
func (s session) each(q query, fn func() error, dest ...any) error {
	rows, err := s.conn.QueryContext(s.ctx, q.sql, q.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if err := fn(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s session) one(q query, dest ...any) error {
	return s.conn.QueryRowContext(s.ctx, q.sql, q.args...).Scan(dest...)
}

func column[T any](s session, q query) (values []T, err error) {
	var value T
	err = s.each(q, func() error { values = append(values, value); return nil }, &value)
	return values, err
}

// selectEach returns the values of some expressions.
func selectEach[T any](s session, expressions []query) ([]T, error) {
	values, dest := make([]T, len(expressions)), make([]any, len(expressions))
	for i := range values {
		dest[i] = &values[i]
	}
	return values, s.one(sqlf("SELECT ").add(joinQueries(expressions, ", ")), dest...)
}

// ownRow is a row of one of lapse's own tables.
type ownRow interface{ TableName() string }

// find reads rows. tail follows the table's name.
func find[Row ownRow](s session, tail query) (rows []Row, err error) {
	err = s.orm.Raw("SELECT * FROM "+(*new(Row)).TableName()+tail.sql, tail.args...).Scan(&rows).Error
	return rows, err
}

func where(condition query) query { return sqlf(" WHERE ").add(condition) }

func insert[Row ownRow](s session, rows []Row, onConflict ...clause.Expression) error {
	if len(rows) == 0 {
		return nil
	}
	return s.orm.Clauses(onConflict...).Create(&rows).Error
}

func upsert[Row ownRow](s session, rows ...Row) error {
	return insert(s, rows, clause.OnConflict{UpdateAll: true})
}

// updateOnConflict updates some columns of a row whose unique key is there already.
func updateOnConflict(key []string, columns ...string) clause.OnConflict {
	return clause.OnConflict{Columns: lists.Map(key, func(name string) clause.Column { return clause.Column{Name: name} }), DoUpdates: clause.AssignmentColumns(columns)}
}

// insertMissing leaves the rows that are there already as they are.
func insertMissing[Row ownRow](s session, rows ...Row) error {
	return insert(s, rows, clause.OnConflict{DoNothing: true})
}

// insertMany is insert for the tables that get a row for every order, where gorm's reflection
// would be the largest cost in this process. into is the table with its list of columns.
func insertMany[Row any](s session, into string, rows []Row, values func(Row) []any) error {
	for chunk := range slices.Chunk(rows, s.db.RowsPerInsert) {
		var args []any
		for _, row := range chunk {
			args = append(args, values(row)...)
		}
		if err := s.run(query{s.db.InsertRows(into, len(chunk), len(args)/len(chunk)), args}); err != nil {
			return err
		}
	}
	return nil
}

// mayHave reports false only if one of lapse's own tables has no row for any of the keys. It is
// for tables that seldom have one: a look at the whole span of a large batch costs a fifth of a
// look at each key. Go and the databases order these keys alike, by their bytes.
func (s session) mayHave(table, keyColumn string, keys []string) (bool, error) {
	const worthALook = 32
	if len(keys) < worthALook {
		return len(keys) > 0, nil
	}
	found, err := column[int](s, sqlf("SELECT 1 FROM "+table+" WHERE "+keyColumn+" BETWEEN ? AND ? LIMIT 1", slices.Min(keys), slices.Max(keys)))
	return len(found) > 0, err
}

// lease takes rows whose next_at has come, and pushes it on so that other instances leave them
// alone for a while. which is a condition with its order, and index serves both: a sort would lock
// more rows than it takes. It looks before it opens a transaction, since most polls find nothing.
func lease[Row ownRow, ID comparable](ctx context.Context, s *Store, wake *loop.Signal, idColumn, index string, which query, limit int, d time.Duration, id func(Row) ID) (rows []Row, err error) {
	if s.knownEmpty(wake) {
		return nil, nil
	}
	table, hint := (*new(Row)).TableName(), s.db.UseIndex(index)
	due := func(now order.Time, limit int) query {
		return sqlf("next_at <= ? AND ", now).add(which).then(" LIMIT ?", limit)
	}
	if found, err := column[int](s.session(ctx), sqlf("SELECT 1 FROM "+table+hint).add(where(due(s.Now(), 1)))); len(found) == 0 {
		return nil, err
	}
	err = s.write(ctx, func(t *txn) (err error) {
		if rows, err = findFree[Row](t.session, idColumn, hint, due(t.now, limit)); err != nil || len(rows) == 0 {
			return err
		}
		return postpone(t.session, table, idColumn, lists.Map(rows, id), t.now.Add(d))
	})
	return rows, err
}

func postpone[ID any](s session, table, idColumn string, ids []ID, until order.Time) error {
	return s.run(sqlf("UPDATE "+table+s.db.UseIndex("PRIMARY")+" SET next_at = ? WHERE ", until).add(in(idColumn, ids)))
}

// remove deletes rows by their key. filled is any column outside the primary key that is never NULL.
// Without one, MySQL scans a small table in spite of the hint, and waits for rows that others hold.
func remove[ID any](s session, table, idColumn, filled string, ids []ID) error {
	for chunk := range slices.Chunk(ids, BatchSize) {
		if err := s.run(sqlf(s.db.DeleteFrom(table) + " WHERE " + filled + " IS NOT NULL AND ").add(in(idColumn, chunk))); err != nil {
			return err
		}
	}
	return nil
}
