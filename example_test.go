package lapse_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/lapse/lapse"
	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/order"
)

// Running lapse inside a program, on its bundled tables.
func Example() {
	config, removeDatabase := scratchConfig() // lapse.DefaultConfig, with a temporary SQLite file
	defer removeDatabase()

	ctx, stop := context.WithCancel(context.Background())
	service, err := lapse.Open(ctx, config)
	check(err)
	defer service.Close()
	stopped := make(chan error)
	go func() { stopped <- service.Run(ctx) }()

	_, err = service.SetStock(ctx, "TEE-M", 10)
	check(err)
	items := []order.Item{{SKU: "TEE-M", Quantity: 2}}

	_, err = service.Create(ctx, order.Request{Number: "A1", Items: items})
	check(err)
	outcome, err := service.Pay(ctx, order.Payment{OrderNo: "A1", ID: "P1"})
	check(err)
	fmt.Println("A1", outcome)

	_, err = service.Create(ctx, order.Request{Number: "A2", Items: items, Timeout: time.Second})
	check(err)
	fmt.Println("A2", awaitEnd(service, "A2"))

	stock, err := service.Stock(ctx, "TEE-M")
	check(err)
	fmt.Printf("%+v\n", stock)

	stop()
	check(<-stopped)
	// Output:
	// A1 paid
	// A2 closed
	// {SKU:TEE-M Available:8 Locked:0 Sold:2}
}

// wallet is a shop's own gateway. A real one would call its payment service.
type wallet struct {
	payments map[string]string // by order number
}

func (w wallet) Query(_ context.Context, trade gateway.Trade) (gateway.Answer, error) {
	if id, paid := w.payments[trade.OrderNo]; paid {
		return gateway.Answer{State: gateway.Paid, Payment: order.Payment{ID: id}}, nil
	}
	return gateway.Answer{State: gateway.Unpaid}, nil
}

// Close may answer gateway.Closed only once the trade can never be paid.
func (wallet) Close(_ context.Context, trade gateway.Trade) (gateway.Answer, error) {
	fmt.Println("the wallet refuses any payment for", trade.OrderNo)
	return gateway.Answer{State: gateway.Closed}, nil
}

func (wallet) Refund(context.Context, order.Refund) (gateway.RefundAnswer, error) {
	return gateway.RefundAnswer{State: gateway.RefundFailed, Detail: "the wallet is refunded by hand"}, nil
}

func (wallet) QueryRefund(context.Context, order.Refund) (gateway.RefundAnswer, error) {
	return gateway.RefundAnswer{State: gateway.RefundNotFound}, nil
}

// A gateway of one's own is asked before each order closes, so a payment that
// lapse was never told of still counts.
func Example_ownGateway() {
	config, removeDatabase := scratchConfig()
	defer removeDatabase()
	config.Gateways = map[string]gateway.Gateway{"wallet": wallet{payments: map[string]string{"A1": "W1"}}}
	config.Gateway = "wallet" // of orders that name none
	service, stop := start(config)
	defer stop()

	for _, number := range []string{"A1", "A2"} {
		_, err := service.Create(context.Background(), order.Request{Number: number, Timeout: time.Second})
		check(err)
		fmt.Println(number, awaitEnd(service, number))
	}
	// Output:
	// A1 paid
	// the wallet refuses any payment for A2
	// A2 closed
}

// The timer starts when the shop's transaction commits, and never if it is
// rolled back.
func ExampleSchedule() {
	config, db, dropDatabase := scratchShop() // config.Shop maps the MySQL table bookings
	defer dropDatabase()
	service, stop := start(config)
	defer stop()
	ctx := context.Background()

	book := func(number string, commit bool) {
		tx, err := db.BeginTx(ctx, nil)
		check(err)
		defer tx.Rollback()
		_, err = tx.ExecContext(ctx, "INSERT INTO bookings (number, expires_at) VALUES (?, ?)", number, time.Now().Add(time.Second))
		check(err)
		check(lapse.Schedule(ctx, tx, number))
		if commit {
			check(tx.Commit())
		}
	}
	book("B1", false)
	book("B2", true)

	fmt.Println("B2", awaitEnd(service, "B2"))
	fmt.Println("timers left:", timersLeft(db))
	// Output:
	// B2 closed
	// timers left: 0
}

// Booking is a shop's own model.
type Booking struct {
	ID        int64
	Number    string
	ExpiresAt time.Time
}

func ExampleScheduleGorm() {
	config, pool, dropDatabase := scratchShop() // config.Shop maps the MySQL table bookings
	defer dropDatabase()
	service, stop := start(config)
	defer stop()
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: pool}), &gorm.Config{Logger: logger.Discard})
	check(err)

	book := func(number string, lastStep error) error {
		return db.Transaction(func(tx *gorm.DB) error {
			if err := tx.Create(&Booking{Number: number, ExpiresAt: time.Now().Add(time.Second)}).Error; err != nil {
				return err
			}
			if err := lapse.ScheduleGorm(tx, number); err != nil {
				return err
			}
			return lastStep
		})
	}
	fmt.Println("B1 is rolled back:", book("B1", errors.New("the seat is taken")))
	check(book("B2", nil))

	fmt.Println("B2", awaitEnd(service, "B2"))
	fmt.Println("timers left:", timersLeft(pool))
	// Output:
	// B1 is rolled back: the seat is taken
	// B2 closed
	// timers left: 0
}
