package storetest

import (
	"context"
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
