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
INSERT INTO "alert_incidents" VALUES('alert_302320a28b894e0d8f827c08f75e81f5',1,'critical');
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
INSERT INTO "alerts" VALUES('alert_302320a28b894e0d8f827c08f75e81f5','incident','snapshot 8','log','team','critical','fd50f0bb041a02d5','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',0,1,NULL,NULL,NULL);
CREATE TABLE config_versions (
	id INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_config_versions PRIMARY KEY (id)
);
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
INSERT INTO "dataset_states" VALUES('shop','2025-06-10 22:00:00.000000','2025-06-12 06:00:00.000000','2025-06-11@1','3712582d1506aa03',NULL,5.08307599989166192244e-03,0);
INSERT INTO "dataset_states" VALUES('visits','2025-06-11 00:00:00.000000','2025-06-12 06:00:00.000000','2025-06-11@1','67c5f9b67effd811',NULL,3.54328699995676288381e-03,1);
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
INSERT INTO "deliveries" VALUES(1,'alert_302320a28b894e0d8f827c08f75e81f5','msg_dcda83bd67df43a3a3774cad3b670293','log','opened','sent','{"alert": "alert_302320a28b894e0d8f827c08f75e81f5", "kind": "incident", "event": "opened", "timestamp": "2025-06-12T06:00:00+00:00", "severity": "critical", "summary": "visits: rows fails on 2025-06-11@1. 1 of 2 slices: [page=home] 1,400 rows; expected about 2,000 on a Wednesday: 30% low. Normal is from 1,700 up to 2,300.", "dataset": "visits", "snapshot": "2025-06-11@1", "owner": "team", "url": null, "incidents": [{"id": 1, "dataset": "visits", "check": "rows", "consumer": "default", "value": 1400, "expected": 2000.0, "value_exact": "1400", "state": "fail", "severity": "critical", "status": "open", "message": "1 of 2 slices: [page=home] 1,400 rows; expected about 2,000 on a Wednesday: 30% low. Normal is from 1,700 up to 2,300.", "verdict": null}], "consumers": ["visits: default"], "facts": {"Why it matters": "Campaigns are judged by them.", "Diagnosis": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or the run was abandoned (run it again). Checks on completeness, uniqueness, freshness, validity, reconciliation would say more.", "Held": "Nothing of visits: its readers get it as it is.", "Unusual?": "The Wednesdays before, oldest first: 2,000, 2,000, 2,000, 2,000.", "Jobs ran?": "Snapshot 2025-06-11@1 was first seen at 2025-06-12 06:00 UTC. No job has reported its runs.", "Trouble upstream?": "No upstream dataset is declared.", "Rule changed?": "No: version 1, in force from 2025-06-11.", "Affects": "visits", "Next": "To take it on: `ebbline ack 1`. For details: `ebbline explain 1`.", "Owner": "team"}}',1,0,'2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',NULL,'2025-06-12 00:00:00.000000','816f607838a0499b856b6bf81a7176a7','host:1',NULL);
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
INSERT INTO "incident_events" VALUES(1,1,'2025-06-12 06:00:00.000000','opened','Opened: fail at critical on 2025-06-11@1. 1 of 2 slices: [page=home] 1,400 rows; expected about 2,000 on a Wednesday: 30% low. Normal is from 1,700 up to 2,300.',NULL);
INSERT INTO "incident_events" VALUES(2,1,'2025-06-12 06:00:00.000000','routed','No upstream incident explains it. Routed to log.',NULL);
INSERT INTO "incident_events" VALUES(3,1,'2025-06-12 06:00:00.000000','acknowledged','Acknowledged.','on-call');
INSERT INTO "incident_events" VALUES(4,1,'2025-06-12 06:00:00.000000','verdict','Verdict: real.','owner');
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
INSERT INTO "incidents" VALUES(1,'check','visits','rows','default','team','fail','critical','acknowledged','1 of 2 slices: [page=home] 1,400 rows; expected about 2,000 on a Wednesday: 30% low. Normal is from 1,700 up to 2,300.','315c6fe41cf3b882','snapshot 8','routed','2025-06-12 06:00:00.000000','2025-06-11 00:00:00.000000','2025-06-11 00:00:00.000000','2025-06-12 00:00:00.000000','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',0,0,1,0,1,'[]','2025-06-11@1','1400',NULL,NULL,'real','on-call',NULL,2000.0,'{"fault": null, "recovery": null, "candidates": ["skew, or a real change in the business", "a collector outage", "the run was abandoned"], "failing": ["distribution"], "missing": ["completeness", "uniqueness", "freshness", "validity", "reconciliation"], "summary": "Could be skew, or a real change in the business (confirm with the owner); or a collector outage (reload the missing span); or the run was abandoned (run it again). Checks on completeness, uniqueness, freshness, validity, reconciliation would say more."}','{"result_id": 9, "slice": "{\"page\": \"home\"}"}','2025-06-12 06:00:00.000000','2025-06-12 06:00:00.000000',NULL,NULL,3);
CREATE TABLE job_runs (
	run_id TEXT NOT NULL, 
	job TEXT NOT NULL, 
	state TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	version TEXT, 
	CONSTRAINT pk_job_runs PRIMARY KEY (run_id)
);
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
INSERT INTO "jobs" VALUES(1,'shop',1,'2025-06-11 06:00:00.000000',NULL,'2025-06-11 06:01:00.000000','2025-06-11 06:00:00.000000',NULL,'d1dc8959f343413dbfd31b597f445494','host:1',NULL,'[1, 2]');
INSERT INTO "jobs" VALUES(2,'visits',1,'2025-06-11 06:00:00.000000',NULL,'2025-06-11 06:01:00.000000','2025-06-11 06:00:00.000000',NULL,'83d6e97d0af3400b810a80c361d41da0','host:1',NULL,'[3, 4]');
INSERT INTO "jobs" VALUES(3,'shop',1,'2025-06-12 06:00:00.000000',NULL,'2025-06-12 06:01:00.000000','2025-06-12 06:00:00.000000',NULL,'cabc491737b1497f911980d7684d92a2','host:1',NULL,'[7, 8]');
INSERT INTO "jobs" VALUES(4,'visits',1,'2025-06-12 06:00:00.000000',NULL,'2025-06-12 06:01:00.000000','2025-06-12 06:00:00.000000',NULL,'cabc491737b1497f911980d7684d92a2','host:1',NULL,'[9, 10]');
CREATE TABLE lineage_edges (
	above TEXT NOT NULL, 
	below TEXT NOT NULL, 
	CONSTRAINT pk_lineage_edges PRIMARY KEY (above, below)
);
CREATE TABLE marks (
	name TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	note TEXT, 
	CONSTRAINT pk_marks PRIMARY KEY (name)
);
INSERT INTO "marks" VALUES('pushed shop','2025-06-12 06:00:00.000000',NULL);
INSERT INTO "marks" VALUES('pushed visits','2025-06-12 06:00:00.000000',NULL);
CREATE TABLE metrics (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	first_period INTEGER, 
	last_period INTEGER, 
	CONSTRAINT pk_metrics PRIMARY KEY (id), 
	CONSTRAINT uq_metrics_dataset_digest UNIQUE (dataset, digest)
);
INSERT INTO "metrics" VALUES(1,'shop','26d2c94bea80943d',20221,20250);
INSERT INTO "metrics" VALUES(2,'visits','2620233b2bc9d180',20221,20250);
CREATE TABLE misses (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	note TEXT NOT NULL, 
	author TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT pk_misses PRIMARY KEY (id)
);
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
INSERT INTO "observations" VALUES(1,20221,808.0,0,NULL);
INSERT INTO "observations" VALUES(1,20222,800.0,0,NULL);
INSERT INTO "observations" VALUES(1,20223,802.0,0,NULL);
INSERT INTO "observations" VALUES(1,20224,804.0,0,NULL);
INSERT INTO "observations" VALUES(1,20225,806.0,0,NULL);
INSERT INTO "observations" VALUES(1,20226,808.0,0,NULL);
INSERT INTO "observations" VALUES(1,20227,800.0,0,NULL);
INSERT INTO "observations" VALUES(1,20228,802.0,0,NULL);
INSERT INTO "observations" VALUES(1,20229,804.0,0,NULL);
INSERT INTO "observations" VALUES(1,20230,806.0,0,NULL);
INSERT INTO "observations" VALUES(1,20231,808.0,0,NULL);
INSERT INTO "observations" VALUES(1,20232,800.0,0,NULL);
INSERT INTO "observations" VALUES(1,20233,802.0,0,NULL);
INSERT INTO "observations" VALUES(1,20234,804.0,0,NULL);
INSERT INTO "observations" VALUES(1,20235,806.0,0,NULL);
INSERT INTO "observations" VALUES(1,20236,808.0,0,NULL);
INSERT INTO "observations" VALUES(1,20237,800.0,0,NULL);
INSERT INTO "observations" VALUES(1,20238,802.0,0,NULL);
INSERT INTO "observations" VALUES(1,20239,804.0,0,NULL);
INSERT INTO "observations" VALUES(1,20240,806.0,0,NULL);
INSERT INTO "observations" VALUES(1,20241,808.0,0,NULL);
INSERT INTO "observations" VALUES(1,20242,800.0,0,NULL);
INSERT INTO "observations" VALUES(1,20243,802.0,0,NULL);
INSERT INTO "observations" VALUES(1,20244,804.0,0,NULL);
INSERT INTO "observations" VALUES(1,20245,806.0,0,NULL);
INSERT INTO "observations" VALUES(1,20246,808.0,0,NULL);
INSERT INTO "observations" VALUES(1,20247,800.0,0,NULL);
INSERT INTO "observations" VALUES(1,20248,802.0,0,NULL);
INSERT INTO "observations" VALUES(1,20249,804.0,0,NULL);
INSERT INTO "observations" VALUES(1,20250,806.0,0,NULL);
INSERT INTO "observations" VALUES(2,20221,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20222,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20223,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20224,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20225,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20226,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20227,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20228,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20229,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20230,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20231,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20232,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20233,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20234,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20235,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20236,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20237,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20238,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20239,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20240,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20241,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20242,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20243,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20244,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20245,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20246,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20247,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20248,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20249,2000.0,0,NULL);
INSERT INTO "observations" VALUES(2,20250,1400.0,0,NULL);
INSERT INTO "observations" VALUES(3,20221,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20222,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20223,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20224,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20225,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20226,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20227,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20228,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20229,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20230,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20231,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20232,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20233,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20234,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20235,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20236,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20237,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20238,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20239,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20240,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20241,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20242,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20243,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20244,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20245,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20246,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20247,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20248,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20249,500.0,0,NULL);
INSERT INTO "observations" VALUES(3,20250,500.0,0,NULL);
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
INSERT INTO "occurrences" VALUES(1,8,'fail',2,20250,'{"{\"page\": \"home\"}": 1400.0}','[9]');
CREATE TABLE publications (
	dataset TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	decision_id INTEGER NOT NULL, 
	first_period_start DATETIME NOT NULL, 
	CONSTRAINT pk_publications PRIMARY KEY (dataset, consumer), 
	CONSTRAINT fk_publications_decision_id FOREIGN KEY(decision_id) REFERENCES decisions (id)
);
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
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-12 22:00:00.000000','50400','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-12 22:00:00.000000','808','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-13 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-13 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-13 22:00:00.000000','50000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-13 22:00:00.000000','800','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-14 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-14 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-14 22:00:00.000000','50100','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-14 22:00:00.000000','802','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-15 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-15 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-15 22:00:00.000000','50200','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-15 22:00:00.000000','804','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-16 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-16 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-16 22:00:00.000000','50300','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-16 22:00:00.000000','806','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-17 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-17 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-17 22:00:00.000000','50400','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-17 22:00:00.000000','808','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-18 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-18 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-18 22:00:00.000000','50000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-18 22:00:00.000000','800','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-19 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-19 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-19 22:00:00.000000','50100','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-19 22:00:00.000000','802','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-20 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-20 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-20 22:00:00.000000','50200','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-20 22:00:00.000000','804','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-21 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-21 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-21 22:00:00.000000','50300','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-21 22:00:00.000000','806','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-22 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-22 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-22 22:00:00.000000','50400','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-22 22:00:00.000000','808','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-23 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-23 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-23 22:00:00.000000','50000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-23 22:00:00.000000','800','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-24 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-24 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-24 22:00:00.000000','50100','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-24 22:00:00.000000','802','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-25 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-25 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-25 22:00:00.000000','50200','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-25 22:00:00.000000','804','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-26 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-26 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-26 22:00:00.000000','50300','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-26 22:00:00.000000','806','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-27 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-27 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-27 22:00:00.000000','50400','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-27 22:00:00.000000','808','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-28 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-28 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-28 22:00:00.000000','50000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-28 22:00:00.000000','800','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-29 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-29 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-29 22:00:00.000000','50100','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-29 22:00:00.000000','802','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-30 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-30 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-30 22:00:00.000000','50200','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-30 22:00:00.000000','804','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-05-31 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-05-31 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-05-31 22:00:00.000000','50300','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-05-31 22:00:00.000000','806','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-01 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-01 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-01 22:00:00.000000','50400','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-01 22:00:00.000000','808','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-02 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-02 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-02 22:00:00.000000','50000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-02 22:00:00.000000','800','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-03 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-03 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-03 22:00:00.000000','50100','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-03 22:00:00.000000','802','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-04 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-04 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-04 22:00:00.000000','50200','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-04 22:00:00.000000','804','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-05 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-05 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-05 22:00:00.000000','50300','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-05 22:00:00.000000','806','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-06 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-06 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-06 22:00:00.000000','50400','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-06 22:00:00.000000','808','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-07 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-07 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-07 22:00:00.000000','50000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-07 22:00:00.000000','800','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-08 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-08 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-08 22:00:00.000000','50100','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-08 22:00:00.000000','802','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-09 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-09 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-09 22:00:00.000000','50200','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-09 22:00:00.000000','804','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-10 00:00:00.000000','2000','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-10 00:00:00.000000','500','root','2025-06-11 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','revenue','','2025-06-10 22:00:00.000000','0','root','2025-06-12 06:00:00.000000');
INSERT INTO "pushes" VALUES('shop','orders','','2025-06-10 22:00:00.000000','806','root','2025-06-12 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "home"}','2025-06-11 00:00:00.000000','1400','root','2025-06-12 06:00:00.000000');
INSERT INTO "pushes" VALUES('visits','rows','{"page": "two\nlines"}','2025-06-11 00:00:00.000000','500','root','2025-06-12 06:00:00.000000');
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
INSERT INTO "results" VALUES(1,3,1,'default','','pass','critical','within_band','The value is 50,200; expected about 804 on a Tuesday.','50200',803.776172795327,683.209746876028,9.24342598714626092256e+02,NULL,NULL,'{"history": 28, "effect": 61.45519797559723}','{"band": {"reason": "within_band", "expected": 803.776172795327, "lower": 683.209746876028, "upper": 924.3425987146261, "reference": 803.776172795327, "history": 28, "when": "on a Tuesday", "holiday": ""}}','2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(2,3,2,'default','','pass','critical','within_band','The value is 804; expected about 804 on a Tuesday.','804',803.776172795327,683.209746876028,9.24342598714626092256e+02,NULL,NULL,'{"history": 28, "effect": 0.0002784695693261595}','{"band": {"reason": "within_band", "expected": 803.776172795327, "lower": 683.209746876028, "upper": 924.3425987146261, "reference": 803.776172795327, "history": 28, "when": "on a Tuesday", "holiday": ""}}','2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(3,6,3,'default','{"page": "home"}','pass','critical','within_band','2,000 rows; expected about 2,000 on a Tuesday.','2000',2000.0,1700.0,2300.0,NULL,NULL,'{"history": 28, "effect": 0.0}','{"band": {"reason": "within_band", "expected": 2000.0, "lower": 1700.0, "upper": 2300.0, "reference": 2000.0, "history": 28, "when": "on a Tuesday", "holiday": ""}}','2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(4,6,3,'default','{"page": "two\nlines"}','pass','critical','within_band','500 rows; expected about 500 on a Tuesday.','500',5.00000000000000341046e+02,4.25000000000000284234e+02,5.75000000000000341046e+02,NULL,NULL,'{"history": 28, "effect": -6.821210263296957e-16}','{"band": {"reason": "within_band", "expected": 500.00000000000034, "lower": 425.0000000000003, "upper": 575.0000000000003, "reference": 500.00000000000034, "history": 28, "when": "on a Tuesday", "holiday": ""}}','2025-06-11 06:00:00.000000');
INSERT INTO "results" VALUES(5,1,1,'default','','pass','critical','within_band','The value is 50,000; expected about 805 on a Sunday.','50000',8.04503672822037856331e+02,6.83828121898732206335e+02,9.25179223745343506414e+02,NULL,NULL,'{"history": 26, "effect": 61.15012024073179}','{"band": {"reason": "within_band", "expected": 804.5036728220379, "lower": 683.8281218987322, "upper": 925.1792237453435, "reference": 804.5036728220379, "history": 26, "when": "on a Sunday", "holiday": ""}}','2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(6,2,1,'default','','pass','critical','within_band','The value is 50,100; expected about 804 on a Monday.','50100',8.03960380959472558932e+02,6.83366323815551709227e+02,9.24554438103393408723e+02,NULL,NULL,'{"history": 27, "effect": 61.31650363194394}','{"band": {"reason": "within_band", "expected": 803.9603809594726, "lower": 683.3663238155517, "upper": 924.5544381033934, "reference": 803.9603809594726, "history": 27, "when": "on a Monday", "holiday": ""}}','2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(7,7,1,'default','','pass','critical','within_band','The value is 0; expected about 804 on a Wednesday.','0',8.03772204095981805931e+02,6.83206373481584478208e+02,9.24338034710379133698e+02,NULL,NULL,'{"history": 29, "effect": -1.0}','{"band": {"reason": "within_band", "expected": 803.7722040959818, "lower": 683.2063734815845, "upper": 924.3380347103791, "reference": 803.7722040959818, "history": 29, "when": "on a Wednesday", "holiday": ""}}','2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(8,7,2,'default','','pass','critical','within_band','The value is 806; expected about 804 on a Wednesday.','806',8.03772204095981805931e+02,6.83206373481584478208e+02,9.24338034710379133698e+02,NULL,NULL,'{"history": 29, "effect": 0.002771675721884211}','{"band": {"reason": "within_band", "expected": 803.7722040959818, "lower": 683.2063734815845, "upper": 924.3380347103791, "reference": 803.7722040959818, "history": 29, "when": "on a Wednesday", "holiday": ""}}','2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(9,8,3,'default','{"page": "home"}','fail','critical','below_band','1,400 rows; expected about 2,000 on a Wednesday: 30% low. Normal is from 1,700 up to 2,300.','1400',2000.0,1700.0,2300.0,NULL,NULL,'{"history": 29, "effect": -0.3}','{"band": {"reason": "below_band", "expected": 2000.0, "lower": 1700.0, "upper": 2300.0, "reference": 2000.0, "history": 29, "when": "on a Wednesday", "holiday": ""}}','2025-06-12 06:00:00.000000');
INSERT INTO "results" VALUES(10,8,3,'default','{"page": "two\nlines"}','pass','critical','within_band','500 rows; expected about 500 on a Wednesday.','500',5.00000000000000341046e+02,4.25000000000000284234e+02,5.75000000000000341046e+02,NULL,NULL,'{"history": 29, "effect": -6.821210263296957e-16}','{"band": {"reason": "within_band", "expected": 500.00000000000034, "lower": 425.0000000000003, "upper": 575.0000000000003, "reference": 500.00000000000034, "history": 29, "when": "on a Wednesday", "holiday": ""}}','2025-06-12 06:00:00.000000');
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
INSERT INTO "rule_versions" VALUES(1,'shop','revenue',1,'{"type": "metric", "reason": "It pays the bills.", "severity": "critical", "dataset": {"timezone": "Europe/Berlin"}}','2025-06-11 06:00:00.000000',1);
INSERT INTO "rule_versions" VALUES(2,'shop','orders',1,'{"type": "metric", "reason": "The warehouse plans by them.", "severity": "critical", "dataset": {"timezone": "Europe/Berlin"}}','2025-06-11 06:00:00.000000',1);
INSERT INTO "rule_versions" VALUES(3,'visits','rows',1,'{"type": "volume", "reason": "Campaigns are judged by them.", "severity": "critical", "by": ["page"], "dataset": {}}','2025-06-11 06:00:00.000000',2);
CREATE TABLE rules (
	dataset TEXT NOT NULL, 
	"check" TEXT NOT NULL, 
	rule_version_id INTEGER NOT NULL, 
	accepted_schema JSON, 
	advice JSON, 
	CONSTRAINT pk_rules PRIMARY KEY (dataset, "check"), 
	CONSTRAINT fk_rules_rule_version_id FOREIGN KEY(rule_version_id) REFERENCES rule_versions (id)
);
INSERT INTO "rules" VALUES('shop','revenue',1,NULL,NULL);
INSERT INTO "rules" VALUES('shop','orders',2,NULL,NULL);
INSERT INTO "rules" VALUES('visits','rows',3,NULL,NULL);
CREATE TABLE scans (
	id INTEGER NOT NULL, 
	dataset TEXT NOT NULL, 
	"query" TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	seconds DOUBLE NOT NULL, 
	rows_fetched INTEGER NOT NULL, 
	CONSTRAINT pk_scans PRIMARY KEY (id)
);
CREATE TABLE series (
	id INTEGER NOT NULL, 
	metric_id INTEGER NOT NULL, 
	slice TEXT NOT NULL, 
	CONSTRAINT pk_series PRIMARY KEY (id), 
	CONSTRAINT fk_series_metric_id FOREIGN KEY(metric_id) REFERENCES metrics (id)
);
INSERT INTO "series" VALUES(1,1,'');
INSERT INTO "series" VALUES(2,2,'{"page": "home"}');
INSERT INTO "series" VALUES(3,2,'{"page": "two\nlines"}');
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
INSERT INTO "snapshots" VALUES(1,'shop','2025-06-08@1','2025-06-08','2025-06-07 22:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"26d2c94bea80943d": "295bf2fb7f546480"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(2,'shop','2025-06-09@1','2025-06-09','2025-06-08 22:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"26d2c94bea80943d": "ab3f76b158dc3a81"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(3,'shop','2025-06-10@1','2025-06-10','2025-06-09 22:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"26d2c94bea80943d": "16e8f2c8754de182"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(4,'visits','2025-06-08@1','2025-06-08','2025-06-08 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"2620233b2bc9d180": "a67abc20d34a4da6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(5,'visits','2025-06-09@1','2025-06-09','2025-06-09 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"2620233b2bc9d180": "a67abc20d34a4da6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(6,'visits','2025-06-10@1','2025-06-10','2025-06-10 00:00:00.000000','2025-06-11 06:00:00.000000',NULL,'{"2620233b2bc9d180": "a67abc20d34a4da6"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(7,'shop','2025-06-11@1','2025-06-11','2025-06-10 22:00:00.000000','2025-06-12 06:00:00.000000',NULL,'{"26d2c94bea80943d": "4978c824a78e33cb"}',NULL,NULL,NULL);
INSERT INTO "snapshots" VALUES(8,'visits','2025-06-11@1','2025-06-11','2025-06-11 00:00:00.000000','2025-06-12 06:00:00.000000',NULL,'{"2620233b2bc9d180": "ee7dc1e639cdf43d"}',NULL,NULL,NULL);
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
INSERT INTO "standings" VALUES('shop','revenue','default',7,'pass','critical','2025-06-10 22:00:00.000000','2025-06-12 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('shop','orders','default',8,'pass','critical','2025-06-10 22:00:00.000000','2025-06-12 06:00:00.000000',1,0);
INSERT INTO "standings" VALUES('visits','rows','default',9,'fail','critical','2025-06-11 00:00:00.000000','2025-06-12 06:00:00.000000',2,0);
CREATE TABLE validations (
	dataset TEXT NOT NULL, 
	consumer TEXT NOT NULL, 
	period_start DATETIME NOT NULL, 
	period INTEGER NOT NULL, 
	delay DOUBLE, 
	CONSTRAINT pk_validations PRIMARY KEY (dataset, consumer, period_start)
);
INSERT INTO "validations" VALUES('shop','default','2025-06-09 22:00:00.000000',20249,28800.0);
INSERT INTO "validations" VALUES('visits','default','2025-06-10 00:00:00.000000',20249,21600.0);
INSERT INTO "validations" VALUES('shop','default','2025-06-07 22:00:00.000000',20247,NULL);
INSERT INTO "validations" VALUES('shop','default','2025-06-08 22:00:00.000000',20248,NULL);
INSERT INTO "validations" VALUES('shop','default','2025-06-10 22:00:00.000000',20250,28800.0);
INSERT INTO "validations" VALUES('visits','default','2025-06-11 00:00:00.000000',20250,NULL);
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
INSERT INTO "verdicts" VALUES(1,1,'real',NULL,'owner','2025-06-12 06:00:00.000000');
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
INSERT INTO "sqlite_sequence" VALUES('jobs',4);
INSERT INTO "sqlite_sequence" VALUES('incidents',1);
INSERT INTO "sqlite_sequence" VALUES('deliveries',1);
COMMIT;
