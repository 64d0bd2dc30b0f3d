-- The order and stock tables of a shop that has none of its own.

-- +goose NO TRANSACTION
-- +goose Up

-- No index holds `status`: lapse_pending finds the unpaid orders, so a close has
-- no index to rewrite here.
CREATE TABLE IF NOT EXISTS lapse_orders (
  order_no    VARBINARY(64) NOT NULL PRIMARY KEY,
  status      VARBINARY(8)  NOT NULL,
  user_id     VARBINARY(64) NOT NULL,
  amount      BIGINT,
  currency    VARBINARY(3)  NOT NULL,
  gateway     VARBINARY(64) NOT NULL,
  policy      VARBINARY(64) NOT NULL,
  created_at  BIGINT        NOT NULL,
  expires_at  BIGINT        NOT NULL,
  fingerprint BIGINT        NOT NULL, -- of the request, to tell a repeat from a clash
  KEY lapse_orders_created (created_at),
  KEY lapse_orders_user (user_id, created_at)
) ENGINE=InnoDB;

CREATE TABLE IF NOT EXISTS lapse_order_lines (
  order_no VARBINARY(64) NOT NULL,
  line     SMALLINT      NOT NULL,
  sku      VARBINARY(64) NOT NULL,
  quantity BIGINT        NOT NULL,
  PRIMARY KEY (order_no, line)
) ENGINE=InnoDB;

CREATE TABLE IF NOT EXISTS lapse_stock (
  sku       VARBINARY(64) NOT NULL PRIMARY KEY,
  available BIGINT        NOT NULL,
  locked    BIGINT        NOT NULL DEFAULT 0,
  sold      BIGINT        NOT NULL DEFAULT 0
) ENGINE=InnoDB;

-- Orders that came as events and were turned down. A second copy of the event
-- must not create them after stock has come back.
CREATE TABLE IF NOT EXISTS lapse_rejections (
  order_no    VARBINARY(64)  NOT NULL PRIMARY KEY,
  reason      VARBINARY(512) NOT NULL,
  recorded_at BIGINT         NOT NULL,
  KEY lapse_rejections_recorded (recorded_at)
) ENGINE=InnoDB;
