# MyBank tells a customer at once about a high-value transaction, and each customer says what "high" is.
# It also tells of a burst of transactions, and of a day's spending above the customer's limit.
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

  # Apart from `payments`, so that nothing which a window refuses can cost a high-value alert.
  activity:
    input: payments
    output: activity
    start: latest
    filter: "!has(value.moved)" # a row whose key changed is not a new transaction
    windows:
      - name: recent # holds each transaction for 70 minutes, so raise max_entries beyond 200 a second
        sliding: 10m
        key: value.joins.customer.id
        time: value.after.created_at
        zone: Europe/Berlin
        grace: 1h
        late: mark # it may still count for today
      - name: today
        tumbling: 1d
        filter: value.after.amount.startsWith("-") # money that comes in does not undo spending
        key: "[value.joins.customer.id, value.after.currency]"
        sum: value.after.amount
        time: value.after.created_at
        zone: Europe/Berlin
        grace: 1h
        late: mark

# A transaction alerts when |amount| >= threshold. Alerts go to the topic `alerts`, keyed by customer.
alerts:
  high-value:
    default: true # for requests under /v1/customers with no ?rule=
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

  # More than 5 transactions in 10 minutes: one alert, and no other until after 10 quiet minutes.
  # PUT /v1/customers/{id}/thresholds/count?rule=many-transactions sets another number.
  many-transactions:
    input: activity
    output: activity-alerts
    customer: value.joins.customer.id
    id: value.after.id
    count: recent
    default_threshold: 5

  # Spending above the customer's limit: one alert for each day and currency.
  # PUT /v1/customers/{id}/thresholds/{currency}?rule=daily-spend sets the limit.
  daily-spend:
    input: activity
    output: activity-alerts
    customer: value.joins.customer.id
    id: value.after.id
    total: today
    currency: value.after.currency
    window: 2d # how long an alert is remembered: a day can have 25 hours
