-- The same tables as on MySQL, whose migration says what each is for.

-- +goose Up

CREATE TABLE IF NOT EXISTS lapse_samples (
  sampled_at INTEGER PRIMARY KEY,
  unpaid INTEGER NOT NULL,
  overdue INTEGER NOT NULL,
  closed_by_timer INTEGER NOT NULL,
  closed_by_sweep INTEGER NOT NULL,
  closed_by_request INTEGER NOT NULL,
  conflicts INTEGER NOT NULL,
  delay_p50_ms INTEGER,
  delay_p99_ms INTEGER,
  drift INTEGER
);

CREATE TABLE IF NOT EXISTS lapse_summary (
  id INTEGER PRIMARY KEY,
  summary BLOB NOT NULL,
  fresh_until INTEGER NOT NULL
);
