channels:
  log: {type: file, path: alerts.log}
owners:
  team: {critical: [log], warn: [log]}
datasets:
  raw:
    pushed: true
    owner: team
    checks:
      rows: {type: volume, min_effect: 20%, severity: critical, reason: Everything starts here.}
  mart:
    pushed: true
    owner: team
    upstream: [raw]
    checks:
      revenue: {type: metric, by: currency, min: 1, severity: critical, reason: No day is without sales.}
  orders:
    file: orders.csv
    owner: team
    time: at
    consumers:
      finance:
        on_failure: quarantine
        quarantine: {max_rows: 50%, value: amount}
        objective: {target: 99%, within: 8h}
    checks:
      amount: {type: valid, column: amount, min: 0, severity: critical, reason: Refunds have their own table.}
      columns: {type: schema, reason: Reports name them.}
      prices: {type: distribution, column: amount, reason: A feed can change its unit.}
