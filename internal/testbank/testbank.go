// Package testbank fills MyBank's tables, changes them at random, and has
// Postgres itself say which alerts are due.
package testbank

import (
	"fmt"
	"math/rand/v2"
)

// Bank is MyBank with this many transactions from before change capture began.
type Bank struct{ OldTransactions int }

// SetUpSQL fills the migrated tables. From then on, a trigger notes each alert
// that is due in the table due, as "transaction customer amount currency threshold".
func (b Bank) SetUpSQL() string {
	return fmt.Sprintf(`
INSERT INTO customers SELECT i, 'Zoë "' || i || '"', NULL FROM generate_series(1, 20) i;
INSERT INTO accounts SELECT i, 1 + i %% 20 FROM generate_series(1, 40) i;
INSERT INTO alert_thresholds SELECT i, 'EUR', 500 FROM generate_series(1, 20) i;
INSERT INTO transactions (account_id, amount, currency) SELECT 1 + i %% 40, 900, 'EUR' FROM generate_series(1, %d) i;`,
		b.OldTransactions) + oracleSQL
}

// The oracle's locks let transactions run together, but not while a threshold or
// an owner changes, so what the trigger sees is what holds in commit order.
const oracleSQL = `
CREATE TABLE due (transaction_id bigint, alert text);
CREATE FUNCTION note_alert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO due SELECT NEW.id, concat_ws(' ', NEW.id, customer_id, NEW.amount, currency, t.amount)
  FROM accounts a JOIN alert_thresholds t USING (customer_id)
  WHERE a.id = NEW.account_id AND currency = NEW.currency AND abs(NEW.amount) >= t.amount;
  RETURN NULL;
END $$;
CREATE FUNCTION together() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
CREATE FUNCTION alone() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
CREATE TRIGGER note AFTER INSERT ON transactions FOR EACH ROW EXECUTE FUNCTION note_alert();
CREATE TRIGGER turn BEFORE INSERT ON transactions EXECUTE FUNCTION together();
CREATE TRIGGER turn BEFORE INSERT OR UPDATE OR DELETE ON alert_thresholds EXECUTE FUNCTION alone();
CREATE TRIGGER turn BEFORE UPDATE ON accounts EXECUTE FUNCTION alone();`

// LogChangesSQL has Postgres note in the table change_log the rows that a table
// has, and from then on each change, with the op and key that change capture
// gives it. A row is locked until its change commits, so n orders those of a key.
func LogChangesSQL(table string) string {
	return fmt.Sprintf(`
CREATE TABLE IF NOT EXISTS change_log (n bigserial, op text, "table" text, key text, after jsonb);
CREATE OR REPLACE FUNCTION log_row(op text, tab text, r jsonb) RETURNS void LANGUAGE sql AS $$
  INSERT INTO change_log (op, "table", key, after) VALUES (op, tab,
    concat('public.', tab, ':', coalesce(r->>'id', concat('[', r->'customer_id', ',', r->'currency', ']'))),
    CASE WHEN op <> 'd' THEN r END) $$;
CREATE OR REPLACE FUNCTION log_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF TG_OP = 'UPDATE' AND to_jsonb(OLD)->'id' IS NOT DISTINCT FROM to_jsonb(NEW)->'id' THEN
    PERFORM log_row('u', TG_TABLE_NAME, to_jsonb(NEW));
    RETURN NULL;
  END IF;
  IF TG_OP <> 'INSERT' THEN PERFORM log_row('d', TG_TABLE_NAME, to_jsonb(OLD)); END IF;
  IF TG_OP <> 'DELETE' THEN PERFORM log_row('c', TG_TABLE_NAME, to_jsonb(NEW)); END IF;
  RETURN NULL;
END $$;
SELECT log_row('r', '%[1]s', to_jsonb(t)) FROM %[1]s t;
CREATE TRIGGER log AFTER INSERT OR UPDATE OR DELETE ON %[1]s FOR EACH ROW EXECUTE FUNCTION log_change();`, table)
}

// RandomCurrency returns one of two.
func RandomCurrency(random *rand.Rand) string { return []string{"EUR", "USD"}[random.IntN(2)] }

// RandomAmount often equals another, or differs by less than a float can tell.
func RandomAmount(random *rand.Rand) string {
	return []string{"100", "499.9999", "500", "900", "900000000000000.0001", "900000000000000.0002"}[random.IntN(6)]
}

// RandomSQL returns the statements of one transaction.
func (b Bank) RandomSQL(random *rand.Rand) string {
	account, customer, currency := 1+random.IntN(40), 1+random.IntN(20), RandomCurrency(random)
	pay := fmt.Sprintf(`INSERT INTO transactions (account_id, amount, currency) VALUES (%d, %s, '%s'), (%d, -%s, '%[3]s');`,
		account, RandomAmount(random), currency, 1+random.IntN(40), RandomAmount(random))
	setThreshold := func() string {
		return fmt.Sprintf(`INSERT INTO alert_thresholds SELECT customer_id, '%s', %s FROM accounts WHERE id = %d
			ON CONFLICT (customer_id, currency) DO UPDATE SET amount = excluded.amount;`, currency, RandomAmount(random), account)
	}
	switch random.IntN(16) {
	case 0:
		return setThreshold()
	case 1:
		return setThreshold() + pay + setThreshold() + pay
	case 2:
		return fmt.Sprintf(`DELETE FROM alert_thresholds WHERE customer_id = %d AND currency = '%s';`, customer, currency) + pay
	case 3:
		return fmt.Sprintf(`UPDATE accounts SET customer_id = %d WHERE id = %d;`, customer, account) + pay
	case 4:
		return "BEGIN;" + setThreshold() + pay + "ROLLBACK"
	case 5:
		return fmt.Sprintf(`UPDATE transactions SET amount = amount + 1 WHERE id = %d; UPDATE customers SET email = md5(name) WHERE id = %d`, 1+random.IntN(b.OldTransactions), customer)
	case 6:
		return fmt.Sprintf(`UPDATE transactions SET id = -id WHERE id = %d; DELETE FROM transactions WHERE id = %d`, 1+random.IntN(b.OldTransactions), 1+random.IntN(b.OldTransactions))
	}
	return pay
}
