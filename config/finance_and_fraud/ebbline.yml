# One table, two readers. Finance would rather be late than wrong; fraud scoring would rather be fresh. Try:
#   ebbline gate payments --consumer finance --snapshot load-1 --file config/finance_and_fraud/payments.csv \
#     --config config/finance_and_fraud --as-of 2025-06-11T06:00:00Z
owners:
  payments: {}

datasets:
  ledger:
    file: ledger.csv
    owner: payments
    time: paid_at
    checks:
      rows: {type: volume, min: 1, reason: The processor reports every day.}

  payments:
    file: payments.csv
    owner: payments
    time: paid_at
    upstream: [ledger]
    consumers:
      finance:
        on_failure: block
        fallback: Close on the previous day, and accrue the difference.
        max_age: 2d
        objective: {target: 99%, within: 8h}
      fraud:
        on_failure: quarantine
        quarantine: {max_rows: 25%, value: amount, by: [currency], review_within: 1d}
        fallback: Score with the static rules.
        max_age: 30h
    checks:
      matches_ledger:
        type: reconciliation
        against: ledger
        sum: amount
        by: currency
        key: [payment_id]
        severity: {finance: critical, fraud: info}
        reason: The books must agree with the processor to the cent.
      one_row_per_payment:
        type: unique
        columns: [payment_id]
        severity: {finance: critical, fraud: warn}
        reason: A repeated payment is booked twice.
      has_card:
        type: not_null
        column: card_id
        severity: {finance: info, fraud: critical}
        reason: A payment with no card cannot be scored.
