package store

import (
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	sqlite "github.com/glebarez/go-sqlite"
	"github.com/go-sql-driver/mysql"

	"github.com/lapse/lapse/order"
)

// Why Open failed. Only the first is worth waiting out.
var (
	ErrUnreachable = errors.New("database unreachable")
	ErrUnusable    = errors.New("database unusable")
)

// MySQL's error numbers.
const (
	errDatabaseDenied  = 1044
	errAccessDenied    = 1045
	errUnknownDatabase = 1049
	errRecordChanged   = 1020 // MariaDB's snapshot conflict
	errDuplicate       = 1062
	errLockTimeout     = 1205
	errDeadlock        = 1213
)

// SQLite's primary result codes.
const (
	sqliteBusy       = 5
	sqliteConstraint = 19
)

func mysqlNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func (db *database) connectError(err error) error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	refused := slices.Contains([]uint16{errDatabaseDenied, errAccessDenied, errUnknownDatabase}, mysqlNumber(err))
	if refused || badCertificate || errors.Is(err, mysql.ErrNoTLS) || !db.mysql && sqliteCode(err) != sqliteBusy {
		return fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// retryable reports whether the same transaction may well pass if run again at
// once. A duplicate key means that another transaction made the row first, and
// the next try will see it. A lost connection may hide a commit, which is safe
// because every transaction is guarded by what it reads.
func retryable(err error) bool {
	return slices.Contains([]uint16{errDeadlock, errRecordChanged, errDuplicate}, mysqlNumber(err)) ||
		errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) || sqliteCode(err) == sqliteBusy
}

// aboutOrders reports whether an error may be the fault of some of the orders in
// a batch, and not of the server as a whole.
func aboutOrders(err error) bool {
	if _, ok := errors.AsType[*order.Error](err); ok || sqliteCode(err) == sqliteConstraint {
		return true
	}
	serverFaults := []uint16{
		0,                            // not from the server at all
		1021, 1114, 1037, 1038, 1041, // out of disk or memory
		1040, 1203, 1226, errDatabaseDenied, errAccessDenied, errUnknownDatabase, // cannot connect
		1047, 1053, 1317, 1927, 4031, // not ready, shutting down, killed
		1180, 1290, 1792, 1836, // commit failed, read-only
	}
	if _, blamed := errors.AsType[*blame](err); !blamed {
		serverFaults = append(serverFaults, 1054, 1146, 1142, 1143) // a column, a table or a privilege is gone
	}
	return !slices.Contains(serverFaults, mysqlNumber(err))
}

// contended reports whether an error came from another transaction's locks.
func contended(err error) bool {
	return errors.Is(err, order.ErrBusy) || mysqlNumber(err) == errLockTimeout || mysqlNumber(err) == errDeadlock
}

func errNoOrder(number string) error {
	return order.Errorf(order.ErrNotFound, "there is no order %q", number)
}

func errOrderBusy() error {
	return order.Errorf(order.ErrBusy, "another transaction holds the order or its stock; try again")
}

func errOnlyBundled(what string) error {
	return order.Errorf(order.ErrUnsupported, "lapse works on the shop's own tables (LAPSE_SHOP), where %s", what)
}

// refused reports whether trying again would get the same answer.
func refused(err error) bool {
	return errors.Is(err, order.ErrInvalid) || errors.Is(err, order.ErrConflict)
}

func isNotFound(err error) bool { return errors.Is(err, order.ErrNotFound) }
