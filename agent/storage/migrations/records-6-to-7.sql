ALTER TABLE calls ADD audio_began DOUBLE PRECISION;

ALTER TABLE turns ADD speech_seconds DOUBLE PRECISION;
ALTER TABLE turns ADD planned_wait DOUBLE PRECISION;
ALTER TABLE turns ADD finished_chance DOUBLE PRECISION;
ALTER TABLE turns ADD wait_reason TEXT;

CREATE TABLE staff (
    name TEXT NOT NULL PRIMARY KEY,
    digest TEXT NOT NULL,
    role TEXT NOT NULL,
    projects TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL);

CREATE TABLE audit (
    at DOUBLE PRECISION NOT NULL,
    name TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL);
CREATE INDEX audit_by_age ON audit (at);
