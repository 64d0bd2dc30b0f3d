-- The same tables as on MySQL, whose migration says what each is for.

-- +goose Up

CREATE TABLE IF NOT EXISTS lapse_pending (
  order_key TEXT NOT NULL PRIMARY KEY,
  policy TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  due_at INTEGER NOT NULL,
  queue TEXT NOT NULL,
  next_at INTEGER NOT NULL,
  claimed_at INTEGER NOT NULL DEFAULT 0,
  reason TEXT NOT NULL DEFAULT '',
  closed_by TEXT NOT NULL DEFAULT '',
  trades BLOB,
  tries INTEGER NOT NULL DEFAULT 0,
  held TEXT NOT NULL DEFAULT '',
  flagged INTEGER NOT NULL DEFAULT FALSE,
  paid INTEGER NOT NULL DEFAULT FALSE
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapse_pending_queue ON lapse_pending (queue, next_at);

CREATE TABLE IF NOT EXISTS lapse_close_log (
  order_key TEXT NOT NULL PRIMARY KEY,
  reason TEXT NOT NULL,
  closed_by TEXT NOT NULL,
  expires_at INTEGER NOT NULL DEFAULT 0,
  due_at INTEGER NOT NULL,
  closed_at INTEGER NOT NULL,
  note TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapse_close_log_closed ON lapse_close_log (closed_at);

CREATE TABLE IF NOT EXISTS lapse_attempts (
  order_key TEXT NOT NULL,
  gateway TEXT NOT NULL,
  ref TEXT NOT NULL,
  amount INTEGER,
  payable_until INTEGER NOT NULL,
  recorded_at INTEGER NOT NULL,
  PRIMARY KEY (order_key, gateway, ref)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapse_attempts_ref ON lapse_attempts (ref);
CREATE INDEX IF NOT EXISTS lapse_attempts_recorded ON lapse_attempts (recorded_at);

CREATE TABLE IF NOT EXISTS lapse_payments (
  order_no TEXT NOT NULL,
  payment_id TEXT NOT NULL,
  ref TEXT NOT NULL,
  gateway TEXT NOT NULL,
  amount INTEGER,
  currency TEXT NOT NULL,
  confirmed INTEGER NOT NULL,
  refund_id TEXT NOT NULL,
  ordered_at INTEGER NOT NULL,
  recorded_at INTEGER NOT NULL,
  PRIMARY KEY (order_no, payment_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapse_payments_recorded ON lapse_payments (recorded_at);

CREATE TABLE IF NOT EXISTS lapse_refunds (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  refund_id TEXT NOT NULL,
  order_key TEXT NOT NULL,
  order_no TEXT NOT NULL,
  payment_id TEXT NOT NULL,
  ref TEXT NOT NULL,
  gateway TEXT NOT NULL,
  amount INTEGER,
  currency TEXT NOT NULL,
  reason TEXT NOT NULL,
  state TEXT NOT NULL,
  automatic INTEGER NOT NULL,
  detail TEXT NOT NULL,
  tries INTEGER NOT NULL,
  next_at INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  updated_at INTEGER NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS lapse_refunds_id ON lapse_refunds (refund_id);
CREATE INDEX IF NOT EXISTS lapse_refunds_order ON lapse_refunds (order_no);
CREATE INDEX IF NOT EXISTS lapse_refunds_state ON lapse_refunds (state, next_at);

CREATE TABLE IF NOT EXISTS lapse_inbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  order_no TEXT NOT NULL,
  kind TEXT NOT NULL,
  body BLOB,
  received_at INTEGER NOT NULL,
  next_at INTEGER NOT NULL DEFAULT 0,
  detail TEXT NOT NULL DEFAULT ''
);
CREATE INDEX IF NOT EXISTS lapse_inbox_order ON lapse_inbox (order_no);
CREATE INDEX IF NOT EXISTS lapse_inbox_next ON lapse_inbox (next_at);

CREATE TABLE IF NOT EXISTS lapse_outbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  timers BLOB NOT NULL,
  created_at INTEGER NOT NULL,
  next_at INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS lapse_events (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  seq INTEGER,
  uid TEXT NOT NULL,
  events BLOB NOT NULL,
  created_at INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS lapse_events_seq ON lapse_events (seq);

CREATE TABLE IF NOT EXISTS lapse_webhook_retries (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  event BLOB NOT NULL,
  created_at INTEGER NOT NULL,
  next_at INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS lapse_webhook_retries_next ON lapse_webhook_retries (next_at);

CREATE TABLE IF NOT EXISTS lapse_marks (
  name TEXT NOT NULL PRIMARY KEY,
  position INTEGER NOT NULL DEFAULT 0,
  holder TEXT NOT NULL DEFAULT '',
  lease_until INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapse_history (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  order_key TEXT NOT NULL,
  kind TEXT NOT NULL,
  detail TEXT NOT NULL,
  recorded_at INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS lapse_history_order ON lapse_history (order_key);
CREATE INDEX IF NOT EXISTS lapse_history_recorded ON lapse_history (recorded_at);

CREATE TABLE IF NOT EXISTS lapse_policies (
  name TEXT NOT NULL PRIMARY KEY,
  timeout_ms INTEGER NOT NULL,
  grace_ms INTEGER NOT NULL,
  sale_timeout_ms INTEGER NOT NULL,
  sale_from INTEGER NOT NULL,
  sale_until INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapse_pauses (
  gateway TEXT NOT NULL PRIMARY KEY,
  reason TEXT NOT NULL,
  recorded_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapse_actions (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  action TEXT NOT NULL,
  target TEXT NOT NULL,
  reason TEXT NOT NULL,
  recorded_at INTEGER NOT NULL
);
