ALTER TABLE conversations ADD visitor TEXT;

CREATE TABLE session_visitors (
    session TEXT NOT NULL REFERENCES conversations (session) ON DELETE CASCADE,
    visitor_key TEXT NOT NULL,
    PRIMARY KEY (session, visitor_key));
CREATE INDEX sessions_by_visitor ON session_visitors (visitor_key);
