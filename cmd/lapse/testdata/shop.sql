CREATE TABLE sku (id INT PRIMARY KEY, stock INT NOT NULL, locked INT NOT NULL);
CREATE TABLE orders (
  id BIGINT PRIMARY KEY, order_no VARCHAR(32) NOT NULL, status ENUM('unpaid', 'paid', 'closed') NOT NULL,
  kind INT NOT NULL DEFAULT 0, version INT NOT NULL DEFAULT 0, created_at DATETIME NOT NULL, updated_at DATETIME,
  UNIQUE KEY by_number (order_no), KEY by_status (status, created_at)
);
CREATE TABLE order_item (order_id BIGINT NOT NULL, sku_id INT NOT NULL, quantity INT NOT NULL, KEY by_order (order_id));
CREATE TABLE payment (order_id BIGINT NOT NULL, channel VARCHAR(16) NOT NULL, ref VARCHAR(64) NOT NULL, KEY by_order (order_id));
CREATE TABLE coupon (id INT PRIMARY KEY, order_id BIGINT, used TINYINT NOT NULL, KEY by_order (order_id));
INSERT INTO sku VALUES (7, 94, 5);
INSERT INTO orders (id, order_no, status, created_at) VALUES
  (1, 'A1', 'paid', UTC_TIMESTAMP() - INTERVAL 2 HOUR),
  (2, 'A2', 'unpaid', UTC_TIMESTAMP() - INTERVAL 1 HOUR),
  (3, 'A3', 'unpaid', UTC_TIMESTAMP());
INSERT INTO order_item VALUES (1, 7, 1), (2, 7, 2), (3, 7, 3);
INSERT INTO coupon VALUES (1, 2, 1), (2, NULL, 0);
