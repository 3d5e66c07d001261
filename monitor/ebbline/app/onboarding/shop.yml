# The demo shop. `ebbline demo` writes this file, and replaces it when run again.
sources:
  shop: {url: "sqlite:///shop.db"}

channels:
  pager: {type: file, path: pager.log}   # or pagerduty, slack, webhook, email
  chat: {type: file, path: chat.log}

owners:
  payments: {critical: [pager], warn: [chat]}
  marketing: {critical: [pager], warn: [chat]}

datasets:
  raw_orders:
    source: shop
    table: raw_orders
    owner: payments
    time: created_at
    due_after: 3h
    checks:
      rows:
        type: volume
        min_effect: 25%
        severity: critical
        reason: Everything in the shop's reporting starts here.
        runbook: Ask the collector to send the day again.
      fresh: {type: freshness, max_age: 30h, severity: critical, reason: The collector runs every night.}
      everything: {type: watch, min_effect: 5%, severity: critical, reason: Any column or country can break.}

  orders:
    source: shop
    table: orders
    owner: payments
    time: created_at
    due_after: 3h
    upstream: [raw_orders]
    consumers:
      finance:
        on_failure: quarantine
        quarantine: {max_rows: 2%, value: amount, max_value: 5%, by: [country], review_within: 14d}
        fallback: Close on the previous day's figures.
        objective: {target: 95%, within: 4h}
      dashboard: {}
    checks:
      rows:
        type: volume
        min_effect: 25%
        severity: {finance: critical, dashboard: warn}
        reason: A short load understates revenue.
      fresh: {type: freshness, max_age: 60h, on_time: 99%, reason: Finance closes each morning.}
      columns: {type: schema, reason: Reports select these columns by name.}
      one_row_per_order:
        type: unique
        columns: [order_id]
        severity: {finance: critical, dashboard: warn}
        reason: A repeated order is counted twice.
      amount:
        type: valid
        column: amount
        min: 0
        severity: {finance: critical, dashboard: info}
        reason: Refunds belong in their own table.
      all_arrived: {type: completeness, against: raw_orders, key: [order_id], reason: No order may be lost on the way.}
      totals_match:
        type: reconciliation
        against: raw_orders
        sum: amount
        severity: {finance: critical, dashboard: warn}
        reason: Revenue must match what was collected.

  visits:
    source: shop
    table: visits
    owner: marketing
    time: day
    due_after: 3h
    checks:
      total:
        type: metric
        sql: sum(visits)
        min_effect: 5%
        severity: critical
        reason: A broken tag loses visits for good.

# A view's SQL is read from the catalogue, so its deploys are measured.
discover:
  reports:
    source: shop
    tables: [revenue]
    owner: payments
    time: day
    due_after: 3h
    use: []
    checks:
      columns: {type: schema, reason: Reports select these columns by name.}
