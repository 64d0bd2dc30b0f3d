package mapping

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// use says which key of the file a statement is under.
type use int

const (
	forAttempts use = iota
	forTrade
	forClose
	forPaid
	// These two are expressions, and not whole statements.
	forOrderRow
	forOtherRow // a line, or a row of stock
)

func (u use) params() []string {
	switch u {
	case forTrade:
		return []string{":payment_ref", ":gateway"}
	case forPaid:
		return []string{":key", ":keys", ":order.COLUMN", ":payment_id", ":amount"}
	case forClose:
		return []string{":key", ":keys", ":order.COLUMN"}
	case forOtherRow:
		return nil
	}
	return []string{":key", ":order.COLUMN"}
}

// template is a shop's statement, cut at its parameters.
type template struct {
	place
	pieces []string // one more than params
	params []string // such as "key" or "order.coupon_id"
	// names holds its bare and quoted words, among which are its tables.
	names   []string
	changes bool // it is no query
}

const (
	bareName   = `[\w$\x{80}-\x{10FFFF}]+`
	quotedName = "`(?:[^`]|``)*`"
)

// tokenPattern knows only as much of the syntax as tells code from strings, names and comments.
// The server checks the rest.
var tokenPattern = strings.Join([]string{
	`'(?:[^'\\]|\\.)*'`, `"(?:[^"\\]|\\.)*"`, quotedName,
	`/\*.*?\*/`, `/\*`, `--(?:\n|$|[ \t][^\n]*)`,
	`::`, `:order\.(?:` + bareName + `|` + quotedName + `)`, `:` + bareName, bareName, `.`,
}, "|")

var plainToken, tokenOrHashComment = regexp.MustCompile(`(?s)` + tokenPattern), regexp.MustCompile(`(?s)#[^\n]*|` + tokenPattern)

func (d *Dialect) tokens(text string) []string {
	if d.HashComments {
		return tokenOrHashComment.FindAllString(text, -1)
	}
	return plainToken.FindAllString(text, -1)
}

func parseTemplates(n node, u use) []template {
	var templates []template
	for _, item := range n.list() {
		if t := parseTemplate(item, u); t != nil {
			templates = append(templates, *t)
		}
	}
	return templates
}

func parseTemplate(n node, u use) *template {
	if n.beginsWithTag() {
		n.fail("begins with a !, which YAML would drop; write NOT")
		return nil
	}
	w := n.word()
	if !w.given() {
		return nil
	}
	tokens, problem := n.report.dialect.tokenize(w.text)
	if problem == "" {
		problem = checkVerb(tokens, u)
	}
	if problem != "" {
		n.fail("%s", problem)
		return nil
	}
	valid := u.params()
	t := &template{place: n.place, changes: u == forClose || u == forPaid}
	var piece strings.Builder
	for _, token := range tokens {
		if len(token) == 1 || token[0] != ':' || token == "::" {
			piece.WriteString(token)
			if name := unquoteName(token); len(token) > 1 || name > "@" {
				t.names = append(t.names, name)
			}
			continue
		}
		if !slices.Contains(valid, token) && (!strings.HasPrefix(token, ":order.") || !slices.Contains(valid, ":order.COLUMN")) {
			n.report.suggest(n.place, token, valid, "%s is not a parameter here; there are %s", token, cmp.Or(strings.Join(valid, ", "), "none"))
		}
		t.pieces, t.params = append(t.pieces, piece.String()), append(t.params, token[1:])
		piece.Reset()
	}
	t.pieces = append(t.pieces, piece.String())
	if u == forAttempts && len(t.params) == 0 {
		n.fail("has neither :key nor :order.COLUMN, so closing one order would close every order's payment attempts")
	}
	if u == forTrade && !slices.Contains(t.params, string(PaymentRef)) {
		n.fail("has no :payment_ref, so every payment would go to the same orders")
	}
	if problem := t.checkKeys(tokens); problem != "" {
		n.fail("%s", problem)
	}
	return t
}

var beforeKeys, afterKeys = regexp.MustCompile(`(?i)\bIN\s*\(\s*$`), regexp.MustCompile(`^\s*\)`)
var notBeforeKeys = regexp.MustCompile(`(?i)\bNOT\s+IN\s*\(\s*$`)

// checkKeys refuses what would work for a batch of one, and then fail or go wrong in a burst.
func (t *template) checkKeys(tokens []string) (problem string) {
	if !slices.Contains(t.params, "keys") {
		return ""
	}
	if slices.ContainsFunc(tokens, func(token string) bool { return strings.EqualFold(token, "LIMIT") || strings.EqualFold(token, "FETCH") }) {
		return "has :keys and a limit, which would be for the whole batch and leave orders out; take it out, or use :key"
	}
	for i, name := range t.params {
		switch {
		case name == "key" || strings.HasPrefix(name, "order."):
			return "has :keys, so it runs once for many orders, and :" + name + " belongs to just one"
		case name == "keys" && notBeforeKeys.MatchString(t.pieces[i]):
			return "has NOT IN (:keys), whose rows would depend on which orders share a batch; use :key"
		case name == "keys" && (!beforeKeys.MatchString(t.pieces[i]) || !afterKeys.MatchString(t.pieces[i+1])):
			return "has :keys, which is a list; write it as IN (:keys)"
		}
	}
	return ""
}

func unquoteName(token string) string {
	if len(token) > 1 && token[0] == '`' {
		return strings.ReplaceAll(token[1:len(token)-1], "``", "`")
	}
	return token
}

// tokenize cuts one statement into tokens. It drops comments and a last
// semicolon, so that the statement can stand inside another.
func (d *Dialect) tokenize(text string) (tokens []string, problem string) {
	if d.Import != nil {
		if text, problem = d.Import(text); problem != "" {
			return nil, problem
		}
	}
	ended := false
	for _, token := range d.tokens(text) {
		switch {
		case token == "'", token == `"`, token == "`", token == "/*":
			return nil, "has a " + token + ` that is never closed; YAML cuts an unquoted value at " #"`
		case strings.HasPrefix(token, "/*!"), strings.HasPrefix(token, "/*M!"):
			return nil, "has a comment that the server would run; write its content as plain SQL"
		case token == "?":
			return nil, "has a ?; write :key or :order.COLUMN"
		case token[0] == '#' && d.HashComments, strings.HasPrefix(token, "--"), strings.HasPrefix(token, "/*") && token[2] != '+':
			token = " "
		case strings.Contains(token, noBreakSpace) && !strings.ContainsAny(token, "'\"`"):
			return nil, "has " + noBreakAdvice
		case token == ";":
			ended = true
		case ended && strings.TrimSpace(token) != "":
			return nil, "holds more than one statement; give each its own entry"
		}
		if !ended {
			tokens = append(tokens, token)
		}
	}
	return tokens, ""
}

// checkVerb keeps out whatever could end the closing transaction: DDL commits
// implicitly, and a procedure may.
func checkVerb(tokens []string, u use) (problem string) {
	changes := []string{"INSERT", "UPDATE", "DELETE", "REPLACE"}
	verb, depth, selects := "", 0, u == forAttempts || u == forTrade
	for _, token := range tokens {
		token = strings.ToUpper(strings.TrimSpace(token))
		switch {
		case token == "(":
			depth++
		case token == ")":
			if depth--; depth < 0 {
				return "has a ) that closes nothing"
			}
		case verb == "":
			verb = token
		case verb == "WITH" && depth == 0 && (token == "SELECT" || slices.Contains(changes, token)):
			verb = token
		case selects && token == "INTO":
			return "must return its rows, not select INTO anything"
		}
	}
	switch {
	case selects && verb != "SELECT":
		return "must be a SELECT"
	case (u == forClose || u == forPaid) && !slices.Contains(changes, verb):
		return "must be an INSERT, UPDATE, DELETE or REPLACE; anything else could end the transaction that it runs in"
	}
	return ""
}
