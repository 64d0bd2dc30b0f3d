// Command go runs lapse inside a program, and lets one order go unpaid.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lapse/lapse"
	"github.com/lapse/lapse/order"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	folder, err := os.MkdirTemp("", "shop")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()

	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	config := lapse.DefaultConfig()
	config.DB = "sqlite:" + filepath.Join(folder, "shop.db")
	service, err := lapse.Open(ctx, config)
	if err != nil {
		return err
	}
	defer service.Close()

	var group errgroup.Group
	group.Go(func() error { return service.Run(ctx) })
	group.Go(func() error { defer stop(); return sell(ctx, service) })
	return group.Wait()
}

func sell(ctx context.Context, service *lapse.Service) error {
	if _, err := service.SetStock(ctx, "TEE-M", 10); err != nil {
		return err
	}
	o, err := service.Create(ctx, order.Request{Number: "A1001", Items: []order.Item{{SKU: "TEE-M", Quantity: 2}}, Timeout: time.Second})
	for err == nil && o.Status == order.Unpaid {
		time.Sleep(100 * time.Millisecond)
		o, err = service.Order(ctx, "A1001")
	}
	if err != nil {
		return err
	}
	stock, err := service.Stock(ctx, "TEE-M")
	if err == nil {
		fmt.Printf("%s is %s; %d available\n", o.Number, o.Status, stock.Available)
	}
	return err
}
