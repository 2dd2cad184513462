# MyBank tells a customer at once about a high-value transaction, and each customer says what "high" is.
#
#   export MYBANK_POSTGRES=postgres://user:password@localhost:5432/mybank
#   weir migrate --postgres "$MYBANK_POSTGRES"
#   weir serve --config examples/mybank.yaml

# All four tables go to one topic, which keeps their changes in commit order.
sources:
  bank:
    postgres: ${MYBANK_POSTGRES}
    tables: [public.customers, public.accounts, public.alert_thresholds, public.transactions]
    topic: bank

# Each new transaction gains its account, customer and threshold as they were when it committed.
enrichers:
  payments:
    input: bank
    output: payments
    start: latest # or adding it to a source that has run would replay old transactions to the rule
    filter: value.source.table == "transactions" && value.op == "c"
    joins:
      - {name: account, table: public.accounts, key: value.after.account_id}
      - {name: customer, table: public.customers, key: value.joins.account.customer_id}
      - {name: threshold, table: public.alert_thresholds, key: "[value.joins.customer.id, value.after.currency]"}

# A transaction alerts when |amount| >= threshold. Alerts go to the topic `alerts`, keyed by customer.
alerts:
  high-value:
    input: payments
    customer: value.joins.customer.id
    id: value.after.id
    amount: value.after.amount
    currency: value.after.currency
    threshold: value.joins.threshold.amount
    # PUT /v1/customers/{id}/thresholds/{currency} writes this table.
    thresholds: {postgres: "${MYBANK_POSTGRES}", table: public.alert_thresholds}

    # To deliver alerts as well:
    # webhook: {url: "https://example.com/alerts", secret: "${MYBANK_WEBHOOK_SECRET}"}
    # email: {smtp: "${MYBANK_SMTP}", from: alerts@example.com, to: value.joins.customer.email, name: value.joins.customer.name}
