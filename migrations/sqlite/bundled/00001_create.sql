-- The same tables as on MySQL, whose migration says what each is for.

-- +goose Up

CREATE TABLE IF NOT EXISTS lapse_orders (
  order_no TEXT NOT NULL PRIMARY KEY,
  status TEXT NOT NULL,
  user_id TEXT NOT NULL,
  amount INTEGER,
  currency TEXT NOT NULL,
  gateway TEXT NOT NULL,
  policy TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  fingerprint INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapse_orders_created ON lapse_orders (created_at);
CREATE INDEX IF NOT EXISTS lapse_orders_user ON lapse_orders (user_id, created_at);

CREATE TABLE IF NOT EXISTS lapse_order_lines (
  order_no TEXT NOT NULL,
  line INTEGER NOT NULL,
  sku TEXT NOT NULL,
  quantity INTEGER NOT NULL,
  PRIMARY KEY (order_no, line)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapse_stock (
  sku TEXT NOT NULL PRIMARY KEY,
  available INTEGER NOT NULL,
  locked INTEGER NOT NULL DEFAULT 0,
  sold INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapse_rejections (
  order_no TEXT NOT NULL PRIMARY KEY,
  reason TEXT NOT NULL,
  recorded_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapse_rejections_recorded ON lapse_rejections (recorded_at);
