package sqlstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/internal/narrate"
	"github.com/lapse/lapse/order"
)

// deploymentRow is the one row of its table. Each transaction begins by bringing this
// instance's copy up to date, if the revision has changed.
type deploymentRow struct {
	ID       int `gorm:"primaryKey;autoIncrement:false"`
	Identity string
	Revision int64
	Record   lifecycle.Deployment `gorm:"serializer:json"`

	tokens []Token // from their own table
}

func (deploymentRow) TableName() string { return "lapse_deployment" }

// addDeployment makes the record, if there is none, from what the first release left.
func (s session) addDeployment() error {
	if found, err := column[int](s, sqlf("SELECT id FROM lapse_deployment")); err != nil || len(found) > 0 {
		return err
	}
	var d lifecycle.Deployment
	mark, err := s.mark(markGateway)
	if err != nil {
		return err
	}
	if mark.Holder != "" && mark.Holder != order.NoGateway {
		d.Gateway, d.Gateways = mark.Holder, []string{mark.Holder}
	}
	q := sqlf(`SELECT EXISTS (SELECT 1 FROM lapse_payments WHERE NOT confirmed),
		EXISTS (SELECT 1 FROM lapse_pending) OR EXISTS (SELECT 1 FROM lapse_close_log) OR EXISTS (SELECT 1 FROM lapse_marks WHERE name = ? AND position > 0)`, markSweep)
	if err := s.one(q, &d.Upgraded, &d.RanBefore); err != nil {
		return err
	}
	bound, err := s.mark(markOrderTable)
	if err != nil {
		return err
	}
	if d.RanBefore {
		d = d.WithFlow(lifecycle.FlowRecord{Name: order.DefaultFlow, Table: bound.Holder, Shards: 1})
	}
	return insertMissing(s, deploymentRow{ID: 1, Identity: rand.Text(), Revision: 1, Record: d})
}

func (s session) readDeployment(locking string) (*deploymentRow, error) {
	rows, err := find[deploymentRow](s, sqlf(" WHERE id = 1"+locking))
	if err != nil || len(rows) == 0 {
		return nil, fmt.Errorf("reading lapse_deployment: %w", cmp.Or(err, errUnmigrated))
	}
	rows[0].tokens, err = find[Token](s, sqlf(" ORDER BY name"))
	return &rows[0], err
}

// changeDeployment stores the record that fn returns. fn finds the present one in t.rules, and
// no one else can change that meanwhile.
func (f *Flow) changeDeployment(ctx context.Context, fn func(*txn) (lifecycle.Deployment, error)) error {
	return f.writePatiently(ctx, func(t *txn) error {
		row, err := t.readDeployment(f.db.ForUpdate)
		if err != nil {
			return err
		}
		t.rules.Deployment = row.Record
		if row.Record, err = fn(t); err != nil || reflect.DeepEqual(row.Record, t.rules.Deployment) {
			return err
		}
		row.Revision++
		t.onCommit(func() { f.deployment.Store(row) })
		return t.orm.Updates(row).Error
	})
}

// Identity tells this database from any other that might use the same broker. The database's
// name is part of it, so that a copy under another name differs too.
func (s *Store) Identity() string {
	sum := sha256.Sum256([]byte(s.deployment.Load().Identity + "\x00" + s.db.Database))
	return hex.EncodeToString(sum[:8])
}

// NoteSource records what is set in news about a source of events. It does no I/O once that is known.
func (s *Store) NoteSource(ctx context.Context, news lifecycle.Source) error {
	if d := s.Rules().Deployment; d.Learn(news).Source(news.Name) == d.Source(news.Name) {
		return nil
	}
	return s.whole.changeDeployment(ctx, func(t *txn) (lifecycle.Deployment, error) { return t.rules.Deployment.Learn(news), nil })
}

// Join records this instance's settings as the deployment's, unless it lacks a gateway that is in
// use, or its flows do not fit the deployment's: then the error is an order.ErrInvalid that says which. Whatever may close or create an
// order calls it first. Once it has succeeded, that is cheap.
func (s *Store) Join(ctx context.Context) error {
	if err := s.refreshIfOld(ctx); err != nil {
		return err
	}
	if s.joined.Load() {
		return s.Rules().CheckDefaultGateway()
	}
	if err := s.CheckGateways(ctx); err != nil {
		return err
	}
	for _, f := range s.flows.paying() {
		if err := f.rememberOldDefault(ctx); err != nil {
			return err
		}
	}
	err := s.whole.changeDeployment(ctx, func(t *txn) (lifecycle.Deployment, error) {
		d, err := t.rules.Join() // which checks again, as another instance may have joined since
		if err == nil {
			d, err = d.JoinFlows(s.flowRecords())
		}
		if err != nil {
			return d, err
		}
		return d, t.recordJoin(t.rules.Deployment, d)
	})
	s.joined.Store(err == nil)
	return err
}

// recordJoin only warns of a setting that differs: each is safe to change one instance at a time.
func (t *txn) recordJoin(was, now lifecycle.Deployment) error {
	for i, old := range was.Settings {
		if here := now.Settings[i]; here != old {
			t.onCommit(func() {
				t.cfg.Logger.Warn("a setting differs from that of the last instance to start", "setting", here.Name, "here", here.Value, "there", old.Value)
			})
		}
	}
	dropped := lists.Filter(was.Gateways, func(name string) bool { return !slices.Contains(now.Gateways, name) })
	from := cmp.Or(was.Gateway, strings.Join(dropped, ", "))
	if was.Gateway == now.Gateway || from == "" {
		return nil
	}
	t.onCommit(func() {
		t.cfg.Logger.Warn("the deployment's default gateway has changed", "from", from, "to", now.Gateway)
	})
	target, reason := narrate.GatewayChange(from, now.Gateway)
	return t.act(lifecycle.Act{By: lifecycle.Instance, Reason: reason}, lifecycle.ActionChangeGateway, target, "")
}

// CheckGateways returns the error with which Join would refuse these settings.
func (s *Store) CheckGateways(ctx context.Context) error {
	rules := s.Rules()
	if rules.DropsGateways() {
		return nil
	}
	if err := rules.CheckDefaultGateway(); err != nil || len(rules.LackingGateways()) == 0 {
		return err
	}
	return cmp.Or(lists.Map(s.flows.paying(), func(f *Flow) error { return f.checkGatewaysOfOrders(ctx) })...)
}

// CheckFlows returns the error with which Join would refuse these flows.
func (s *Store) CheckFlows() error {
	_, err := s.Rules().Deployment.JoinFlows(s.flowRecords())
	return err
}

func (f *Flow) checkGatewaysOfOrders(ctx context.Context) error {
	rules := f.Rules()
	return f.eachUnpaid(ctx, func(entries []*entry) error {
		// An order whose trades cannot be read is held anyway.
		attempts, err := f.session(ctx).attemptsOf(entries)
		if err != nil && !f.db.aboutOrders(err) {
			return err
		}
		return cmp.Or(lists.Map(entries, func(e *entry) error { return rules.CheckGatewaysOf(e.Row, attempts[e.Key]) })...)
	})
}

// rememberOldDefault is for a change of the default gateway. A shop's rows do not say which it
// was when they were made, so each unpaid order keeps its trades at the old one.
func (f *Flow) rememberOldDefault(ctx context.Context) error {
	rules := f.Rules()
	if !rules.ChangesDefault() || !f.ShopWrites() {
		return nil
	}
	old, batch := rules.DefaultGateway(), BatchSize
	if f.tables.Attempts != nil {
		batch = 20 // the mapping's query runs for each order, and may be slow
	}
	return f.eachUnpaid(ctx, func(entries []*entry) error {
		entries = lists.Filter(entries, func(e *entry) bool { return e.Gateway == old })
		for some := range slices.Chunk(entries, batch) {
			if err := f.write(ctx, func(t *txn) error { return t.rememberAt(old, some) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// rememberAt stores the trades that the mapping finds at a gateway, or else one under the order's
// number. A row of the mapping's query that names no gateway would otherwise follow the new default.
func (t *txn) rememberAt(gateway string, entries []*entry) error {
	if err := t.tables.enter(t); err != nil { // payable_until is read in the shop's zone
		return err
	}
	for _, e := range entries {
		var found []order.Attempt
		if t.tables.Attempts != nil {
			err := t.mayFail(func() (err error) { found, err = t.shopAttempts(e); return err })
			if err != nil && !t.db.faultOfTheOrder(err) {
				return err
			}
		}
		if found = lists.Filter(found, func(a order.Attempt) bool { return a.Gateway == gateway }); len(found) == 0 {
			found = []order.Attempt{{Gateway: gateway}}
		}
		t.remember(e, found...)
	}
	return nil
}

// AdoptFlows forgets the flows that this instance is not configured with, and its records of their
// unpaid orders. Their close logs, payments and refunds stay.
func (s *Store) AdoptFlows(ctx context.Context, act lifecycle.Act) (forgotten []string, err error) {
	for _, other := range s.OtherFlows() {
		if running, err := s.runsElsewhere(ctx, other.Name); err != nil || running {
			return nil, cmp.Or(err, order.Errorf(order.ErrConflict, "an instance ran the flow %q within the last %s; stop it, or add that flow to LAPSE_SHOP here", other.Name, live.life))
		}
	}
	err = s.whole.changeDeployment(ctx, func(t *txn) (lifecycle.Deployment, error) {
		d, names := t.rules.Deployment.AdoptFlows(s.flowRecords())
		var target string
		if forgotten, target = narrate.Adoption(nil, nil, nil, names); target == "" {
			return d, nil
		}
		paid, err := column[string](t.session, sqlf("SELECT seen_no FROM lapse_pending WHERE paid AND ").add(in("flow", names)).then(" LIMIT 1"))
		if err != nil || len(paid) > 0 {
			return d, cmp.Or(err, order.Errorf(order.ErrConflict, "only the records of the flows %q say that order %q is paid; run them until the shop has marked it", names, cmp.Or(paid...)))
		}
		if err := t.run(sqlf("DELETE FROM lapse_pending").add(where(in("flow", names)))); err != nil {
			return d, err
		}
		return d, t.act(act, lifecycle.ActionAdopt, target, "")
	})
	return forgotten, err
}

// Adopt forgets the gateways and the sources of events that this instance is not configured with,
// and records that it has taken some prefixes. Join must have accepted its settings.
func (s *Store) Adopt(ctx context.Context, prefixes []string, act lifecycle.Act) (forgotten []string, err error) {
	err = s.whole.changeDeployment(ctx, func(t *txn) (lifecycle.Deployment, error) {
		d, gateways, sources := t.rules.Adopt()
		var target string
		if forgotten, target = narrate.Adoption(prefixes, gateways, sources, nil); target == "" {
			return d, nil
		}
		return d, t.act(act, lifecycle.ActionAdopt, target, "")
	})
	return forgotten, err
}
