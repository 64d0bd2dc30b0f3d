package mysql

import (
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/go-sql-driver/mysql"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/lapse/lapse/store/sqlstore"
)

// New returns the dialect for a mysql:// or JDBC URL, or the driver's DSN. tlsConfig may be nil.
func New(address string, tlsConfig *tls.Config) (sqlstore.Dialect, error) {
	cfg, err := parse(address)
	if err != nil {
		return nil, err
	}
	if tlsConfig != nil {
		cfg.TLS, cfg.AllowFallbackToPlaintext = tlsConfig.Clone(), false
	}
	cfg.InterpolateParams = true // one round trip a statement
	cfg.MultiStatements = true   // and one for a batch's on_close
	cfg.RejectReadOnly = false   // it would hide the cause behind "bad connection"
	cfg.ClientFoundRows, cfg.ParseTime = false, false
	cfg.Timeout, cfg.WriteTimeout, cfg.ReadTimeout = 3*time.Second, sqlstore.TxTimeout, 0
	cfg.Logger = &mysql.NopLogger{}
	if cfg.Params == nil {
		cfg.Params = map[string]string{}
	}
	// The server's default wait for a table lock is a day or more, and it goes on waiting
	// after the client has hung up.
	cfg.Params["lock_wait_timeout"] = "2"
	cfg.Params["autocommit"] = "1" // or a statement outside a transaction would never commit
	return dialect{cfg}, nil
}

func (d dialect) Open(rowWait time.Duration, zone *time.Location) (*sql.DB, error) {
	cfg := d.cfg.Clone()
	if rowWait > 0 {
		cfg.ReadTimeout = sqlstore.TxTimeout + rowWait - time.Second
		maps.Copy(cfg.Params, map[string]string{
			"innodb_lock_wait_timeout": strconv.Itoa(int(rowWait.Seconds())),
			"lock_wait_timeout":        "1",
			// The server ends a frozen or cut-off instance's transaction, and frees its locks,
			// after this many seconds.
			"wait_timeout": "10",
		})
	}
	// An offset works on servers that have no zone tables.
	err := cfg.Apply(mysql.BeforeConnect(func(_ context.Context, cfg *mysql.Config) error {
		cfg.Params["time_zone"] = time.Now().In(zone).Format("'-07:00'")
		return nil
	}))
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	pool := sql.OpenDB(readCommitted{connector})
	pool.SetConnMaxIdleTime(4 * time.Second)
	pool.SetConnMaxLifetime(3 * time.Minute)
	return pool, nil
}

func (dialect) Missing() string { return "" }

func (dialect) Gorm(pool *sql.DB) gorm.Dialector {
	return gormmysql.New(gormmysql.Config{Conn: pool, SkipInitializeWithVersion: true})
}

// readCommitted makes sessions READ COMMITTED, which takes no gap locks, so
// closing never blocks a shop's inserts. MySQL and MariaDB name the variable
// differently, so it cannot go in the DSN.
type readCommitted struct{ driver.Connector }

func (c readCommitted) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, blameOption(err)
	}
	if _, err := conn.(driver.ExecerContext).ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
