package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lapse/lapse/store"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Check stock against orders, and orders against the close log",
		Long: `Check stock against orders, and orders against the close log and the payments.
It reads one snapshot and locks nothing, so it is safe and exact under traffic.`,
	}
	return visiting(cmd, func(ctx context.Context, c call) error {
		audit, err := c.Store.Audit(ctx)
		if err != nil {
			return err
		}
		if err := show(c.printer, audit, func() { printAudit(c.printer, audit) }); err != nil {
			return err
		}
		return auditVerdict(audit)
	})
}

func auditVerdict(audit store.Audit) error {
	if audit.Total > 0 {
		return fmt.Errorf("the audit found %s", count(audit.Total, "difference"))
	}
	return nil
}

func printAudit(p *printer, audit store.Audit) {
	table(p, audit.Findings, "The audit found no difference.", "KIND\tSKU OR ORDER\tDIFFERENCE", func(f store.Finding) []string {
		return []string{f.Kind, f.Subject, f.Detail}
	})
	if more := audit.Total - len(audit.Findings); more > 0 {
		p.line("... and %d more.", more)
	}
	for _, note := range audit.Unchecked {
		p.line("Cannot check: %s.", note)
	}
}
