# What a new event feed must show before anyone depends on it. Try:
#   ebbline gate events --snapshot trial-1 --file config/go_live/events.csv \
#     --config config/go_live --as-of 2025-06-11T06:00:00Z
owners:
  platform: {}

datasets:
  sent:
    file: sent.csv
    owner: platform
    checks:
      rows: {type: volume, min: 1, reason: The sender's own log is the measure of completeness.}

  events:
    file: events.csv
    owner: platform
    checks:
      complete:
        type: completeness
        against: sent
        key: [event_id]
        allow: 1%
        severity: critical
        reason: At least 99% of what was sent must arrive.
      duplicates:
        type: unique
        columns: [event_id]
        allow: 0.1%
        severity: critical
        reason: Retries may repeat at most one raw row in a thousand.
      accept_latency:
        type: lag
        column: accepted_at
        since: received_at
        max_lag: 5s
        severity: critical
        reason: Senders time out after 5 seconds.
      event_lag:
        type: lag
        column: received_at
        since: occurred_at
        max_lag: 24h
        severity: critical
        reason: A later event misses its day's reports.
      rejects:
        type: metric
        sql: sum(rejected)
        max: 0
        severity: warn
        on_unknown: critical
        reason: Some rejects are tolerable. Not knowing of them is not.
