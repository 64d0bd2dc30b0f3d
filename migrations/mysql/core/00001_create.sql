-- What belongs to lapse, whoever owns the order table. Times are Unix
-- milliseconds by the database's clock. Names are VARBINARY because every text
-- collation ignores either case or trailing spaces. DDL commits as it goes, so
-- each statement can be run again.

-- +goose NO TRANSACTION
-- +goose Up

-- One row for each unpaid order. `queue` is empty while the order waits for its
-- deadline; once closing has begun it names the gateway being asked, or 'none'.
CREATE TABLE IF NOT EXISTS lapse_pending (
  order_key  VARBINARY(255) NOT NULL PRIMARY KEY,
  policy     VARBINARY(64)  NOT NULL,
  expires_at BIGINT         NOT NULL,
  due_at     BIGINT         NOT NULL,
  queue      VARBINARY(64)  NOT NULL,
  next_at    BIGINT         NOT NULL,
  claimed_at BIGINT         NOT NULL DEFAULT 0,
  reason     VARBINARY(16)  NOT NULL DEFAULT '',
  closed_by  VARBINARY(16)  NOT NULL DEFAULT '',
  trades     MEDIUMBLOB,
  tries      INT            NOT NULL DEFAULT 0,
  held       VARBINARY(512) NOT NULL DEFAULT '',
  flagged    BOOLEAN        NOT NULL DEFAULT FALSE,
  paid       BOOLEAN        NOT NULL DEFAULT FALSE,
  KEY lapse_pending_queue (queue, next_at)
) ENGINE=InnoDB;

-- The primary key is what makes a second release impossible.
CREATE TABLE IF NOT EXISTS lapse_close_log (
  order_key  VARBINARY(255) NOT NULL PRIMARY KEY,
  reason     VARBINARY(16)  NOT NULL,
  closed_by  VARBINARY(16)  NOT NULL,
  expires_at BIGINT         NOT NULL DEFAULT 0,
  due_at     BIGINT         NOT NULL,
  closed_at  BIGINT         NOT NULL,
  note       VARBINARY(512) NOT NULL,
  KEY lapse_close_log_closed (closed_at)
) ENGINE=InnoDB;

CREATE TABLE IF NOT EXISTS lapse_attempts (
  order_key     VARBINARY(255) NOT NULL,
  gateway       VARBINARY(64)  NOT NULL,
  ref           VARBINARY(255) NOT NULL,
  amount        BIGINT,
  payable_until BIGINT         NOT NULL,
  recorded_at   BIGINT         NOT NULL,
  PRIMARY KEY (order_key, gateway, ref),
  KEY lapse_attempts_ref (ref),
  KEY lapse_attempts_recorded (recorded_at)
) ENGINE=InnoDB;

CREATE TABLE IF NOT EXISTS lapse_payments (
  order_no    VARBINARY(255) NOT NULL,
  payment_id  VARBINARY(255) NOT NULL,
  ref         VARBINARY(255) NOT NULL,
  gateway     VARBINARY(64)  NOT NULL,
  amount      BIGINT,
  currency    VARBINARY(3)   NOT NULL,
  confirmed   BOOLEAN        NOT NULL,
  refund_id   VARBINARY(32)  NOT NULL, -- empty if it paid the order
  ordered_at  BIGINT         NOT NULL,
  recorded_at BIGINT         NOT NULL,
  PRIMARY KEY (order_no, payment_id),
  KEY lapse_payments_recorded (recorded_at)
) ENGINE=InnoDB;

CREATE TABLE IF NOT EXISTS lapse_refunds (
  id         BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
  refund_id  VARBINARY(32)  NOT NULL,
  order_key  VARBINARY(255) NOT NULL,
  order_no   VARBINARY(255) NOT NULL,
  payment_id VARBINARY(255) NOT NULL,
  ref        VARBINARY(255) NOT NULL,
  gateway    VARBINARY(64)  NOT NULL,
  amount     BIGINT,
  currency   VARBINARY(3)   NOT NULL,
  reason     VARBINARY(16)  NOT NULL,
  state      VARBINARY(16)  NOT NULL,
  automatic  BOOLEAN        NOT NULL,
  detail     VARBINARY(512) NOT NULL,
  tries      INT            NOT NULL,
  next_at    BIGINT         NOT NULL,
  created_at BIGINT         NOT NULL,
  updated_at BIGINT         NOT NULL,
  UNIQUE KEY lapse_refunds_id (refund_id),
  KEY lapse_refunds_order (order_no),
  KEY lapse_refunds_state (state, next_at)
) ENGINE=InnoDB;

-- What was reported about an order that is not there yet, or cannot take it yet.
CREATE TABLE IF NOT EXISTS lapse_inbox (
  id          BIGINT          NOT NULL AUTO_INCREMENT PRIMARY KEY,
  order_no    VARBINARY(255)  NOT NULL,
  kind        VARBINARY(32)   NOT NULL,
  body        MEDIUMBLOB,
  received_at BIGINT          NOT NULL,
  next_at     BIGINT          NOT NULL DEFAULT 0,
  detail      VARBINARY(512)  NOT NULL DEFAULT '',
  KEY lapse_inbox_order (order_no),
  KEY lapse_inbox_next (next_at)
) ENGINE=InnoDB;

-- Timers that the timer service has not confirmed, a transaction's worth a row.
CREATE TABLE IF NOT EXISTS lapse_outbox (
  id         BIGINT     NOT NULL AUTO_INCREMENT PRIMARY KEY,
  timers     MEDIUMBLOB NOT NULL,
  created_at BIGINT     NOT NULL,
  next_at    BIGINT     NOT NULL
) ENGINE=InnoDB;

-- Outgoing events, a transaction's worth a row. Ids are handed out before the
-- commit, so a reader that followed them could skip one; `seq` is given after.
CREATE TABLE IF NOT EXISTS lapse_events (
  id         BIGINT        NOT NULL AUTO_INCREMENT PRIMARY KEY,
  seq        BIGINT,
  uid        VARBINARY(36) NOT NULL,
  events     MEDIUMBLOB    NOT NULL,
  created_at BIGINT        NOT NULL,
  KEY lapse_events_seq (seq)
) ENGINE=InnoDB;

-- Events that the webhook endpoint refused while it took others.
CREATE TABLE IF NOT EXISTS lapse_webhook_retries (
  id         BIGINT     NOT NULL AUTO_INCREMENT PRIMARY KEY,
  event      MEDIUMBLOB NOT NULL,
  created_at BIGINT     NOT NULL,
  next_at    BIGINT     NOT NULL,
  KEY lapse_webhook_retries_next (next_at)
) ENGINE=InnoDB;

-- Named values of the whole deployment: how far each reader of the events has
-- come, when the last sweep ended, and which order table these tables serve.
CREATE TABLE IF NOT EXISTS lapse_marks (
  name        VARBINARY(32)  NOT NULL PRIMARY KEY,
  position    BIGINT         NOT NULL DEFAULT 0,
  holder      VARBINARY(255) NOT NULL DEFAULT '',
  lease_until BIGINT         NOT NULL DEFAULT 0
) ENGINE=InnoDB;

-- What the other tables do not tell of an order's story. A plain close adds none.
CREATE TABLE IF NOT EXISTS lapse_history (
  id          BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
  order_key   VARBINARY(255) NOT NULL,
  kind        VARBINARY(32)  NOT NULL,
  detail      VARBINARY(512) NOT NULL,
  recorded_at BIGINT         NOT NULL,
  KEY lapse_history_order (order_key),
  KEY lapse_history_recorded (recorded_at)
) ENGINE=InnoDB;

CREATE TABLE IF NOT EXISTS lapse_policies (
  name            VARBINARY(64) NOT NULL PRIMARY KEY,
  timeout_ms      BIGINT        NOT NULL,
  grace_ms        BIGINT        NOT NULL,
  sale_timeout_ms BIGINT        NOT NULL,
  sale_from       BIGINT        NOT NULL,
  sale_until      BIGINT        NOT NULL
) ENGINE=InnoDB;

-- An empty gateway pauses all closing.
CREATE TABLE IF NOT EXISTS lapse_pauses (
  gateway     VARBINARY(64)  NOT NULL PRIMARY KEY,
  reason      VARBINARY(512) NOT NULL,
  recorded_at BIGINT         NOT NULL
) ENGINE=InnoDB;

-- What operators did, and why.
CREATE TABLE IF NOT EXISTS lapse_actions (
  id          BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
  action      VARBINARY(32)  NOT NULL,
  target      VARBINARY(512) NOT NULL,
  reason      VARBINARY(512) NOT NULL,
  recorded_at BIGINT         NOT NULL
) ENGINE=InnoDB;
