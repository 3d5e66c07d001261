channels:
  log: {type: file, path: alerts.log}
owners:
  team: {critical: [log], warn: [log]}
datasets:
  shop:
    pushed: true
    owner: team
    timezone: Europe/Berlin
    checks:
      revenue: {type: metric, severity: critical, reason: It pays the bills.}
      orders: {type: metric, severity: critical, reason: The warehouse plans by them.}
  visits:
    pushed: true
    owner: team
    checks:
      rows: {type: volume, by: page, severity: critical, reason: Campaigns are judged by them.}
