package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/lapse/lapse/gateway/httpgateway"
	"github.com/lapse/lapse/internal/api"
	"github.com/lapse/lapse/internal/sandbox"
	"github.com/lapse/lapse/order"
)

const sandboxUsage = `A stand-in payment service is listening on %[1]s. %[2]s

Point lapse at it:
  LAPSE_GATEWAY=http LAPSE_GATEWAY_URL=%[1]s lapse serve

Play the buyer, or a bad day (modes: normal, pending, slow, failing, html, rate_limited):
  curl %[1]s/sandbox/orders/A1001/pay -d '{"amount": 3998}'
  curl %[1]s/sandbox/orders/A1002/mode -d '{"mode": "pending"}'
  curl %[1]s/sandbox/mode -d '{"mode": "failing"}'
  curl %[1]s/sandbox/orders
`

func sandboxCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a stand-in payment service, for trying things out",
		Long: `Run a stand-in payment service that speaks the HTTP gateway protocol.
With LAPSE_GATEWAY_SECRET, it takes only signed requests from lapse. It keeps its books in memory.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readSettings()
			if err != nil {
				return err
			}
			_, err = httpgateway.New(httpgateway.Config{URL: "http://127.0.0.1", Secret: s.HTTP.Secret})
			if bad, ok := errors.AsType[*order.Error](err); ok {
				return order.Invalid("LAPSE_GATEWAY_SECRET", "%s", bad.Message)
			}
			if _, err := net.ResolveTCPAddr("tcp", listen); err != nil || listen == "" {
				return order.Invalid("--listen", "%q is not host:port; write 127.0.0.1:8090", listen)
			}
			listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", listen)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			signing := "It checks no signatures."
			if s.HTTP.Secret != "" {
				signing = "Give lapse the same LAPSE_GATEWAY_SECRET."
			}
			fmt.Fprintf(cmd.OutOrStdout(), sandboxUsage, localURL(listener.Addr().String()), signing)
			server := api.Server(sandbox.New(s.HTTP.Secret))
			server.WriteTimeout = 0 // it can be told to be as slow as one likes
			context.AfterFunc(cmd.Context(), func() { server.Close() })
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8090", "the address to listen on")
	return cmd
}
