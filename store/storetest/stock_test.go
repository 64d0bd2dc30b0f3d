package storetest

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/lapse/lapse/internal/testkit/testenv"
	"github.com/lapse/lapse/store/sqlstore"
)

func TestSKUThatWasStuckIsWaitedForAgainThoughItIsNeverFree(t *testing.T) {
	r := serverRig(t)
	r.setStock(9, "hot")
	release := r.holdRows("UPDATE lapse_stock SET available = 8 WHERE sku = 'hot'")

	// Other instances pass the row from one to the next, as they do in a sale.
	sale, end := context.WithCancel(t.Context())
	var rivals sync.WaitGroup
	defer rivals.Wait()
	defer end()
	for range 3 {
		rivals.Go(func() {
			for sale.Err() == nil {
				_, _ = r.db.ExecContext(sale, "UPDATE lapse_stock SET sold = sold + SLEEP(0.05) WHERE sku = 'hot'")
			}
		})
	}
	if job := r.tryCreate(notDue("A", "hot"))[0]; job.Err == nil {
		t.Fatal("an order was created while its stock row was held")
	}
	release()
	testenv.Eventually(t, "the order to get its turn", func() bool { return r.tryCreate(notDue("A", "hot"))[0].Err == nil })
}

func TestServerThatUndoesATransactionAtALockTimeoutLeavesNoHalfOfIt(t *testing.T) {
	onlyOnMySQL(t)
	t.Parallel()
	r := newRig(t, testenv.StartMySQL(t, "--innodb-rollback-on-timeout").URL)
	r.setStock(9, "held", "free")
	r.exec("ALTER TABLE lapse_stock ADD CHECK (locked = 0)") // fails the batch after its orders are written
	defer r.holdRows("UPDATE lapse_stock SET sold = 0 WHERE sku = 'held'")()

	batch := []sqlstore.CreateRequest{{Request: notDue("A", "held")}, {Request: notDue("B", "free")}}
	_, _ = r.Create(t.Context(), batch) // neither can be created
	r.wantSQL("SELECT COUNT(*) FROM lapse_orders", "0")
}

func TestRehearsalWhoseTransactionIsUndoneChangesNothing(t *testing.T) {
	onlyOnMySQL(t)
	t.Parallel()
	// Once it is armed, the next read of stock waits for the gate until the server undoes its transaction.
	const trap = `CREATE TABLE gate (n INT); INSERT INTO gate VALUES (0); CREATE TABLE armed (n INT) ENGINE = MEMORY;
		CREATE FUNCTION passes() RETURNS INT BEGIN
			DELETE FROM armed; IF ROW_COUNT() > 0 THEN UPDATE gate SET n = 1; END IF; RETURN 1;
		END;`
	server := testenv.StartMySQL(t, "--innodb-rollback-on-timeout", "--skip-log-bin")
	r := shopRigAt(t, server.URL, depotSchema+twoDepotOrders+trap, strings.Replace(depotFile, "on_sale <> -1", "on_sale <> -1 AND passes()", 1))
	before := r.text(counters)
	defer r.holdRows("UPDATE gate SET n = 2")()
	r.exec("INSERT INTO armed VALUES (1)")

	_, err := r.Rehearse(t.Context(), "A")
	noError(t, err)
	r.wantSQL("SELECT COUNT(*) FROM armed", "0")
	r.wantSQL(counters, before)
	r.wantEvents()
}
