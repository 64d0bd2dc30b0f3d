package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lapse/lapse/internal/app"
	"github.com/lapse/lapse/order"
)

func serveCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Long: `Run the service. Any number of instances can have each role.

  api        the HTTP API, gateways' notifications and the console
  publisher  sends committed timers and outgoing events
  consumer   takes incoming events and due timers, and sends refunds
  reconcile  sweeps for overdue orders, and discovers a shop's new ones

Every role serves /healthz, /readyz and /metrics.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var roles []app.Role
			for _, name := range names {
				role := app.Role(strings.TrimSpace(name))
				if !slices.Contains(app.AllRoles(), role) {
					return order.Invalid("--roles", "%q is not api, publisher, consumer or reconcile", name)
				}
				roles = append(roles, role)
			}
			if len(roles) == 0 {
				return order.Invalid("--roles", "names no role")
			}
			s, err := readSettings()
			if err != nil {
				return err
			}
			return app.Serve(cmd.Context(), s, roles)
		},
	}
	cmd.Flags().StringSliceVar(&names, "roles", []string{"api", "publisher", "consumer", "reconcile"}, "the roles to run")
	return cmd
}
