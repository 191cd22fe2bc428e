"""The ledger's tables, as a list of named migrations that only ever grows. All of it runs on SQLite 3.34.

Every table but `learners` has a `learner` column. Columns are named after the fields of the values in `model.py`, and
those after a comment are derived from them, for indexes.
"""

_THE_LEDGER = """
CREATE TABLE learners (
    id INTEGER PRIMARY KEY, scope TEXT NOT NULL UNIQUE, account TEXT, user_id TEXT,
    calendar TEXT NOT NULL, author TEXT NOT NULL, target TEXT, is_held INTEGER NOT NULL, is_barred INTEGER NOT NULL,
    is_pulled INTEGER NOT NULL, bank_size INTEGER NOT NULL, scanned_at REAL NOT NULL, scan_seconds REAL NOT NULL,
    signs TEXT NOT NULL, resent_at REAL NOT NULL, timezone TEXT
);
CREATE TABLE subjects (
    learner INTEGER NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, aliases TEXT NOT NULL, written_at REAL NOT NULL,
    last_client TEXT NOT NULL, merged_into TEXT, focus TEXT NOT NULL, is_archived INTEGER NOT NULL,
    PRIMARY KEY (learner, id)
);
CREATE TABLE sessions (
    learner INTEGER NOT NULL, client TEXT NOT NULL, id TEXT NOT NULL, subject_id TEXT, subject_name TEXT,
    started INTEGER NOT NULL, started_at REAL NOT NULL, used_at REAL NOT NULL, is_settled INTEGER NOT NULL,
    is_open INTEGER NOT NULL,
    PRIMARY KEY (learner, client, id)
);
CREATE TABLE sittings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL, subject_id TEXT NOT NULL, session TEXT,
    client TEXT NOT NULL, day TEXT NOT NULL, at REAL NOT NULL, position REAL NOT NULL, is_finished INTEGER NOT NULL,
    number INTEGER NOT NULL, minutes REAL, has_practice INTEGER NOT NULL, closed_by INTEGER, is_pulled INTEGER NOT NULL,
    reported TEXT NOT NULL, reported_counts TEXT NOT NULL, has_unread_transcript INTEGER NOT NULL
);
CREATE INDEX sittings_in_order ON sittings (learner, subject_id, is_finished, position, minutes, number);
CREATE INDEX sittings_of_subject_by_day ON sittings (learner, subject_id, day, is_finished, has_practice);
CREATE INDEX sittings_by_day ON sittings (learner, day, at);
CREATE INDEX sittings_by_session ON sittings (learner, session);
CREATE INDEX sittings_by_closer ON sittings (learner, is_finished, closed_by, at);

CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL, local_id TEXT NOT NULL, number INTEGER,
    former_number INTEGER, kind TEXT NOT NULL,
    subject_id TEXT NOT NULL, key TEXT NOT NULL, front TEXT NOT NULL, back TEXT NOT NULL,
    note TEXT NOT NULL, options TEXT NOT NULL, tags TEXT NOT NULL, is_suspended INTEGER NOT NULL,
    is_moved_on INTEGER NOT NULL, was_answered_wrongly INTEGER NOT NULL, learner_answer TEXT NOT NULL,
    misconception TEXT NOT NULL, corrected INTEGER, hints_used INTEGER NOT NULL, path_id TEXT NOT NULL,
    point_id TEXT NOT NULL, is_marked_resolved INTEGER NOT NULL, client TEXT NOT NULL, session TEXT, sitting_id INTEGER,
    day TEXT NOT NULL, made_at REAL NOT NULL, came_in_bulk INTEGER NOT NULL, given_due_at REAL, schedule TEXT NOT NULL,
    used_at REAL NOT NULL, deleted_at REAL, sense TEXT NOT NULL, note_id TEXT NOT NULL, ordinal INTEGER NOT NULL,
    cloze TEXT NOT NULL, anki TEXT, edited_at REAL NOT NULL,
    -- derived
    status TEXT NOT NULL, due_at REAL, is_waiting INTEGER NOT NULL, is_resolved INTEGER NOT NULL,
    is_open_mistake INTEGER NOT NULL, first_day TEXT, lapses INTEGER NOT NULL, front_key TEXT NOT NULL, group_key TEXT,
    tag_keys TEXT NOT NULL, media TEXT NOT NULL, needs_media INTEGER NOT NULL
);
CREATE UNIQUE INDEX items_by_local_id ON items (learner, local_id);
CREATE UNIQUE INDEX items_by_number ON items (learner, number);
CREATE INDEX items_by_former_number ON items (learner, former_number) WHERE former_number IS NOT NULL;
CREATE INDEX items_by_key ON items (learner, key);
CREATE INDEX items_by_front ON items (learner, front_key);
CREATE INDEX items_by_session ON items (learner, session);
CREATE INDEX items_by_sitting ON items (learner, sitting_id, kind);
CREATE INDEX items_by_deletion ON items (learner, deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX items_by_note ON items (learner, note_id) WHERE note_id != '';
CREATE INDEX items_needing_media ON items (learner, subject_id, kind, deleted_at, needs_media) WHERE needs_media = 1;
CREATE INDEX items_of_subject ON items (learner, subject_id, kind, deleted_at);
CREATE INDEX items_by_due_date ON items (learner, subject_id, kind, deleted_at, due_at, used_at);
CREATE INDEX items_by_use ON items (learner, subject_id, kind, deleted_at, used_at);
CREATE INDEX items_by_status ON items (learner, subject_id, kind, deleted_at, status, is_waiting, is_suspended);
CREATE INDEX items_often_missed ON items (learner, subject_id, kind, deleted_at, lapses) WHERE lapses >= 4;
CREATE INDEX items_by_day ON items (learner, subject_id, kind, deleted_at, day);
CREATE INDEX items_by_first_day ON items (learner, subject_id, kind, deleted_at, first_day);
CREATE INDEX mistakes_by_group ON items (learner, subject_id, deleted_at, group_key, is_resolved)
    WHERE group_key IS NOT NULL;
CREATE INDEX items_by_point ON items (
    learner, deleted_at, path_id, point_id, subject_id, kind, is_open_mistake, is_resolved, made_at, day, sitting_id
) WHERE path_id != '';

CREATE TABLE reviews (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL,
    item_id INTEGER NOT NULL REFERENCES items ON DELETE CASCADE, result TEXT, at REAL NOT NULL, calendar TEXT NOT NULL,
    source TEXT NOT NULL, snapshot TEXT, session TEXT, sitting_id INTEGER, position INTEGER NOT NULL,
    is_void INTEGER NOT NULL, anki_log TEXT, was_due INTEGER NOT NULL
);
CREATE INDEX reviews_in_order ON reviews (item_id, learner, position);
CREATE INDEX reviews_by_sitting ON reviews (learner, sitting_id);
CREATE INDEX reviews_by_time ON reviews (learner, at);

CREATE TABLE anki_notes (
    learner INTEGER NOT NULL, guid TEXT NOT NULL, note_type TEXT NOT NULL, fields TEXT NOT NULL,
    modified_at REAL NOT NULL, media TEXT NOT NULL,
    PRIMARY KEY (learner, guid)
);
CREATE TABLE anki_note_types (
    learner INTEGER NOT NULL, key TEXT NOT NULL, definition TEXT NOT NULL,
    PRIMARY KEY (learner, key)
);

CREATE TABLE edits (
    learner INTEGER NOT NULL, call TEXT NOT NULL, item_id INTEGER NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (learner, call)
);
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL, data TEXT NOT NULL, title TEXT NOT NULL,
    summary TEXT NOT NULL, text TEXT NOT NULL, sitting_id INTEGER, position REAL NOT NULL, notebook_id TEXT,
    remote_id TEXT,
    -- derived
    key TEXT NOT NULL, subject_id TEXT NOT NULL, kind TEXT NOT NULL, session TEXT, content TEXT
);
CREATE UNIQUE INDEX records_by_key ON records (learner, key);
CREATE INDEX records_of_kind ON records (learner, subject_id, kind, position);
CREATE INDEX records_in_order ON records (learner, subject_id, position);
CREATE INDEX records_by_sitting ON records (learner, sitting_id);
CREATE INDEX records_by_content ON records (learner, content);
CREATE TABLE transcript_parts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL, session TEXT NOT NULL, first_subject TEXT NOT NULL,
    number INTEGER NOT NULL, at REAL NOT NULL, client TEXT NOT NULL, title TEXT NOT NULL, conversation_id TEXT NOT NULL,
    line_hashes TEXT NOT NULL, undelivered_lines TEXT
);
CREATE INDEX transcript_parts_by_session ON transcript_parts (learner, session);

CREATE TABLE checks (
    learner INTEGER NOT NULL, id TEXT NOT NULL, client TEXT NOT NULL, title TEXT, subject_id TEXT NOT NULL,
    subject_name TEXT NOT NULL, session TEXT, questions TEXT NOT NULL,
    -- derived
    size INTEGER NOT NULL,
    PRIMARY KEY (learner, id)
);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL, check_id TEXT NOT NULL, question_id TEXT NOT NULL,
    fingerprint TEXT NOT NULL, is_repeat INTEGER NOT NULL, text TEXT NOT NULL, with_help INTEGER NOT NULL,
    at REAL NOT NULL, outcome TEXT NOT NULL, mistake TEXT,
    -- derived
    is_unjudged INTEGER NOT NULL,
    UNIQUE (learner, check_id, question_id)
);
CREATE INDEX answers_to_judge ON answers (learner) WHERE is_unjudged;
CREATE INDEX answers_by_fingerprint ON answers (learner, fingerprint);

CREATE TABLE receipts (
    learner INTEGER NOT NULL, id TEXT NOT NULL, link TEXT, body TEXT NOT NULL,
    PRIMARY KEY (learner, id)
);
CREATE TABLE documents (
    learner INTEGER NOT NULL, subject_id TEXT NOT NULL, material_id TEXT NOT NULL, title TEXT NOT NULL,
    state TEXT NOT NULL, content TEXT NOT NULL,
    PRIMARY KEY (learner, subject_id, material_id)
);
CREATE TABLE bases (
    learner INTEGER NOT NULL, subject_id TEXT NOT NULL, name TEXT NOT NULL, model TEXT NOT NULL, tries INTEGER NOT NULL,
    tried_at REAL NOT NULL, reason TEXT NOT NULL, busy_since REAL NOT NULL, last_sign TEXT NOT NULL,
    PRIMARY KEY (learner, subject_id)
);
CREATE TABLE shared_cards (
    learner INTEGER NOT NULL, key TEXT NOT NULL, import_id TEXT NOT NULL,
    PRIMARY KEY (learner, key, import_id)
);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, learner INTEGER NOT NULL, kind TEXT NOT NULL, target TEXT NOT NULL,
    details TEXT NOT NULL, lane INTEGER NOT NULL, write_id TEXT NOT NULL, client TEXT NOT NULL, tool TEXT NOT NULL,
    at REAL NOT NULL, attempts INTEGER NOT NULL, tried_at REAL NOT NULL, has_failed INTEGER NOT NULL, reason TEXT
);
CREATE INDEX outbox_in_order ON outbox (learner, has_failed, lane);
CREATE INDEX outbox_by_target ON outbox (learner, target);
CREATE INDEX outbox_by_write ON outbox (learner, write_id);
CREATE TABLE entry_copies (
    item_id INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE, learner INTEGER NOT NULL, entry_id INTEGER NOT NULL,
    digest TEXT NOT NULL, field_hashes TEXT NOT NULL, reviews INTEGER NOT NULL, lapses INTEGER NOT NULL,
    is_resolved INTEGER NOT NULL, was_worked_on INTEGER NOT NULL, is_in_focus INTEGER NOT NULL,
    conversation_id TEXT NOT NULL, version INTEGER NOT NULL
);
CREATE INDEX entry_copies_by_entry ON entry_copies (learner, entry_id);
CREATE INDEX entry_copies_in_focus ON entry_copies (learner) WHERE is_in_focus;
CREATE INDEX entry_copies_by_conversation ON entry_copies (learner, conversation_id);
CREATE TABLE notebook_copies (
    learner INTEGER NOT NULL, id TEXT NOT NULL, subject_id TEXT NOT NULL, name TEXT NOT NULL, description TEXT NOT NULL,
    created_at REAL NOT NULL, updated_at REAL NOT NULL, record_count INTEGER NOT NULL,
    PRIMARY KEY (learner, id)
);
CREATE TABLE category_copies (
    learner INTEGER NOT NULL, purpose TEXT NOT NULL, category_id INTEGER NOT NULL, name TEXT NOT NULL,
    PRIMARY KEY (learner, purpose)
);
CREATE TABLE course_conversations (
    learner INTEGER NOT NULL, conversation_id TEXT NOT NULL, course_id TEXT NOT NULL,
    PRIMARY KEY (learner, conversation_id)
);
"""

# A migration's statements end in a semicolon at the end of a line.
MIGRATIONS = {"the ledger": _THE_LEDGER}
