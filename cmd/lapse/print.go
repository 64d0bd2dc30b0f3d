package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/lapse/lapse/order"
)

// printer writes a command's result. Whatever passes through it is made inert,
// since order numbers, reasons and gateways' answers come from other people.
type printer struct {
	out    *bufio.Writer // keeps the first error, for flush
	asJSON bool
}

// reporting gives cmd a printer and the --json flag. It takes no arguments
// unless cmd says otherwise.
func reporting(cmd *cobra.Command, do func(ctx context.Context, p *printer, args []string) error) *cobra.Command {
	p := &printer{}
	cmd.Flags().BoolVar(&p.asJSON, "json", false, "print the result as JSON")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p.out = bufio.NewWriter(cmd.OutOrStdout())
		return cmp.Or(do(cmd.Context(), p, args), p.flush())
	}
	return cmd
}

func (p *printer) flush() error { return p.out.Flush() }

// show prints result as JSON, or else calls text.
func show[T any](p *printer, result T, text func()) error {
	if !p.asJSON {
		text()
		return nil
	}
	encoded, err := json.MarshalIndent(result, "", "  ")
	if err == nil {
		fmt.Fprintln(p.out, inertLines(string(encoded)))
	}
	return err
}

func (p *printer) line(format string, args ...any) {
	fmt.Fprintln(p.out, inert(fmt.Sprintf(format, args...)))
}

// table prints aligned columns under a header, or the words for having no rows.
func table[T any](p *printer, rows []T, none, header string, cells func(T) []string) {
	if len(rows) == 0 {
		p.line("%s", none)
		return
	}
	w := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, header)
	for _, row := range rows {
		texts := cells(row)
		for i, text := range texts {
			texts[i] = inert(cmp.Or(text, "-"))
		}
		fmt.Fprintln(w, strings.Join(texts, "\t"))
	}
	_ = w.Flush() // p.out keeps the error
}

// inert spells out each character that could move a terminal's cursor or reorder
// its text, in a form that is also valid inside a JSON string.
func inert(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// inertLines is inert for text whose line breaks are lapse's own.
func inertLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = inert(line)
	}
	return strings.Join(lines, "\n")
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func when(t order.Time) string {
	if t == 0 {
		return ""
	}
	return t.String()
}

func itemsText(items []order.Item) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprintf("%d x %s", item.Quantity, item.SKU)
	}
	return strings.Join(texts, ", ")
}
