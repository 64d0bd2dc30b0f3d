package storetest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lapse/lapse/order"
	"github.com/lapse/lapse/store/databases"
	"github.com/lapse/lapse/store/sqlstore"
)

func TestInstancesThatStartTogetherAllMigrate(t *testing.T) {
	eachDatabase(t, func(t *testing.T, address string) {
		cfg := rigConfig(t, address)
		together(t, 4, func(int) error {
			s, err := sqlstore.Open(t.Context(), cfg)
			if errors.Is(err, sqlstore.ErrUnreachable) {
				return order.ErrBusy
			} else if err != nil {
				return err
			}
			return s.Close()
		})
	})
}

func TestInterruptedMigrationResumesAndANewerOneIsRefused(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig) {
		r.exec("DROP TABLE lapse_actions; DELETE FROM lapse_migrations")
		if strings.HasPrefix(r.address, "sqlite:") { // where a migration is all or nothing, so none has altered these
			r.exec("DROP TABLE lapse_pending; DROP TABLE lapse_close_log; DROP TABLE lapse_attempts; DROP TABLE lapse_payments; DROP TABLE lapse_webhook_retries; DROP TABLE lapse_history; DROP TABLE lapse_pauses")
			r.exec("DROP TABLE lapse_refunds; DROP TABLE lapse_policies; DROP TABLE lapse_samples; DROP TABLE lapse_inbox")
		}
		_, err := sqlstore.Open(t.Context(), rigConfig(t, r.address, func(c *sqlstore.Config) { c.Migrate = false }))
		failsWith(t, err, sqlstore.ErrUnusable, "lapse migrate")
		newRig(t, r.address).wantSQL("SELECT COUNT(*) FROM lapse_actions", "0")
		r.exec("INSERT INTO lapse_migrations (version_id, is_applied) VALUES (999, TRUE)")
		_, err = sqlstore.Open(t.Context(), r.cfg)
		failsWith(t, err, sqlstore.ErrUnusable, "newer lapse")
	})
}

func TestDatabaseURLForms(t *testing.T) {
	for address, valid := range map[string]bool{
		"mysql://u:p%40@h/db": true, "mysql://u:p@[::1]:3307/db?tls=true": true, "u:p/@x@tcp(h)/db": true, "sqlite:a b.db": true,
		"": false, "sqlite:": false, "sqlite::memory:": false, "postgres://u:p@h/db": true, "oracle://u:p@h/db": false, "mysql://u:p@h": false,
		"mysql://u:12/pass@tcp(h)/db": false, "mysql://u:p@ss/word@h": false, "mysql://u:p@h/db?strict=true": false,
	} {
		_, err := databases.Parse(address, nil)
		same(t, address+" is valid", err == nil, valid)
	}
}

func FuzzURLErrorsHoldNoPassword(f *testing.F) {
	for _, seed := range []string{"", "/", "?", "#", "@", "%", "://", "@tcp(", "/db?strict=1&"} {
		f.Add(seed, "h/db")
		f.Add("", seed)
	}
	f.Fuzz(func(t *testing.T, inPassword, rest string) {
		const secret = "hunter2"
		for _, start := range []string{"mysql://u:", "postgres://u:", "u:"} {
			if _, err := databases.Parse(start+secret+inPassword+secret+"@"+rest, nil); err != nil && strings.Contains(err.Error(), secret) {
				t.Fatalf("the password is in %q", err)
			}
		}
	})
}

func TestStartWithNothingToMigrateTakesNoLock(t *testing.T) {
	onlyOnMySQL(t)
	r := serverRig(t)
	defer r.holdRows("DO GET_LOCK(CONCAT('lapse:', LEFT(SHA2(DATABASE(), 256), 40)), 0)")()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	second, err := sqlstore.Open(ctx, r.cfg)
	noError(t, err)
	noError(t, second.Close())
}

func TestStatementOutsideATransactionCommitsThoughAutocommitIsOff(t *testing.T) {
	onlyOnMySQL(t)
	r := serverRig(t)
	pool, err := dialectOf(t, r.address+"?autoCommit=0").Open(time.Second, time.UTC)
	noError(t, err)
	defer pool.Close()
	_, err = pool.ExecContext(t.Context(), "INSERT INTO lapse_write_check (id, filler) VALUES (2, '')")
	noError(t, err)
	r.wantSQL("SELECT COUNT(*) FROM lapse_write_check WHERE id = 2", "1")
}
