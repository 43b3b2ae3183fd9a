-- A small shop: loading, indexing, joins, grouping, windows, searching text, updates and deletions.
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT UNIQUE, region INTEGER);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, day INTEGER, price REAL, note TEXT);
CREATE INDEX orders_by_customer ON orders(customer, day);

WITH RECURSIVE series(id) AS (VALUES(1) UNION ALL SELECT id + 1 FROM series WHERE id < 4000)
INSERT INTO customers SELECT id, printf('customer %x', id * 7919 % 65521), id * id % 37 FROM series;

WITH RECURSIVE series(id, random) AS (
    VALUES(1, 1) UNION ALL SELECT id + 1, random * 48271 % 2147483647 FROM series WHERE id < 30000)
INSERT INTO orders
SELECT id, 1 + random % 4000, random / 7 % 365, random / 11 % 4000 / 4.0, printf('item %d, shelf %x', random % 997, random)
FROM series;

CREATE INDEX orders_by_note ON orders(note);

SELECT region, count(*), sum(price), max(note)
FROM customers JOIN orders ON customer = customers.id GROUP BY region ORDER BY region;

SELECT name, (SELECT sum(price) FROM orders WHERE customer = customers.id AND day < 200) AS spent
FROM customers ORDER BY spent DESC, name LIMIT 50;

SELECT day, sum(sum(price)) OVER (ORDER BY day ROWS 6 PRECEDING), count(DISTINCT customer)
FROM orders GROUP BY day ORDER BY day;

SELECT count(*), sum(length(replace(upper(note), 'SHELF', '#'))) FROM orders WHERE note LIKE '%1%shelf%a%';

UPDATE orders SET price = price * 0.5, note = 'sale: ' || note WHERE day % 5 = 0;
DELETE FROM orders WHERE customer IN (SELECT id FROM customers WHERE region < 8);
SELECT count(*), sum(price), min(note), max(note) FROM orders;
