BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE alert_incidents (
	alert_id TEXT NOT NULL, 
	incident_id INTEGER NOT NULL, 
	delivered_at_severity TEXT, 
	CONSTRAINT pk_alert_incidents PRIMARY KEY (alert_id, incident_id), 
	CONSTRAINT fk_alert_incidents_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id), 
	CONSTRAINT fk_alert_incidents_incident_id FOREIGN KEY(incident_id) REFERENCES incidents (id)
);
INSERT INTO "alert_incidents" VALUES('alert_1f8e6862654a4fd590d93fbbdebf4711',1,'critical');
INSERT INTO "alert_incidents" VALUES('alert_1215df7c43e54a09b4f09f988ef1f682',2,'critical');
INSERT INTO "alert_incidents" VALUES('alert_ee67c4a7cbed4fd5a64bff1fb46de367',3,'critical');
CREATE TABLE alerts (
	id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	alert_group TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	content TEXT NOT NULL, 
	opened_at DATETIME NOT NULL, 
	notified_at DATETIME NOT NULL, 
	acknowledged BOOLEAN NOT NULL, 
	to_route BOOLEAN NOT NULL, 
	resolved_at DATETIME, 
	fallback_id TEXT, 
	receipt JSON, 
	CONSTRAINT pk_alerts PRIMARY KEY (id)
);
INSERT INTO "alerts" VALUES('alert_1f8e6862654a4fd590d93fbbdebf4711','incident','snapshot 1','log','team','critical','2cd4def9d490574f','2025-06-11 06:00:00.000000','2025-06-11 06:00:00.000000',0,1,NULL,NULL,NULL);
INSERT INTO "alerts" VALUES('alert_1215df7c43e54a09b4f09f988ef1f682','incident','snapshot 11','log','team','critical','b38cb7957cec8adc','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',1,0,'2025-06-13 06:00:00.000000',NULL,NULL);
INSERT INTO "alerts" VALUES('alert_ee67c4a7cbed4fd5a64bff1fb46de367','incident','snapshot 15','log','team','critical','edf3b87784476f34','2025-06-14 06:00:00.000000','2025-06-14 06:00:00.000000',0,1,NULL,NULL,NULL);
CREATE TABLE config_versions (
	id INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_config_versions PRIMARY KEY (id)
);
INSERT INTO "config_versions" VALUES(1,'"channels":
  "log":
    "type": "file"
    "path": "alerts.log"
"owners":
  "team":
    "critical":
    - "log"
    "warn":
    - "log"
"datasets":
  "raw":
    "pushed": true
    "owner": "team"
    "checks":
      "rows":
        "type": "volume"
        "min_effect": "20%"
        "severity": "critical"
        "reason": "Everything starts here."
  "mart":
    "pushed": true
    "owner": "team"
    "upstream":
    - "raw"
    "checks":
      "revenue":
        "type": "metric"
        "by": "currency"
        "min": 1
        "severity": "critical"
        "reason": "No day is without sales."
  "orders":
    "file": "orders.csv"
    "owner": "team"
    "time": "at"
    "consumers":
      "finance":
        "on_failure": "quarantine"
        "quarantine":
          "max_rows": "50%"
          "value": "amount"
        "objective":
          "target": "99%"
          "within": "8h"
    "checks":
      "amount":
        "type": "valid"
        "column": "amount"
        "min": 0
        "severity": "critical"
        "reason": "Refunds have their own table."
      "columns":
        "type": "schema"
        "reason": "Reports name them."
      "prices":
        "type": "distribution"
        "column": "amount"
        "reason": "A feed can change its unit."
','2025-06-14 06:00:00.000000');
CREATE TABLE dataset_states (
	dataset TEXT NOT NULL, 
	period_start DATETIME NOT NULL, 
	evaluated_at DATETIME NOT NULL, 
	snapshot TEXT NOT NULL, 
	rules TEXT NOT NULL, 
	rows INTEGER, 
	seconds DOUBLE NOT NULL, 
	recheck BOOLEAN NOT NULL, 
	CONSTRAINT pk_dataset_states PRIMARY KEY (dataset)
);
INSERT INTO "dataset_states" VALUES('raw','2025-06-13 00:00:00.000000','2025-06-14 06:00:00.000000','2025-06-13@1','55bae89defbc238d',NULL,1.82770020001044031232e-02,1);
INSERT INTO "dataset_states" VALUES('orders','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000','2025-06-10@1','618c4435d7d7aa16',3,6.14721033000023453496e-01,1);
INSERT INTO "dataset_states" VALUES('mart','2025-06-13 00:00:00.000000','2025-06-14 06:00:00.000000','2025-06-13@1','500be2a97df23c02',NULL,2.57219119994260836392e-02,1);
CREATE TABLE decisions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	snapshot_id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	response TEXT NOT NULL, 
	quality TEXT NOT NULL, 
	location TEXT NOT NULL, 
	author TEXT NOT NULL, 
	result_ids JSON NOT NULL, 
	notes JSON NOT NULL, 
	policy JSON NOT NULL, 
	diagnosis JSON, 
	quarantine JSON, 
	fingerprint TEXT, 
	reason TEXT, 
	previous_id INTEGER, 
	decided_at DATETIME NOT NULL, 
	CONSTRAINT fk_decisions_snapshot_id FOREIGN KEY(snapshot_id) REFERENCES snapshots (id)
);
INSERT INTO "decisions" VALUES(1,1,'orders','finance','publish','quarantine','partial','/srv/ebbline/.ebbline/snapshots/orders/82eb0c8950d4eb9be795/kept.parquet','test','[1, 2, 3]','["Quarantined 1 of 3 rows (33%), 3.2% of the value; without them the mean is 55% high."]','{"on_failure": "quarantine", "quarantine": {"max_rows": "50%", "value": "amount"}, "objective": {"target": "99%", "within": "8h"}}','{"fault": null, "recovery": null, "candidates": ["a number arrived as text"], "failing": ["validity"], "missing": ["completeness", "uniqueness", "freshness", "distribution", "reconciliation"], "summary": "Could be a number arrived as text (fix the cast, backfill). There is no evidence on completeness, uniqueness, freshness, distribution, reconciliation to settle it."}','{"input_rows": 3, "rows": 1, "kept_rows": 2, "row_share": 0.3333333333333333, "input_value": "31.50", "value": "1.00", "value_share": 0.031746031746031744, "mean_bias": 0.5508474576271186, "by": {}}','sha256:82eb0c8950d4eb9be795c9634f83b3b11ac5d9298b6284711245acdf4d5eaa1f',NULL,NULL,'2025-06-11 06:00:00.000000');
CREATE TABLE deliveries (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	alert_id TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	event TEXT NOT NULL, 
	status TEXT NOT NULL, 
	message JSON NOT NULL, 
	attempts INTEGER NOT NULL, 
	failures INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	due_at DATETIME NOT NULL, 
	sent_at DATETIME, 
	lease_until DATETIME, 
	period_closed_at DATETIME, 
	claim TEXT, 
	holder TEXT, 
	error TEXT, 
	CONSTRAINT fk_deliveries_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id)
);
INSERT INTO "deliveries" VALUES(1,'alert_1f8e6862654a4fd590d93fbbdebf4711','msg_395f3d93cda54063a0f0a5f10eff1778','log','opened','sent','{"alert": "alert_1f8e6862654a4fd590d93fbbdebf4711", "kind": "incident", "event": "opened", "timestamp": "2025-06-11T06:00:00+00:00", "severity": "critical", "summary": "orders: amount fails on load-1. 1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.", "dataset": "orders", "snapshot": "load-1", "owner": "team", "url": null, "incidents": [{"id": 1, "dataset": "orders", "check": "amount", "consumer": "finance", "value": 0.333333333333333, "expected": null, "value_exact": "0.333333333333333", "state": "fail", "severity": "critical", "status": "open", "message": "1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.", "verdict": null}], "consumers": ["orders: finance"], "facts": {"Why it matters": "Refunds have their own table.", "Diagnosis": "Could be a number arrived as text (fix the cast, backfill). There is no evidence on completeness, uniqueness, freshness, distribution, reconciliation to settle it.", "Held": "load-1 was published to finance (quality: partial).", "Unusual?": "No comparable value is on record.", "Jobs ran?": "Snapshot load-1 was first seen at 2025-06-11 06:00 UTC with 3 rows. No job has reported its runs.", "Trouble upstream?": "No upstream dataset is declared.", "Rule changed?": "No: version 1, in force since 2025-06-11.", "Bad rows": "SELECT * FROM ''/srv/ebbline/.ebbline/snapshots/orders/7565694cfa7a3738138a/orders.csv'' WHERE (CASE WHEN (\"amount\" >= 0) THEN 0 ELSE 1 END = 1)", "Affects": "orders: finance", "Owner": "team", "Next": "ebbline explain 1, ebbline ack 1"}}',1,0,'2025-06-11 06:00:00.000000','2025-06-11 06:00:00.000000','2025-06-11 06:00:00.000000',NULL,'2025-06-11 00:00:00.000000','7ee280051d4f450a99132a06ae0a9120','host:1',NULL);
INSERT INTO "deliveries" VALUES(2,'alert_1215df7c43e54a09b4f09f988ef1f682','msg_a60b946226224bfe8a10a19ad4ef593a','log','opened','sent','{"alert": "alert_1215df7c43e54a09b4f09f988ef1f682", "kind": "incident", "event": "opened", "timestamp": "2025-06-12T06:00:00+00:00", "severity": "critical", "summary": "raw: rows fails on 2025-06-11@1. 700 rows; expected about 1,000 on a Wednesday: 30% low. Normal is from 795 up to 1,266.", "dataset": "raw", "snapshot": "2025-06-11@1", "owner": "team", "url": null, "incidents": [{"id": 2, "dataset": "raw", "check": "rows", "consumer": "default", "value": 700, "expected": 999.9999999999999, "value_exact": "700", "state": "fail", "severity": "critical", "status": "open", "message": "700 rows; expected about 1,000 on a Wednesday: 30% low. Normal is from 795 up to 1,266.", "verdict": null}], "consumers": ["raw: default", "mart: default"], "facts": {"Why it matters": "Everything starts here.", "Diagnosis": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or a re-run appended (replace the partition); or 1 more. There is no evidence on completeness, uniqueness, freshness, validity, reconciliation to settle it.", "Held": "Nothing: no gate is in use.", "Unusual?": "The Wednesdays before, oldest first: 1,000, 1,000.", "Jobs ran?": "Snapshot 2025-06-11@1 was first seen at 2025-06-12 06:00 UTC. No job has reported its runs.", "Trouble upstream?": "No upstream dataset is declared.", "Rule changed?": "No: version 1, in force since 2025-06-11.", "Affects": "raw, mart", "Owner": "team", "Next": "ebbline explain 2, ebbline ack 2"}}',1,0,'2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',NULL,'2025-06-12 00:00:00.000000','bfdba423d45649eaba3d06449798b32a','host:1',NULL);
INSERT INTO "deliveries" VALUES(3,'alert_1215df7c43e54a09b4f09f988ef1f682','msg_f1e5d85635b4477290e560a458ef4606','log','resolved','sent','{"alert": "alert_1215df7c43e54a09b4f09f988ef1f682", "kind": "incident", "event": "resolved", "timestamp": "2025-06-13T06:00:00+00:00", "severity": "critical", "summary": "raw: rows closed (recovered)", "dataset": "raw", "snapshot": "2025-06-11@1", "owner": "team", "url": null, "incidents": [{"id": 2, "dataset": "raw", "check": "rows", "consumer": "default", "value": 700, "expected": 999.9999999999999, "value_exact": "700", "state": "fail", "severity": "critical", "status": "resolved", "message": "700 rows; expected about 1,000 on a Wednesday: 30% low. Normal is from 795 up to 1,266.", "verdict": "false-alarm"}], "consumers": ["raw: default", "mart: default"], "facts": {"Verdict": "false-alarm", "Affects": "raw, mart", "Owner": "team"}}',1,0,'2025-06-13 06:00:00.000000','2025-06-13 06:00:00.000000','2025-06-13 06:00:00.000000',NULL,NULL,'18e9d217971b4dc482f3635a9f1a3e95','host:1',NULL);
INSERT INTO "deliveries" VALUES(4,'alert_ee67c4a7cbed4fd5a64bff1fb46de367','msg_801c61a6744343ae9f049a1de5d9bf28','log','opened','sent','{"alert": "alert_ee67c4a7cbed4fd5a64bff1fb46de367", "kind": "incident", "event": "opened", "timestamp": "2025-06-14T06:00:00+00:00", "severity": "critical", "summary": "raw: rows fails on 2025-06-13@1. 0 rows; expected about 992 on a Friday: 100% low. Normal is from 588 up to 1,400.", "dataset": "raw", "snapshot": "2025-06-13@1", "owner": "team", "url": null, "incidents": [{"id": 3, "dataset": "raw", "check": "rows", "consumer": "default", "value": 0, "expected": 992.4336136390175, "value_exact": "0", "state": "fail", "severity": "critical", "status": "open", "message": "0 rows; expected about 992 on a Friday: 100% low. Normal is from 588 up to 1,400.", "verdict": null}], "consumers": ["raw: default", "mart: default"], "facts": {"Why it matters": "Everything starts here.", "Diagnosis": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or a re-run appended (replace the partition); or 1 more. There is no evidence on completeness, uniqueness, freshness, validity, reconciliation to settle it.", "Held": "Nothing: no gate is in use.", "Unusual?": "The Fridays before, oldest first: 1,000, 1,000.", "Jobs ran?": "Snapshot 2025-06-13@1 was first seen at 2025-06-14 06:00 UTC. No job has reported its runs.", "Trouble upstream?": "No upstream dataset is declared.", "Rule changed?": "No: version 1, in force since 2025-06-11.", "Also failing": "1 incident downstream, not paged apart: mart.", "Affects": "raw, mart", "Owner": "team", "Next": "ebbline explain 3, ebbline ack 3"}}',1,0,'2025-06-14 06:00:00.000000','2025-06-14 06:00:00.000000','2025-06-14 06:00:00.000000',NULL,'2025-06-14 00:00:00.000000','f565921671754950b80463a07ff8fb37','host:1',NULL);
CREATE TABLE incident_events (
	id INTEGER NOT NULL, 
	incident_id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	kind TEXT NOT NULL, 
	text TEXT NOT NULL, 
	author TEXT, 
	CONSTRAINT pk_incident_events PRIMARY KEY (id), 
	CONSTRAINT fk_incident_events_incident_id FOREIGN KEY(incident_id) REFERENCES incidents (id)
);
INSERT INTO "incident_events" VALUES(1,1,'2025-06-11 06:00:00.000000','opened','Opened: fail at critical on load-1. 1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.',NULL);
INSERT INTO "incident_events" VALUES(2,1,'2025-06-11 06:00:00.000000','routed','No upstream incident explains it. Routed to log.',NULL);
INSERT INTO "incident_events" VALUES(3,1,'2025-06-11 06:00:00.000000','joined','Joined: fail at critical on 2025-06-10@1. 1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.',NULL);
INSERT INTO "incident_events" VALUES(4,2,'2025-06-12 06:00:00.000000','opened','Opened: fail at critical on 2025-06-11@1. 700 rows; expected about 1,000 on a Wednesday: 30% low. Normal is from 795 up to 1,266.',NULL);
INSERT INTO "incident_events" VALUES(5,2,'2025-06-12 06:00:00.000000','routed','No upstream incident explains it. Routed to log.',NULL);
INSERT INTO "incident_events" VALUES(6,2,'2025-06-12 06:00:00.000000','acknowledged','Acknowledged.','on-call');
INSERT INTO "incident_events" VALUES(7,2,'2025-06-12 06:00:00.000000','verdict','Verdict: false-alarm.','owner');
INSERT INTO "incident_events" VALUES(8,2,'2025-06-13 06:00:00.000000','recovered','Recovered. 2025-06-12@1: 1,000 rows; expected about 980 on a Thursday.',NULL);
INSERT INTO "incident_events" VALUES(9,3,'2025-06-14 06:00:00.000000','opened','Opened: fail at critical on 2025-06-13@1. 0 rows; expected about 992 on a Friday: 100% low. Normal is from 588 up to 1,400.',NULL);
INSERT INTO "incident_events" VALUES(10,4,'2025-06-14 06:00:00.000000','opened','Opened: fail at critical on 2025-06-13@1. 1 of 1 slice: [currency=EUR] The value is 0; expected at least 1.',NULL);
INSERT INTO "incident_events" VALUES(11,3,'2025-06-14 06:00:00.000000','routed','No upstream incident explains it. Routed to log.',NULL);
INSERT INTO "incident_events" VALUES(12,4,'2025-06-14 06:00:00.000000','waiting','Waiting for upstream incident 3 to be delivered.',NULL);
INSERT INTO "incident_events" VALUES(13,4,'2025-06-14 06:00:00.000000','folded','Folded under upstream incident 3, which was delivered.',NULL);
INSERT INTO "incident_events" VALUES(14,3,'2025-06-14 06:00:00.000000','verdict','Verdict: real.','owner');
CREATE TABLE incidents (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind TEXT NOT NULL, 
	dataset TEXT NOT NULL, 
	"check" TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	state TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	status TEXT NOT NULL, 
	message TEXT NOT NULL, 
	limits TEXT NOT NULL, 
	alert_group TEXT NOT NULL, 
	notice TEXT NOT NULL, 
	opened_at DATETIME NOT NULL, 
	since DATETIME NOT NULL, 
	latest DATETIME NOT NULL, 
	until DATETIME NOT NULL, 
	seen_at DATETIME NOT NULL, 
	owed_at DATETIME NOT NULL, 
	passes INTEGER NOT NULL, 
	gated BOOLEAN NOT NULL, 
	learned BOOLEAN NOT NULL, 
	escalated BOOLEAN NOT NULL, 
	to_route BOOLEAN NOT NULL, 
	restated JSON NOT NULL, 
	snapshot TEXT, 
	value_exact TEXT, 
	last_pass TEXT, 
	closed_as TEXT, 
	verdict TEXT, 
	acknowledged_by TEXT, 
	opened_with TEXT, 
	expected DOUBLE, 
	diagnosis JSON, 
	details JSON, 
	routed_at DATETIME, 
	acknowledged_at DATETIME, 
	resolved_at DATETIME, 
	cause_id INTEGER, 
	rule_version_id INTEGER, 
	CONSTRAINT fk_incidents_rule_version_id FOREIGN KEY(rule_version_id) REFERENCES rule_versions (id)
);
INSERT INTO "incidents" VALUES(1,'check','orders','amount','finance','team','fail','critical','open','1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.','eef2e5053973b836','snapshot 1','routed','2025-06-11 06:00:00.000000','2025-06-10 00:00:00.000000','2025-06-10 00:00:00.000000','2025-06-11 00:00:00.000000','2025-06-11 06:00:00.000000','2025-06-11 06:00:00.000000',0,1,0,0,1,'[]','2025-06-10@1','0.333333333333333',NULL,NULL,NULL,NULL,NULL,NULL,'{"fault": null, "recovery": null, "candidates": ["a number arrived as text"], "failing": ["validity"], "missing": ["completeness", "uniqueness", "freshness", "distribution", "reconciliation"], "summary": "Could be a number arrived as text (fix the cast, backfill). There is no evidence on completeness, uniqueness, freshness, distribution, reconciliation to settle it."}','{"result_id": 7, "slice": "", "query": "SELECT * FROM ''/srv/ebbline/orders.csv'' WHERE (\"at\" >= (''2025-06-10 00:00:00'') AND \"at\" < (''2025-06-11 00:00:00'')) AND (CASE WHEN (\"amount\" >= 0) THEN 0 ELSE 1 END = 1)"}','2025-06-11 06:00:00.000000',NULL,NULL,NULL,1);
INSERT INTO "incidents" VALUES(2,'check','raw','rows','default','team','fail','critical','resolved','700 rows; expected about 1,000 on a Wednesday: 30% low. Normal is from 795 up to 1,266.','73b091eb080d8612','snapshot 11','routed','2025-06-12 06:00:00.000000','2025-06-11 00:00:00.000000','2025-06-11 00:00:00.000000','2025-06-12 00:00:00.000000','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',0,0,1,0,0,'[]','2025-06-11@1','700',NULL,'recovered','false-alarm','on-call',NULL,9.99999999999999886288e+02,'{"fault": null, "recovery": null, "candidates": ["skew, or a real change in the business", "a collector outage", "a re-run appended", "the run was abandoned"], "failing": ["distribution"], "missing": ["completeness", "uniqueness", "freshness", "validity", "reconciliation"], "summary": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or a re-run appended (replace the partition); or 1 more. There is no evidence on completeness, uniqueness, freshness, validity, reconciliation to settle it."}','{"result_id": 13, "slice": ""}','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000','2025-06-13 06:00:00.000000',NULL,6);
INSERT INTO "incidents" VALUES(3,'check','raw','rows','default','team','fail','critical','open','0 rows; expected about 992 on a Friday: 100% low. Normal is from 588 up to 1,400.','73b091eb080d8612','snapshot 15','routed','2025-06-14 06:00:00.000000','2025-06-13 00:00:00.000000','2025-06-13 00:00:00.000000','2025-06-14 00:00:00.000000','2025-06-14 06:00:00.000000','2025-06-14 06:00:00.000000',0,0,1,0,1,'[]','2025-06-13@1','0',NULL,NULL,'real',NULL,NULL,9.92433613639017494275e+02,'{"fault": null, "recovery": null, "candidates": ["skew, or a real change in the business", "a collector outage", "a re-run appended", "the run was abandoned"], "failing": ["distribution"], "missing": ["completeness", "uniqueness", "freshness", "validity", "reconciliation"], "summary": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or a re-run appended (replace the partition); or 1 more. There is no evidence on completeness, uniqueness, freshness, validity, reconciliation to settle it."}','{"result_id": 17, "slice": ""}','2025-06-14 06:00:00.000000',NULL,NULL,NULL,6);
INSERT INTO "incidents" VALUES(4,'check','mart','revenue','default','team','fail','critical','open','1 of 1 slice: [currency=EUR] The value is 0; expected at least 1.','aa8368696b6128c5','snapshot 16','folded','2025-06-14 06:00:00.000000','2025-06-13 00:00:00.000000','2025-06-13 00:00:00.000000','2025-06-14 00:00:00.000000','2025-06-14 06:00:00.000000','2025-06-14 06:00:00.000000',0,0,0,0,1,'[]','2025-06-13@1','0',NULL,NULL,NULL,NULL,NULL,NULL,'{"fault": null, "recovery": null, "candidates": ["skew, or a real change in the business", "a collector outage", "a re-run appended", "the run was abandoned"], "failing": ["distribution"], "missing": ["completeness", "uniqueness", "freshness", "validity", "reconciliation"], "summary": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or a re-run appended (replace the partition); or 1 more. There is no evidence on completeness, uniqueness, freshness, validity, reconciliation to settle it."}','{"result_id": 18, "slice": "{\"currency\": \"EUR\"}"}',NULL,NULL,NULL,3,7);
CREATE TABLE job_runs (
	run_id TEXT NOT NULL, 
	job TEXT NOT NULL, 
	state TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	version TEXT, 
	CONSTRAINT pk_job_runs PRIMARY KEY (run_id)
);
INSERT INTO "job_runs" VALUES('r1','job:etl/build','COMPLETE','2025-06-14 05:00:00.000000',NULL);
CREATE TABLE jobs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	dataset TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	requested_at DATETIME NOT NULL, 
	as_of DATETIME, 
	lease_until DATETIME, 
	done_at DATETIME, 
	source TEXT, 
	claim TEXT, 
	holder TEXT, 
	worker TEXT, 
	result_ids JSON
);
INSERT INTO "jobs" VALUES(1,'raw',1,'2025-06-11 06:00:00.000000',NULL,'2025-06-11 06:01:00.000000','2025-06-11 06:00:00.000000',NULL,'485192e4731846ca9fe4a6ba76b4ec61','host:1',NULL,'[6]');
INSERT INTO "jobs" VALUES(2,'orders',1,'2025-06-11 06:00:00.000000',NULL,'2025-06-11 06:01:00.000000','2025-06-11 06:00:00.000000',NULL,'de39a5ebaaff44d7b6ef78c0285cf269','host:1',NULL,'[7, 8, 9, 10, 11]');
INSERT INTO "jobs" VALUES(3,'mart',1,'2025-06-11 06:00:00.000000',NULL,'2025-06-11 06:01:00.000000','2025-06-11 06:00:00.000000',NULL,'fa6e5c892359451ba4d4650efd805c82','host:1',NULL,'[12]');
INSERT INTO "jobs" VALUES(4,'raw',1,'2025-06-12 06:00:00.000000',NULL,'2025-06-12 06:01:00.000000','2025-06-12 06:00:00.000000',NULL,'ef321203a1144c048a04897e6ddb9580','host:1',NULL,'[13]');
INSERT INTO "jobs" VALUES(5,'mart',1,'2025-06-12 06:00:00.000000',NULL,'2025-06-12 06:01:00.000000','2025-06-12 06:00:00.000000',NULL,'ef321203a1144c048a04897e6ddb9580','host:1',NULL,'[14]');
INSERT INTO "jobs" VALUES(6,'raw',1,'2025-06-13 06:00:00.000000',NULL,'2025-06-13 06:01:00.000000','2025-06-13 06:00:00.000000',NULL,'cd6d6c3bebab4246bce8b66fd8756d39','host:1',NULL,'[15]');
INSERT INTO "jobs" VALUES(7,'mart',1,'2025-06-13 06:00:00.000000',NULL,'2025-06-13 06:01:00.000000','2025-06-13 06:00:00.000000',NULL,'cd6d6c3bebab4246bce8b66fd8756d39','host:1',NULL,'[16]');
INSERT INTO "jobs" VALUES(8,'raw',1,'2025-06-14 06:00:00.000000',NULL,'2025-06-14 06:01:00.000000','2025-06-14 06:00:00.000000',NULL,'1a430390bb0c4556b23de1ce2f42b468','host:1',NULL,'[17]');
INSERT INTO "jobs" VALUES(9,'mart',1,'2025-06-14 06:00:00.000000',NULL,'2025-06-14 06:01:00.000000','2025-06-14 06:00:00.000000',NULL,'1a430390bb0c4556b23de1ce2f42b468','host:1',NULL,'[18]');
CREATE TABLE lineage_edges (
	above TEXT NOT NULL, 
	below TEXT NOT NULL, 
	CONSTRAINT pk_lineage_edges PRIMARY KEY (above, below)
);
INSERT INTO "lineage_edges" VALUES('db raw','job:etl/build');
INSERT INTO "lineage_edges" VALUES('job:etl/build','db mart');
CREATE TABLE marks (
	name TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	note TEXT, 
	CONSTRAINT pk_marks PRIMARY KEY (name)
);
INSERT INTO "marks" VALUES('pushed raw','2025-06-14 06:00:00.000000',NULL);
INSERT INTO "marks" VALUES('pushed mart','2025-06-14 06:00:00.000000',NULL);
INSERT INTO "marks" VALUES('config published','2025-06-14 06:00:00.000000','2b348a4d22d914c9');
CREATE TABLE metrics (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	first_period INTEGER, 
	last_period INTEGER, 
	CONSTRAINT pk_metrics PRIMARY KEY (id), 
	CONSTRAINT uq_metrics_dataset_digest UNIQUE (dataset, digest)
);
INSERT INTO "metrics" VALUES(1,'orders','0091a90d43c59e83',20249,20249);
INSERT INTO "metrics" VALUES(2,'orders','671f1980e64e2338',20249,20249);
INSERT INTO "metrics" VALUES(3,'orders','7a6fd5c675242c82',20249,20249);
INSERT INTO "metrics" VALUES(4,'raw','036c967f7ff75ea4',20236,20252);
INSERT INTO "metrics" VALUES(5,'mart','64d23902d41d011b',20249,20252);
CREATE TABLE misses (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	note TEXT NOT NULL, 
	author TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT pk_misses PRIMARY KEY (id)
);
INSERT INTO "misses" VALUES(1,'mart','Refunds were doubled.','finance','2025-06-14 06:00:00.000000');
CREATE TABLE observations (
	series_id INTEGER NOT NULL, 
	period INTEGER NOT NULL, 
	value DOUBLE NOT NULL, 
	held BOOLEAN NOT NULL, 
	shape JSON, 
	CONSTRAINT pk_observations PRIMARY KEY (series_id, period), 
	CONSTRAINT fk_observations_series_id FOREIGN KEY(series_id) REFERENCES series (id)
)
 WITHOUT ROWID

;
INSERT INTO "observations" VALUES(1,20249,0.333333333333333,0,NULL);
INSERT INTO "observations" VALUES(2,20249,84229348199484.0,0,NULL);
INSERT INTO "observations" VALUES(3,20249,10.5,0,'{"parts": {"5th percentile": -1.0, "10th percentile": -1.0, "25th percentile": -1.0, "median": 10.5, "75th percentile": 20.0, "90th percentile": 20.0, "95th percentile": 20.0}, "rows": 3}');
INSERT INTO "observations" VALUES(4,20236,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20237,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20238,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20239,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20240,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20241,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20242,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20243,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20244,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20245,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20246,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20247,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20248,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20249,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20250,700.0,0,NULL);
INSERT INTO "observations" VALUES(4,20251,1000.0,0,NULL);
INSERT INTO "observations" VALUES(4,20252,0.0,0,NULL);
INSERT INTO "observations" VALUES(5,20249,1.23456789012345671677e+19,0,NULL);
INSERT INTO "observations" VALUES(5,20250,5.0,0,NULL);
INSERT INTO "observations" VALUES(5,20251,5.0,0,NULL);
INSERT INTO "observations" VALUES(5,20252,0.0,0,NULL);
CREATE TABLE occurrences (
	incident_id INTEGER NOT NULL, 
	snapshot_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	metric_id INTEGER, 
	period INTEGER NOT NULL, 
	points JSON NOT NULL, 
	result_ids JSON NOT NULL, 
	CONSTRAINT pk_occurrences PRIMARY KEY (incident_id, snapshot_id), 
	CONSTRAINT fk_occurrences_incident_id FOREIGN KEY(incident_id) REFERENCES incidents (id), 
	CONSTRAINT fk_occurrences_snapshot_id FOREIGN KEY(snapshot_id) REFERENCES snapshots (id)
);
INSERT INTO "occurrences" VALUES(1,1,'fail',1,20249,'{"": 0.333333333333333}','[1]');
INSERT INTO "occurrences" VALUES(1,7,'fail',1,20249,'{"": 0.333333333333333}','[7]');
INSERT INTO "occurrences" VALUES(2,11,'fail',4,20250,'{"": 700.0}','[13]');
INSERT INTO "occurrences" VALUES(3,15,'fail',4,20252,'{"": 0.0}','[17]');
INSERT INTO "occurrences" VALUES(4,16,'fail',5,20252,'{"{\"currency\": \"EUR\"}": 0.0}','[18]');
CREATE TABLE publications (
	dataset TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	decision_id INTEGER NOT NULL, 
	first_period_start DATETIME NOT NULL, 
	CONSTRAINT pk_publications PRIMARY KEY (dataset, consumer), 
	CONSTRAINT fk_publications_decision_id FOREIGN KEY(decision_id) REFERENCES decisions (id)
);
INSERT INTO "publications" VALUES('orders','finance',1,'2025-06-10 00:00:00.000000');
CREATE TABLE pushes (
	dataset TEXT NOT NULL, 
	"check" TEXT NOT NULL, 
	slice TEXT NOT NULL, 
	period_start DATETIME NOT NULL, 
	value TEXT NOT NULL, 
	author TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	CONSTRAINT pk_pushes PRIMARY KEY (dataset, "check", slice, period_start)
);
INSERT INTO "pushes" VALUES('raw','rows','','2025-05-28 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-05-29 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-05-30 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-05-31 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-01 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-02 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-03 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-04 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-05 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-06 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-07 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-08 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-09 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-10 00:00:00.000000','1000','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('mart','revenue','{"currency": "EUR"}','2025-06-10 00:00:00.000000','12345678901234567890.10','test','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-11 00:00:00.000000','700','test','2025-06-12 06:00:00.000000');
INSERT INTO "pushes" VALUES('mart','revenue','{"currency": "EUR"}','2025-06-11 00:00:00.000000','5','test','2025-06-12 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-12 00:00:00.000000','1000','test','2025-06-13 06:00:00.000000');
INSERT INTO "pushes" VALUES('mart','revenue','{"currency": "EUR"}','2025-06-12 00:00:00.000000','5','test','2025-06-13 06:00:00.000000');
INSERT INTO "pushes" VALUES('raw','rows','','2025-06-13 00:00:00.000000','0','test','2025-06-14 06:00:00.000000');
INSERT INTO "pushes" VALUES('mart','revenue','{"currency": "EUR"}','2025-06-13 00:00:00.000000','0','test','2025-06-14 06:00:00.000000');
CREATE TABLE quarantines (
	id INTEGER NOT NULL, 
	decision_id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	location TEXT NOT NULL, 
	status TEXT NOT NULL, 
	rows INTEGER NOT NULL, 
	review_by DATETIME NOT NULL, 
	closed_by TEXT, 
	note TEXT, 
	closed_at DATETIME, 
	CONSTRAINT pk_quarantines PRIMARY KEY (id), 
	CONSTRAINT fk_quarantines_decision_id FOREIGN KEY(decision_id) REFERENCES decisions (id)
);
INSERT INTO "quarantines" VALUES(1,1,'orders','finance','/srv/ebbline/.ebbline/snapshots/orders/f53d0747a796c9040b0f/quarantined.parquet','open',1,'2025-06-14 06:00:00.000000',NULL,NULL,NULL);
CREATE TABLE results (
	id INTEGER NOT NULL, 
	snapshot_id INTEGER NOT NULL, 
	rule_version_id INTEGER NOT NULL, 
	consumer TEXT NOT NULL, 
	slice TEXT NOT NULL, 
	state TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	reason_code TEXT NOT NULL, 
	message TEXT NOT NULL, 
	value_exact TEXT, 
	expected DOUBLE, 
	lower DOUBLE, 
	upper DOUBLE, 
	numerator INTEGER, 
	denominator INTEGER, 
	details JSON, 
	evidence JSON, 
	evaluated_at DATETIME NOT NULL, 
	CONSTRAINT pk_results PRIMARY KEY (id), 
	CONSTRAINT fk_results_rule_version_id FOREIGN KEY(rule_version_id) REFERENCES rule_versions (id), 
	CONSTRAINT fk_results_snapshot_id FOREIGN KEY(snapshot_id) REFERENCES snapshots (id)
);
INSERT INTO "results" VALUES(1,1,1,'finance','','fail','critical','bad_rows','1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.','0.333333333333333',NULL,NULL,0.0,1,3,'{"query": "SELECT * FROM ''/srv/ebbline/.ebbline/snapshots/orders/7565694cfa7a3738138a/orders.csv'' WHERE (CASE WHEN (\"amount\" >= 0) THEN 0 ELSE 1 END = 1)"}',NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(2,1,2,'finance','','pass','warn','schema_recorded','Recorded 2 columns to compare with from now on.',NULL,NULL,NULL,NULL,NULL,NULL,'{"columns": {"at": ["timestamp", "timestamp", null], "amount": ["number", "number", null]}, "inferred": true}',NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(3,1,3,'finance','','unknown','warn','learning','Still learning how amount is distributed.','10.50',NULL,NULL,NULL,NULL,3,'{"parts": {"5th percentile": -1.0, "10th percentile": -1.0, "25th percentile": -1.0, "median": 10.5, "75th percentile": 20.0, "90th percentile": 20.0, "95th percentile": 20.0}}',NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(4,1,4,'finance','','pass','critical','fresh','finance reads load-1, which is 18h old; the limit is 2d.','64800',NULL,NULL,172800.0,NULL,NULL,NULL,NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(5,1,5,'finance','','pass','warn','reviewed','No quarantine is overdue.','0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(6,4,6,'default','','pass','critical','within_band','1,000 rows; expected about 1,000 on a Tuesday.','1000',9.99999999999999886288e+02,7.621216257269312564e+02,1.32180365352179887846e+03,NULL,NULL,'{"history": 13, "effect": 1.1368683772161603e-16}','{"band": {"reason": "within_band", "expected": 999.9999999999999, "lower": 762.1216257269313, "upper": 1321.8036535217989, "reference": 999.9999999999999, "history": 13, "when": "on a Tuesday", "holiday": ""}}','2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(7,7,1,'finance','','fail','critical','bad_rows','1 of 3 rows (33.3%) have an invalid amount (it must be at least 0); none allowed.','0.333333333333333',NULL,NULL,0.0,1,3,'{"query": "SELECT * FROM ''/srv/ebbline/orders.csv'' WHERE (\"at\" >= (''2025-06-10 00:00:00'') AND \"at\" < (''2025-06-11 00:00:00'')) AND (CASE WHEN (\"amount\" >= 0) THEN 0 ELSE 1 END = 1)"}',NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(8,7,2,'finance','','pass','warn','schema_matches','2 columns as expected.',NULL,NULL,NULL,NULL,NULL,NULL,'{"columns": {"at": ["timestamp", "timestamp", null], "amount": ["number", "number", null]}, "inferred": true}','{"columns": {"at": ["timestamp", "timestamp", null], "amount": ["number", "number", null]}}','2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(9,7,3,'finance','','unknown','warn','learning','Still learning how amount is distributed.','10.50',NULL,NULL,NULL,NULL,3,'{"parts": {"5th percentile": -1.0, "10th percentile": -1.0, "25th percentile": -1.0, "median": 10.5, "75th percentile": 20.0, "90th percentile": 20.0, "95th percentile": 20.0}}',NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(10,7,4,'finance','','pass','critical','fresh','finance reads load-1, which is 18h old; the limit is 2d.','64800',NULL,NULL,172800.0,NULL,NULL,NULL,NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(11,7,5,'finance','','pass','warn','reviewed','No quarantine is overdue.','0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(12,10,7,'default','{"currency": "EUR"}','pass','critical','within_limits','The value is 12,345,678,901,234,567,890.10; expected at least 1.','12345678901234567890.10',NULL,1.0,NULL,NULL,NULL,NULL,NULL,'2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(13,11,6,'default','','fail','critical','below_band','700 rows; expected about 1,000 on a Wednesday: 30% low. Normal is from 795 up to 1,266.','700',9.99999999999999886288e+02,7.94558502090893171033e+02,1.26615763375496567279e+03,NULL,NULL,'{"history": 14, "effect": -0.29999999999999993}','{"band": {"reason": "below_band", "expected": 999.9999999999999, "lower": 794.5585020908932, "upper": 1266.1576337549657, "reference": 999.9999999999999, "history": 14, "when": "on a Wednesday", "holiday": ""}}','2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(14,12,7,'default','{"currency": "EUR"}','pass','critical','within_limits','The value is 5; expected at least 1.','5',NULL,1.0,NULL,NULL,NULL,NULL,NULL,'2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(15,13,6,'default','','pass','critical','within_band','1,000 rows; expected about 980 on a Thursday.','1000',9.80427032278164915617e+02,5.45516580506737568632e+02,1.44366454911049800101e+03,NULL,NULL,'{"history": 15, "effect": 0.019963716908492867}','{"band": {"reason": "within_band", "expected": 980.4270322781649, "lower": 545.5165805067376, "upper": 1443.664549110498, "reference": 980.4270322781649, "history": 15, "when": "on a Thursday", "holiday": ""}}','2025-06-13 06:00:00.000000');
INSERT INTO "results" VALUES(16,14,7,'default','{"currency": "EUR"}','pass','critical','within_limits','The value is 5; expected at least 1.','5',NULL,1.0,NULL,NULL,NULL,NULL,NULL,'2025-06-13 06:00:00.000000');
INSERT INTO "results" VALUES(17,15,6,'default','','fail','critical','unexpected_zero','0 rows; expected about 992 on a Friday: 100% low. Normal is from 588 up to 1,400.','0',9.92433613639017494275e+02,5.87502967695916481719e+02,1.39967664543532464447e+03,NULL,NULL,'{"history": 16, "effect": -1.0}','{"band": {"reason": "unexpected_zero", "expected": 992.4336136390175, "lower": 587.5029676959165, "upper": 1399.6766454353246, "reference": 992.4336136390175, "history": 16, "when": "on a Friday", "holiday": ""}}','2025-06-14 06:00:00.000000');
INSERT INTO "results" VALUES(18,16,7,'default','{"currency": "EUR"}','fail','critical','below_limit','The value is 0; expected at least 1.','0',NULL,1.0,NULL,NULL,NULL,NULL,NULL,'2025-06-14 06:00:00.000000');
CREATE TABLE rule_versions (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	"check" TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	definition JSON NOT NULL, 
	created_at DATETIME NOT NULL, 
	metric_id INTEGER, 
	CONSTRAINT pk_rule_versions PRIMARY KEY (id), 
	CONSTRAINT fk_rule_versions_metric_id FOREIGN KEY(metric_id) REFERENCES metrics (id), 
	CONSTRAINT uq_rule_versions_dataset_check_version UNIQUE (dataset, "check", version)
);
INSERT INTO "rule_versions" VALUES(1,'orders','amount',1,'{"min": 0, "type": "valid", "reason": "Refunds have their own table.", "severity": "critical", "column": "amount", "dataset": {"file": "orders.csv", "time": "at"}}','2025-06-11 06:00:00.000000',1);
INSERT INTO "rule_versions" VALUES(2,'orders','columns',1,'{"type": "schema", "reason": "Reports name them.", "dataset": {"file": "orders.csv", "time": "at"}}','2025-06-11 06:00:00.000000',2);
INSERT INTO "rule_versions" VALUES(3,'orders','prices',1,'{"type": "distribution", "reason": "A feed can change its unit.", "column": "amount", "dataset": {"file": "orders.csv", "time": "at"}}','2025-06-11 06:00:00.000000',3);
INSERT INTO "rule_versions" VALUES(4,'orders','published_to_finance',1,'{"type": "published_age", "reason": "finance reads the last published snapshot, however old it grows.", "owner": "team", "severity": "critical", "dataset": {"file": "orders.csv", "time": "at"}}','2025-06-11 06:00:00.000000',NULL);
INSERT INTO "rule_versions" VALUES(5,'orders','quarantine_for_finance',1,'{"type": "quarantine_review", "reason": "Rows that are set aside and forgotten are lost.", "owner": "team", "dataset": {"file": "orders.csv", "time": "at"}}','2025-06-11 06:00:00.000000',NULL);
INSERT INTO "rule_versions" VALUES(6,'raw','rows',1,'{"min_effect": {"relative": "20%"}, "type": "volume", "reason": "Everything starts here.", "severity": "critical", "dataset": {}}','2025-06-11 06:00:00.000000',4);
INSERT INTO "rule_versions" VALUES(7,'mart','revenue',1,'{"min": "1", "type": "metric", "reason": "No day is without sales.", "severity": "critical", "by": ["currency"], "dataset": {}}','2025-06-11 06:00:00.000000',5);
CREATE TABLE rules (
	dataset TEXT NOT NULL, 
	"check" TEXT NOT NULL, 
	rule_version_id INTEGER NOT NULL, 
	accepted_schema JSON, 
	advice JSON, 
	CONSTRAINT pk_rules PRIMARY KEY (dataset, "check"), 
	CONSTRAINT fk_rules_rule_version_id FOREIGN KEY(rule_version_id) REFERENCES rule_versions (id)
);
INSERT INTO "rules" VALUES('orders','amount',1,NULL,NULL);
INSERT INTO "rules" VALUES('orders','columns',2,'{"at": ["timestamp", "timestamp", null], "amount": ["number", "number", null]}',NULL);
INSERT INTO "rules" VALUES('orders','prices',3,NULL,NULL);
INSERT INTO "rules" VALUES('orders','published_to_finance',4,NULL,NULL);
INSERT INTO "rules" VALUES('orders','quarantine_for_finance',5,NULL,NULL);
INSERT INTO "rules" VALUES('raw','rows',6,NULL,NULL);
INSERT INTO "rules" VALUES('mart','revenue',7,NULL,NULL);
CREATE TABLE scans (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	"query" TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	seconds DOUBLE NOT NULL, 
	rows_fetched INTEGER NOT NULL, 
	CONSTRAINT pk_scans PRIMARY KEY (id)
);
INSERT INTO "scans" VALUES(1,'orders','SELECT MAX((EPOCH_US("at"))) FROM ebbline_rows_1 WHERE 1 = 1','2025-06-11 06:00:00.000000',2.80908629993064096197e-02,1);
INSERT INTO "scans" VALUES(2,'orders','SELECT ebbline_0, COUNT(*), MIN(CASE WHEN r * 20 >= n * 1 THEN v END), MIN(CASE WHEN r * 10 >= n * 1 THEN v END), MIN(CASE WHEN r * 4 >= n * 1 THEN v END), MIN(CASE WHEN r * 2 >= n * 1 THEN v END), MIN(CASE WHEN r * 4 >= n * 3 THEN v END), MIN(CASE WHEN r * 10 >= n * 9 THEN v END), MIN(CASE WHEN r * 20 >= n * 19 THEN v END) FROM (SELECT (((EPOCH_US("at"))) // 86400000000) AS ebbline_0, "amount" AS v, ROW_NUMBER() OVER (PARTITION BY (((EPOCH_US("at"))) // 86400000000) ORDER BY "amount") AS r, COUNT(*) OVER (PARTITION BY (((EPOCH_US("at"))) // 86400000000)) AS n FROM ebbline_rows_2 WHERE ("at" >= (''2024-05-06 00:00:00'') AND "at" < (''2025-06-10 00:00:00'')) AND ((1 = 1) AND ("amount" IS NOT NULL))) AS staged GROUP BY ebbline_0','2025-06-11 06:00:00.000000',4.91401760009466670453e-02,0);
INSERT INTO "scans" VALUES(3,'orders','SELECT COUNT(*), COUNT(CASE WHEN (("amount" IS NULL)) THEN 1 END), COUNT(CASE WHEN (CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1) THEN 1 END) FROM ebbline_rows_1','2025-06-11 06:00:00.000000',2.24799930001609027385e-02,1);
INSERT INTO "scans" VALUES(4,'orders','SELECT COUNT(*), MIN(CASE WHEN r * 20 >= n * 1 THEN v END), MIN(CASE WHEN r * 10 >= n * 1 THEN v END), MIN(CASE WHEN r * 4 >= n * 1 THEN v END), MIN(CASE WHEN r * 2 >= n * 1 THEN v END), MIN(CASE WHEN r * 4 >= n * 3 THEN v END), MIN(CASE WHEN r * 10 >= n * 9 THEN v END), MIN(CASE WHEN r * 20 >= n * 19 THEN v END) FROM (SELECT "amount" AS v, ROW_NUMBER() OVER ( ORDER BY "amount") AS r, COUNT(*) OVER () AS n FROM ebbline_rows_1 WHERE ((1 = 1) AND ("amount" IS NOT NULL))) AS staged','2025-06-11 06:00:00.000000',5.06768790000933222472e-02,1);
INSERT INTO "scans" VALUES(5,'orders','SELECT COUNT(*), COUNT(CASE WHEN ("at" >= (''2025-06-10 00:00:00'') AND "at" < (''2025-06-11 00:00:00'')) THEN 1 END) FROM ebbline_rows_1 WHERE 1 = 1','2025-06-11 06:00:00.000000',2.43872529990767361596e-02,1);
INSERT INTO "scans" VALUES(6,'orders','SELECT MAX((EPOCH_US("at"))) FROM ebbline_rows_1 WHERE 1 = 1','2025-06-11 06:00:00.000000',1.57558029986830661073e-02,1);
INSERT INTO "scans" VALUES(7,'orders','SELECT COUNT(*), COUNT(CASE WHEN (CASE WHEN ((CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1)) THEN 1 ELSE 0 END = 1) THEN 1 END), SUM("amount"), SUM(CASE WHEN (CASE WHEN ((CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1)) THEN 1 ELSE 0 END = 1) THEN "amount" END), SUM(ABS("amount")), SUM(CASE WHEN (CASE WHEN ((CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1)) THEN 1 ELSE 0 END = 1) THEN ABS("amount") END) FROM ebbline_rows_1 WHERE 1 = 1','2025-06-11 06:00:00.000000',2.7123302999825682491e-02,1);
INSERT INTO "scans" VALUES(8,'orders','COPY (SELECT "at" AS "at", "amount" AS "amount" FROM ebbline_rows_1 WHERE (CASE WHEN ((CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1)) THEN 1 ELSE 0 END = 1)) TO ''/srv/ebbline/.ebbline/snapshots/orders/draft-c62ea8be41ae4400b9e56ac5eaef4b01'' (FORMAT parquet)','2025-06-11 06:00:00.000000',1.24940440000500530004e-02,1);
INSERT INTO "scans" VALUES(9,'orders','COPY (SELECT "at" AS "at", "amount" AS "amount" FROM ebbline_rows_1 WHERE (CASE WHEN ((CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1)) THEN 1 ELSE 0 END = 0)) TO ''/srv/ebbline/.ebbline/snapshots/orders/draft-80eb2affd4614ade858f8fc928ed8c0c'' (FORMAT parquet)','2025-06-11 06:00:00.000000',2.74772299999312963336e-02,1);
INSERT INTO "scans" VALUES(10,'orders','SELECT (((EPOCH_US("at"))) // 86400000000), COUNT(*), COUNT(CASE WHEN (("amount" IS NULL)) THEN 1 END), COUNT(CASE WHEN (CASE WHEN ("amount" >= 0) THEN 0 ELSE 1 END = 1) THEN 1 END) FROM ebbline_rows_1 WHERE ("at" >= (''2024-05-07 00:00:00'') AND "at" < (''2025-06-11 00:00:00'')) GROUP BY (((EPOCH_US("at"))) // 86400000000)','2025-06-11 06:00:00.000000',2.32518630000413395464e-02,1);
INSERT INTO "scans" VALUES(11,'orders','SELECT ebbline_0, COUNT(*), MIN(CASE WHEN r * 20 >= n * 1 THEN v END), MIN(CASE WHEN r * 10 >= n * 1 THEN v END), MIN(CASE WHEN r * 4 >= n * 1 THEN v END), MIN(CASE WHEN r * 2 >= n * 1 THEN v END), MIN(CASE WHEN r * 4 >= n * 3 THEN v END), MIN(CASE WHEN r * 10 >= n * 9 THEN v END), MIN(CASE WHEN r * 20 >= n * 19 THEN v END) FROM (SELECT (((EPOCH_US("at"))) // 86400000000) AS ebbline_0, "amount" AS v, ROW_NUMBER() OVER (PARTITION BY (((EPOCH_US("at"))) // 86400000000) ORDER BY "amount") AS r, COUNT(*) OVER (PARTITION BY (((EPOCH_US("at"))) // 86400000000)) AS n FROM ebbline_rows_1 WHERE ("at" >= (''2024-05-07 00:00:00'') AND "at" < (''2025-06-11 00:00:00'')) AND ((1 = 1) AND ("amount" IS NOT NULL))) AS staged GROUP BY ebbline_0','2025-06-11 06:00:00.000000',4.07838870014529675245e-02,1);
CREATE TABLE series (
	id INTEGER NOT NULL, 
	metric_id INTEGER NOT NULL, 
	slice TEXT NOT NULL, 
	CONSTRAINT pk_series PRIMARY KEY (id), 
	CONSTRAINT fk_series_metric_id FOREIGN KEY(metric_id) REFERENCES metrics (id)
);
INSERT INTO "series" VALUES(1,1,'');
INSERT INTO "series" VALUES(2,2,'');
INSERT INTO "series" VALUES(3,3,'');
INSERT INTO "series" VALUES(4,4,'');
INSERT INTO "series" VALUES(5,5,'{"currency": "EUR"}');
CREATE TABLE silences (
	id INTEGER NOT NULL, 
	dataset TEXT, 
	"check" TEXT, 
	consumer TEXT, 
	ended_by TEXT, 
	starts_at DATETIME NOT NULL, 
	ends_at DATETIME NOT NULL, 
	author TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	CONSTRAINT pk_silences PRIMARY KEY (id)
);
INSERT INTO "silences" VALUES(1,'orders',NULL,NULL,NULL,'2025-06-14 06:00:00.000000','2025-06-14 07:00:00.000000','platform','A migration.');
CREATE TABLE snapshots (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	name TEXT NOT NULL, 
	period TEXT NOT NULL, 
	period_start DATETIME NOT NULL, 
	created_at DATETIME NOT NULL, 
	rows INTEGER, 
	digests JSON, 
	fingerprint TEXT, 
	location TEXT, 
	newest_row DATETIME, 
	CONSTRAINT pk_snapshots PRIMARY KEY (id), 
	CONSTRAINT uq_snapshots_dataset_name UNIQUE (dataset, name)
);
INSERT INTO "snapshots" VALUES(1,'orders','load-1','2025-06-10','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',3,NULL,'sha256:7565694cfa7a3738138a72cbe2b65e06648ce3413619bdb92817a564789b322d','/srv/ebbline/.ebbline/snapshots/orders/7565694cfa7a3738138a/orders.csv','2025-06-10 12:00:00.000000');
INSERT INTO "snapshots" VALUES(2,'raw','2025-06-08@1','2025-06-08','2025-06-08 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"036c967f7ff75ea4": "0ac54bc626b001d6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(3,'raw','2025-06-09@1','2025-06-09','2025-06-09 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"036c967f7ff75ea4": "0ac54bc626b001d6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(4,'raw','2025-06-10@1','2025-06-10','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"036c967f7ff75ea4": "0ac54bc626b001d6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(5,'orders','2025-06-08@1','2025-06-08','2025-06-08 00:00:00.000000','2025-06-11 06:00:00.000000',0,'{"rows": "0", "0091a90d43c59e83": "ee27c46d9b7cbe87", "7a6fd5c675242c82": "ee27c46d9b7cbe87"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(6,'orders','2025-06-09@1','2025-06-09','2025-06-09 00:00:00.000000','2025-06-11 06:00:00.000000',0,'{"rows": "0", "0091a90d43c59e83": "ee27c46d9b7cbe87", "7a6fd5c675242c82": "ee27c46d9b7cbe87"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(7,'orders','2025-06-10@1','2025-06-10','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',3,'{"rows": "3", "0091a90d43c59e83": "dbb5203b5c00368f", "671f1980e64e2338": "805453607245b503", "7a6fd5c675242c82": "be9e4c88b79cf9df"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(8,'mart','2025-06-08@1','2025-06-08','2025-06-08 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"64d23902d41d011b": "4efbb249052bafcd"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(9,'mart','2025-06-09@1','2025-06-09','2025-06-09 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"64d23902d41d011b": "4efbb249052bafcd"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(10,'mart','2025-06-10@1','2025-06-10','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"64d23902d41d011b": "c2d1f8a9bc19b815"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(11,'raw','2025-06-11@1','2025-06-11','2025-06-11 00:00:00.000000','2025-06-12 06:00:00.000000',NULL,'{"036c967f7ff75ea4": "f262fc328e4ebeac"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(12,'mart','2025-06-11@1','2025-06-11','2025-06-11 00:00:00.000000','2025-06-12 06:00:00.000000',NULL,'{"64d23902d41d011b": "14abb7023ca91876"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(13,'raw','2025-06-12@1','2025-06-12','2025-06-12 00:00:00.000000','2025-06-13 06:00:00.000000',NULL,'{"036c967f7ff75ea4": "0ac54bc626b001d6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(14,'mart','2025-06-12@1','2025-06-12','2025-06-12 00:00:00.000000','2025-06-13 06:00:00.000000',NULL,'{"64d23902d41d011b": "14abb7023ca91876"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(15,'raw','2025-06-13@1','2025-06-13','2025-06-13 00:00:00.000000','2025-06-14 06:00:00.000000',NULL,'{"036c967f7ff75ea4": "d2ad805131562bde"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(16,'mart','2025-06-13@1','2025-06-13','2025-06-13 00:00:00.000000','2025-06-14 06:00:00.000000',NULL,'{"64d23902d41d011b": "f7cb59d7fe8d03d8"}',NULL,NULL,NULL);
CREATE TABLE standings (
	dataset TEXT NOT NULL, 
	"check" TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	result_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	period_start DATETIME NOT NULL, 
	evaluated_at DATETIME NOT NULL, 
	slices INTEGER NOT NULL, 
	can_hardly_fire BOOLEAN NOT NULL, 
	CONSTRAINT pk_standings PRIMARY KEY (dataset, "check", consumer)
);
INSERT INTO "standings" VALUES('orders','amount','finance',7,'fail','critical','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('orders','columns','finance',8,'pass','warn','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('orders','prices','finance',9,'unknown','warn','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('orders','published_to_finance','finance',10,'pass','critical','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('orders','quarantine_for_finance','finance',11,'pass','warn','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('raw','rows','default',17,'fail','critical','2025-06-13 00:00:00.000000','2025-06-14 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('mart','revenue','default',18,'fail','critical','2025-06-13 00:00:00.000000','2025-06-14 06:00:00.000000',1,0);
CREATE TABLE validations (
	dataset TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	period_start DATETIME NOT NULL, 
	period INTEGER NOT NULL, 
	delay DOUBLE, 
	CONSTRAINT pk_validations PRIMARY KEY (dataset, consumer, period_start)
);
INSERT INTO "validations" VALUES('orders','finance','2025-06-10 00:00:00.000000',20249,NULL);
INSERT INTO "validations" VALUES('raw','default','2025-06-10 00:00:00.000000',20249,21600.0);
INSERT INTO "validations" VALUES('mart','default','2025-06-10 00:00:00.000000',20249,21600.0);
INSERT INTO "validations" VALUES('raw','default','2025-06-11 00:00:00.000000',20250,NULL);
INSERT INTO "validations" VALUES('mart','default','2025-06-11 00:00:00.000000',20250,21600.0);
INSERT INTO "validations" VALUES('raw','default','2025-06-12 00:00:00.000000',20251,21600.0);
INSERT INTO "validations" VALUES('mart','default','2025-06-12 00:00:00.000000',20251,21600.0);
INSERT INTO "validations" VALUES('raw','default','2025-06-13 00:00:00.000000',20252,NULL);
INSERT INTO "validations" VALUES('mart','default','2025-06-13 00:00:00.000000',20252,NULL);
CREATE TABLE verdicts (
	id INTEGER NOT NULL, 
	incident_id INTEGER NOT NULL, 
	verdict TEXT, 
	note TEXT, 
	author TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT pk_verdicts PRIMARY KEY (id), 
	CONSTRAINT fk_verdicts_incident_id FOREIGN KEY(incident_id) REFERENCES incidents (id)
);
INSERT INTO "verdicts" VALUES(1,2,'false-alarm',NULL,'owner','2025-06-12 06:00:00.000000');
INSERT INTO "verdicts" VALUES(2,3,'real',NULL,'owner','2025-06-14 06:00:00.000000');
CREATE INDEX ix_alerts_to_route ON alerts (to_route);
CREATE INDEX ix_job_runs_job_at ON job_runs (job, at);
CREATE INDEX ix_jobs_done_at_dataset ON jobs (done_at, dataset);
CREATE INDEX ix_scans_dataset_at ON scans (dataset, at);
CREATE INDEX ix_snapshots_dataset_period_start ON snapshots (dataset, period_start);
CREATE INDEX ix_decisions_dataset_consumer ON decisions (dataset, consumer);
CREATE INDEX ix_decisions_snapshot_id ON decisions (snapshot_id);
CREATE INDEX ix_deliveries_alert_id ON deliveries (alert_id);
CREATE INDEX ix_deliveries_sent_at ON deliveries (sent_at);
CREATE INDEX ix_deliveries_status_channel ON deliveries (status, channel);
CREATE INDEX ix_series_metric_id ON series (metric_id);
CREATE INDEX ix_incidents_cause_id ON incidents (cause_id);
CREATE INDEX ix_incidents_dataset_check ON incidents (dataset, "check");
CREATE INDEX ix_incidents_to_route ON incidents (to_route);
CREATE UNIQUE INDEX uq_incidents_unresolved ON incidents (dataset, "check", consumer) WHERE resolved_at IS NULL;
CREATE INDEX ix_results_rule_version_id ON results (rule_version_id);
CREATE INDEX ix_results_snapshot_id ON results (snapshot_id);
CREATE INDEX ix_alert_incidents_incident_id ON alert_incidents (incident_id);
CREATE INDEX ix_incident_events_incident_id ON incident_events (incident_id);
CREATE INDEX ix_occurrences_snapshot_id ON occurrences (snapshot_id);
CREATE INDEX ix_verdicts_incident_id ON verdicts (incident_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('incidents',4);
INSERT INTO "sqlite_sequence" VALUES('decisions',1);
INSERT INTO "sqlite_sequence" VALUES('deliveries',4);
INSERT INTO "sqlite_sequence" VALUES('jobs',9);
COMMIT;
