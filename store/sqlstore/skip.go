package sqlstore

import (
	"math/rand/v2"
	"time"
)

// skipLocked returns the end of a SELECT, from its WHERE on, that gives those of the chosen rows
// which nobody else holds, locked. which is a condition, and may have an order and a limit.
func (s session) skipLocked(k uniqueKey, which query) (query, error) {
	if s.db.skipClause != "" || s.db.OneWriter {
		return where(which).then(s.db.skipClause), nil
	}
	chosen, err := s.readUniqueKeys(k, "", 0, where(which))
	if err != nil {
		return query{}, err
	}
	rand.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] }) // so that no row is always the last to be tried
	search := freeRowSearch{session: s, key: k, wait: firstSkipWait, giveUp: time.Now().Add(allSkipWaits)}
	err = search.lock(chosen)
	return where(k.withKeys(search.locked)).then(" AND ").add(which), err
}

// A server without SKIP LOCKED can still end a statement after some milliseconds. Each wait that
// runs out halves the next one, so a thousand held rows cost little more than ten.
const (
	firstSkipWait = 200 * time.Millisecond
	leastSkipWait = 2 * time.Millisecond
	allSkipWaits  = 2 * time.Second
)

// freeRowSearch locks rows on such a server. It halves a set that it cannot have, until it has
// found the rows that others hold.
type freeRowSearch struct {
	session
	key    uniqueKey
	wait   time.Duration
	giveUp time.Time
	locked []string
}

func (f *freeRowSearch) lock(keys []string) error {
	if len(keys) == 0 || time.Now().After(f.giveUp) {
		return nil
	}
	var got []string
	err := f.mayFail(func() (err error) {
		got, err = f.readUniqueKeys(f.key, f.db.UseIndex(f.key.index), f.wait, where(f.key.withKeys(keys)).then(f.db.ForUpdate))
		return err
	})
	if !f.db.Diagnose(err).TimeLimit {
		f.locked = append(f.locked, got...)
		return err
	}
	if f.wait = max(f.wait/2, leastSkipWait); len(keys) == 1 {
		return nil
	}
	if err := f.lock(keys[:len(keys)/2]); err != nil {
		return err
	}
	return f.lock(keys[len(keys)/2:])
}

func (s session) readUniqueKeys(k uniqueKey, hint string, limit time.Duration, tail query) (keys []string, err error) {
	columns, dest, key := k.keyScan()
	head := s.db.within(limit, "SELECT "+columns+" FROM "+k.table.SQL()+hint)
	err = s.each(sqlf(head).add(tail), func() error { keys = append(keys, key()); return nil }, dest...)
	return keys, err
}

// within gives a SELECT a time limit, unless that is zero.
func (db *database) within(limit time.Duration, statement string) string {
	if limit == 0 {
		return statement
	}
	return db.Within(limit, statement)
}

// findFree is find for skipLocked. hint may name the index that serves which.
func findFree[Row ownRow](s session, keyColumn, hint string, which query) ([]Row, error) {
	tail, err := s.skipLocked(primaryKey((*new(Row)).TableName(), keyColumn), which)
	if err != nil {
		return nil, err
	}
	if s.db.skipClause == "" { // tail names the rows by their keys
		hint = ""
	}
	return find[Row](s, sqlf(hint).add(tail))
}
