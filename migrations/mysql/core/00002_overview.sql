-- What the overview reads, so that looking at a sale does not slow it.

-- +goose NO TRANSACTION
-- +goose Up

-- One row for every five seconds of the last day, up to `sampled_at`.
CREATE TABLE IF NOT EXISTS lapse_samples (
  sampled_at        BIGINT NOT NULL PRIMARY KEY,
  unpaid            BIGINT NOT NULL,
  overdue           BIGINT NOT NULL,
  closed_by_timer   BIGINT NOT NULL,
  closed_by_sweep   BIGINT NOT NULL,
  closed_by_request BIGINT NOT NULL,
  conflicts         BIGINT NOT NULL,
  delay_p50_ms      BIGINT,
  delay_p99_ms      BIGINT,
  drift             BIGINT
) ENGINE=InnoDB;

-- The last count of what is unfinished, as JSON, in one row that all instances share.
CREATE TABLE IF NOT EXISTS lapse_summary (
  id          INT    NOT NULL PRIMARY KEY,
  summary     BLOB   NOT NULL,
  fresh_until BIGINT NOT NULL
) ENGINE=InnoDB;
