# Send these by a way that does not depend on Ebbline.
groups:
  - name: ebbline
    rules:
      - alert: EbblineIsNotWorking
        expr: ebbline_healthy == 0 or absent(ebbline_healthy)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Data is not being watched. /healthz says what has stopped."}
      - alert: EbblineCannotDeliver
        expr: ebbline_oldest_work_owed_seconds{queue="deliver"} > 900
        labels: {severity: critical}
        annotations: {summary: "An alert has waited for 15 minutes. `ebbline status` names the channel."}
      - alert: EbblineGaveUpOnAMessage
        expr: ebbline_dead_deliveries > 0
        labels: {severity: critical}
        annotations: {summary: "Mend the channel, then run `ebbline channel retry NAME`."}
      - alert: EbblineIsBehind
        expr: ebbline_oldest_work_owed_seconds{queue="evaluate"} > 3600
        labels: {severity: warning}
        annotations: {summary: "A dataset has waited an hour to be judged. Add a worker."}
      - alert: EbblineRefusedItsConfig
        expr: ebbline_config_refused == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The last good config is still running. See `ebbline validate`."}
      - alert: EbblineLacksEvidence
        expr: sum(ebbline_checks{state="unknown"}) / sum(ebbline_checks) > 0.1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "More than a tenth of the checks are unknown."}
