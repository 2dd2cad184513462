package browser

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

func TestMyBankAlertsArriveAndItsPipelineRecovers(t *testing.T) {
	postgres := testpg.Start(t)
	dsn := postgres.NewDatabase(t)
	check(t, exec.Command(testweir.Binary(t), "migrate", "--postgres", dsn).Run())
	testpg.Exec(t, dsn, `INSERT INTO customers (id, name) VALUES (7, 'Customer'); INSERT INTO accounts (id, customer_id) VALUES (1, 7)`)
	t.Setenv("MYBANK_POSTGRES", dsn)
	example, err := filepath.Abs("../../examples/mybank.yaml")
	check(t, err)
	b := open(t, testweir.Start(t, "--config", example), "pipeline")
	b.see("bank streaming", "payments streaming", "high-value streaming")

	b.click("MyBank")
	b.fill("Customer id", "7")
	b.click("Open")
	b.see("Customer 7", "Alerts live", "No alerts yet")
	b.fill("Amount", "500")
	b.click("Set threshold")
	b.see("EUR 500.00")
	testpg.Exec(t, dsn, `INSERT INTO transactions (id, account_id, amount, currency)
		VALUES (1, 1, 499.99, 'EUR'), (9007199254740993, 1, -99999999999999.9999, 'EUR')`)
	b.see("-99,999,999,999,999.9999 EUR 500.00 9007199254740993")
	b.seeNo("499.99")

	b.choose("Rule", "many-transactions")
	b.click("Open")
	b.see("The rule's own is 5.")
	b.fill("Transactions", "2")
	b.click("Set threshold")
	b.see("Limit Action 2 Remove")
	testpg.Exec(t, dsn, `INSERT INTO transactions (id, account_id, amount, currency) VALUES (2, 1, 1, 'EUR')`)
	b.see("3 transactions 2 2")

	b.click("Pipeline")
	b.click("Pause")
	b.see("bank paused")
	b.click("Resume")
	b.see("bank streaming")
	postgres.Stop(testpg.Fast)
	b.see("bank retrying Error")
	b.click("Retry now")
	b.see("Retrying bank")
	postgres.Restart()
	b.see("bank streaming")
}
