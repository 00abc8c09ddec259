ALTER TABLE calls ADD audio_began DOUBLE PRECISION;
CREATE TABLE recordings (call TEXT NOT NULL PRIMARY KEY);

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

ALTER TABLE calls ADD visitor TEXT;
ALTER TABLE calls ADD summary TEXT;
ALTER TABLE calls ADD extracted TEXT;
ALTER TABLE calls ADD handovers TEXT NOT NULL DEFAULT '[]';
CREATE INDEX lost_calls ON calls (id) WHERE ending IN
    ('the agent and the visitor were both gone', 'no worker took over', 'each agent that took over died');

CREATE TABLE call_visitors (
    call TEXT NOT NULL REFERENCES calls (id) ON DELETE CASCADE,
    visitor_key TEXT NOT NULL,
    PRIMARY KEY (call, visitor_key));
CREATE INDEX calls_by_visitor ON call_visitors (visitor_key);

CREATE TABLE call_fields (
    call TEXT NOT NULL REFERENCES calls (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    comparable TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (call, name));
CREATE INDEX calls_by_field ON call_fields (name, comparable, call);

CREATE TABLE call_words (
    call TEXT NOT NULL PRIMARY KEY REFERENCES calls (id) ON DELETE CASCADE,
    session TEXT NOT NULL,
    words TEXT NOT NULL);
