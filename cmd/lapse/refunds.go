package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lapse/lapse/internal/store"
	"github.com/lapse/lapse/order"
)

func refundsCommand() *cobra.Command {
	return group("refunds", "List the payments that are owed back, and decide on each",
		refundsListCommand(),
		decisionCommand(store.Approve, "Have the service send the refund"),
		decisionCommand(store.Dismiss, "Send nothing: the money went back another way, or is kept"),
		decisionCommand(store.Accept, "Keep a payment of the wrong amount, and let it pay its order"),
	)
}

func refundsListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List refunds, oldest first"}
	page := paged(cmd)
	state := cmd.Flags().String("state", "", "only those that are due, approved, succeeded, failed or dismissed")
	number := cmd.Flags().String("order", "", "only those of this order")
	return visiting(cmd, func(ctx context.Context, c call) error {
		switch order.RefundState(*state) {
		case "", order.RefundDue, order.RefundApproved, order.RefundSucceeded, order.RefundFailed, order.RefundDismissed:
		default:
			return order.Invalid("--state", "%q is not due, approved, succeeded, failed or dismissed", *state)
		}
		refunds, next, err := c.Store.Refunds(ctx, store.RefundFilter{State: order.RefundState(*state), OrderNo: *number, Page: *page})
		if err != nil {
			return err
		}
		result := struct {
			Refunds []order.Refund `json:"refunds"`
			Next    string         `json:"next,omitempty"`
		}{listed(refunds), next}
		return show(c.printer, result, func() {
			table(c.printer, refunds, "There is no such refund.", "REFUND\tSTATE\tORDER\tPAYMENT\tGATEWAY\tAMOUNT\tREASON\tDETAIL", func(r order.Refund) []string {
				return []string{r.ID, string(r.State), r.OrderNo, r.PaymentID, r.Gateway, moneyText(r.Amount, r.Currency), string(r.Reason), r.Detail}
			})
			c.more(next)
		})
	})
}

func decisionCommand(decision store.Decision, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(decision) + " REFUND_ID", Short: short, Args: cobra.ExactArgs(1)}
	return controlling(cmd, func(ctx context.Context, c call, why string) error {
		refund, err := c.Store.DecideRefund(ctx, c.args[0], decision, why)
		if err != nil {
			return err
		}
		return show(c.printer, refund, func() {
			c.line("The refund of payment %s of order %s is in state %s.", refund.PaymentID, refund.OrderNo, refund.State)
			if refund.State == order.RefundApproved {
				c.line("A running `lapse serve` sends it.")
			}
		})
	})
}
