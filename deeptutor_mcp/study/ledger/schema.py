"""The ledger's tables, as a list of named migrations that only ever grows. All of it runs on SQLite 3.34.

Columns are named after the fields of the stored types. Those after "-- derived" are worked out from them, for indexes.
"""

_THE_STUDY_RECORD = """
CREATE TABLE learner (
    id INTEGER PRIMARY KEY, calendar TEXT NOT NULL, timezone TEXT, is_imported INTEGER NOT NULL,
    entries_to_import INTEGER NOT NULL
);
CREATE TABLE subjects (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, aliases TEXT NOT NULL, written_at REAL NOT NULL,
    last_client TEXT NOT NULL, merged_into TEXT, focus TEXT NOT NULL, is_archived INTEGER NOT NULL,
    assigned_from TEXT NOT NULL DEFAULT '', assigned_name TEXT NOT NULL DEFAULT '', deck_settings TEXT
);
CREATE TABLE sessions (
    client TEXT NOT NULL, id TEXT NOT NULL, subject_id TEXT, subject_name TEXT, started INTEGER NOT NULL,
    started_at REAL NOT NULL, used_at REAL NOT NULL, is_settled INTEGER NOT NULL, is_open INTEGER NOT NULL,
    PRIMARY KEY (client, id)
) WITHOUT ROWID;
CREATE TABLE session_days (
    id INTEGER PRIMARY KEY AUTOINCREMENT, subject_id TEXT NOT NULL, session TEXT, client TEXT NOT NULL,
    day TEXT NOT NULL, at REAL NOT NULL, position REAL NOT NULL, is_finished INTEGER NOT NULL, number INTEGER NOT NULL,
    minutes REAL, has_practice INTEGER NOT NULL, closed_by INTEGER, is_imported INTEGER NOT NULL,
    reported TEXT NOT NULL, reported_counts TEXT NOT NULL, unknown_points TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX session_days_in_order ON session_days (subject_id, is_finished, position, minutes, number);
CREATE INDEX session_days_of_subject ON session_days (subject_id, day, is_finished, has_practice);
CREATE INDEX session_days_by_day ON session_days (day, at);
CREATE INDEX session_days_by_session ON session_days (session);
CREATE INDEX session_days_by_closer ON session_days (is_finished, closed_by, at);
CREATE TABLE items (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, subject_id TEXT NOT NULL,
    front TEXT NOT NULL, back TEXT NOT NULL, explanation TEXT NOT NULL, options TEXT NOT NULL, tags TEXT NOT NULL,
    is_suspended INTEGER NOT NULL, edited_at REAL NOT NULL, client TEXT NOT NULL, session TEXT, session_day_id INTEGER,
    day TEXT NOT NULL, made_at REAL NOT NULL, schedule TEXT NOT NULL, used_at REAL NOT NULL, deleted_at REAL,
    ask_tutor INTEGER NOT NULL DEFAULT 0,
    -- cards only
    first_subject_id TEXT, came_in_bulk INTEGER, is_moved_on INTEGER, sense TEXT, note_id TEXT, ordinal INTEGER,
    cloze TEXT, anki TEXT, assigned_from TEXT NOT NULL DEFAULT '', original_id TEXT NOT NULL DEFAULT '',
    is_withdrawn INTEGER NOT NULL DEFAULT 0, chosen_at REAL NOT NULL DEFAULT 0,
    former_identities TEXT NOT NULL DEFAULT '',
    -- mistakes and questions only
    learner_answer TEXT, was_answered_wrongly INTEGER, path_id TEXT, point_id TEXT, is_marked_resolved INTEGER,
    given_due_at REAL, misconception TEXT, corrected INTEGER, hints_used INTEGER,
    -- derived
    status TEXT NOT NULL, due_at REAL, is_waiting INTEGER NOT NULL, is_resolved INTEGER NOT NULL,
    is_open_mistake INTEGER NOT NULL, first_day TEXT, lapses INTEGER NOT NULL, front_key TEXT NOT NULL, group_key TEXT,
    tag_keys TEXT NOT NULL, media TEXT NOT NULL, needs_media INTEGER NOT NULL, sibling_key TEXT NOT NULL,
    stability REAL
);
CREATE INDEX items_by_front ON items (front_key);
CREATE INDEX items_by_session ON items (session);
CREATE INDEX items_by_session_day ON items (session_day_id, kind);
CREATE INDEX items_in_the_bin ON items (deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX items_needing_media ON items (subject_id, kind, deleted_at, needs_media, is_waiting, due_at)
WHERE needs_media = 1;
CREATE INDEX items_of_subject ON items (subject_id, kind, deleted_at);
CREATE INDEX items_often_missed ON items (subject_id, kind, deleted_at, lapses) WHERE lapses >= 4;
CREATE INDEX items_by_day ON items (subject_id, kind, deleted_at, day, came_in_bulk) WHERE came_in_bulk = 0;
CREATE INDEX items_by_first_day ON items (subject_id, kind, deleted_at, first_day) WHERE first_day IS NOT NULL;
CREATE INDEX mistakes_by_group ON items (subject_id, deleted_at, group_key, is_resolved) WHERE group_key IS NOT NULL;
CREATE INDEX items_by_point ON items (
    deleted_at, path_id, point_id, subject_id, kind, is_open_mistake, is_resolved, made_at, day, session_day_id
) WHERE path_id != '';
CREATE INDEX items_for_the_tutor ON items (position) WHERE ask_tutor;
CREATE INDEX items_by_sibling_key ON items (sibling_key);
CREATE INDEX items_by_due_date ON items (
    subject_id, kind, deleted_at, due_at, position, used_at, stability, needs_media, sibling_key
);
CREATE INDEX items_by_status ON items (
    subject_id, kind, deleted_at, status, is_waiting, is_suspended, position, needs_media, sibling_key
);
CREATE INDEX items_by_last_use ON items (subject_id, used_at, deleted_at, sibling_key) WHERE used_at != 0;
CREATE TABLE erased_keys (
    subject_id TEXT NOT NULL, key TEXT NOT NULL, session TEXT,
    PRIMARY KEY (subject_id, key)
) WITHOUT ROWID;
CREATE TABLE former_ids (
    former_id TEXT NOT NULL, item_id TEXT NOT NULL, is_first_id INTEGER NOT NULL,
    PRIMARY KEY (former_id, item_id)
) WITHOUT ROWID;
CREATE INDEX first_ids_by_item ON former_ids (item_id) WHERE is_first_id;
CREATE TABLE reviews (
    id INTEGER PRIMARY KEY AUTOINCREMENT, item_id TEXT NOT NULL REFERENCES items (id) ON DELETE CASCADE, result TEXT,
    at REAL NOT NULL, calendar TEXT NOT NULL, source TEXT NOT NULL, snapshot TEXT, was_due INTEGER NOT NULL,
    client TEXT NOT NULL DEFAULT '', session TEXT, session_day_id INTEGER, answer_id TEXT, position INTEGER NOT NULL,
    replaces INTEGER, is_void INTEGER NOT NULL, settings TEXT
);
CREATE INDEX reviews_in_order ON reviews (item_id, position);
CREATE INDEX reviews_by_session_day ON reviews (session_day_id) WHERE session_day_id IS NOT NULL;
CREATE INDEX reviews_by_time ON reviews (at);
CREATE TABLE anki_logs (item_id TEXT PRIMARY KEY REFERENCES items (id) ON DELETE CASCADE, log TEXT NOT NULL);
CREATE TABLE anki_recall (
    item_id TEXT PRIMARY KEY REFERENCES items (id) ON DELETE CASCADE, recalled_at TEXT NOT NULL,
    missed_at TEXT NOT NULL, last_due_review_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE anki_notes (
    guid TEXT PRIMARY KEY, note_type TEXT NOT NULL, fields TEXT NOT NULL, modified_at REAL NOT NULL, media TEXT NOT NULL
);
CREATE TABLE anki_note_types (key TEXT PRIMARY KEY, definition TEXT NOT NULL);
CREATE TABLE imported_settings (import_id TEXT PRIMARY KEY, subject_id TEXT NOT NULL, settings TEXT NOT NULL);
CREATE TABLE edits (call TEXT PRIMARY KEY, replaced TEXT NOT NULL, item_id TEXT NOT NULL, at REAL NOT NULL);
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT, data TEXT NOT NULL, title TEXT NOT NULL, summary TEXT NOT NULL,
    text TEXT NOT NULL, session_day_id INTEGER, position REAL NOT NULL,
    -- derived
    key TEXT NOT NULL UNIQUE, subject_id TEXT NOT NULL, kind TEXT NOT NULL, session TEXT, content TEXT
);
CREATE INDEX records_of_kind ON records (subject_id, kind, position);
CREATE INDEX records_in_order ON records (subject_id, position);
CREATE INDEX records_by_session_day ON records (session_day_id);
CREATE INDEX records_by_content ON records (content);
CREATE TABLE transcript_parts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, first_subject TEXT NOT NULL, number INTEGER NOT NULL,
    at REAL NOT NULL, client TEXT NOT NULL, title TEXT NOT NULL, conversation_id TEXT NOT NULL, lines TEXT NOT NULL,
    line_hashes TEXT NOT NULL
);
CREATE INDEX transcript_parts_by_session ON transcript_parts (session);
CREATE TABLE checks (
    id TEXT PRIMARY KEY, client TEXT NOT NULL, title TEXT, subject_id TEXT NOT NULL, subject_name TEXT NOT NULL,
    session TEXT, questions TEXT NOT NULL,
    -- derived
    size INTEGER NOT NULL
);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, check_id TEXT NOT NULL, question_id TEXT NOT NULL, fingerprint TEXT NOT NULL,
    is_repeat INTEGER NOT NULL, text TEXT NOT NULL, with_help INTEGER NOT NULL, at REAL NOT NULL, outcome TEXT NOT NULL,
    mistake TEXT,
    -- derived
    is_unjudged INTEGER NOT NULL,
    UNIQUE (check_id, question_id)
);
CREATE INDEX answers_to_judge ON answers (id) WHERE is_unjudged;
CREATE INDEX answers_by_fingerprint ON answers (fingerprint);
CREATE TABLE receipts (id TEXT PRIMARY KEY, link TEXT, body TEXT NOT NULL);
CREATE TABLE shared_cards (item_id TEXT NOT NULL, import_id TEXT NOT NULL, PRIMARY KEY (item_id, import_id));
CREATE TABLE documents (
    subject_id TEXT NOT NULL, material_id TEXT NOT NULL, title TEXT NOT NULL, state TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (subject_id, material_id)
);
CREATE TABLE bases (
    subject_id TEXT PRIMARY KEY, name TEXT NOT NULL, model TEXT NOT NULL, tries INTEGER NOT NULL,
    tried_at REAL NOT NULL, reason TEXT NOT NULL, busy_since REAL NOT NULL, last_sign TEXT NOT NULL
);
"""

# Triggers list each changed row in `changes`, so no rule can forget the copy in DeepTutor. They insert into the view
# `changed`, which replaces the change that was waiting for the same row.
_THE_COPY_IN_DEEPTUTOR = """
CREATE TABLE changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, key NOT NULL, name TEXT NOT NULL,
    subject_id TEXT NOT NULL, details TEXT NOT NULL DEFAULT '{}', write_id TEXT NOT NULL DEFAULT '',
    client TEXT NOT NULL DEFAULT '', tool TEXT NOT NULL DEFAULT '', at REAL NOT NULL DEFAULT 0,
    is_bulk INTEGER NOT NULL DEFAULT 0, attempts INTEGER NOT NULL DEFAULT 0, tried_at REAL NOT NULL DEFAULT 0,
    has_failed INTEGER NOT NULL DEFAULT 0, reason TEXT NOT NULL DEFAULT '',
    UNIQUE (kind, key)
);
CREATE INDEX changes_in_order ON changes (has_failed, is_bulk);
CREATE VIEW changed AS SELECT kind, key, name, subject_id FROM changes;
CREATE TRIGGER list_change INSTEAD OF INSERT ON changed BEGIN
    DELETE FROM changes WHERE kind = new.kind AND key = new.key;
    INSERT INTO changes (kind, key, name, subject_id) VALUES (new.kind, new.key, new.name, new.subject_id);
END;

CREATE TRIGGER item_added AFTER INSERT ON items WHEN new.kind != 'question' BEGIN
    INSERT INTO changed VALUES ('item', new.position, new.id, new.subject_id);
END;
CREATE TRIGGER item_changed AFTER UPDATE OF subject_id, front, schedule ON items WHEN new.kind != 'question' BEGIN
    INSERT INTO changed VALUES ('item', new.position, new.id, new.subject_id);
END;
CREATE TRIGGER item_erased AFTER DELETE ON items WHEN old.kind != 'question' BEGIN
    INSERT INTO changed VALUES ('item', old.position, old.id, old.subject_id);
END;
CREATE TRIGGER question_reviewed AFTER INSERT ON reviews WHEN new.source = 'chat' BEGIN
    INSERT INTO changed SELECT 'item', position, id, subject_id FROM items WHERE id = new.item_id AND kind = 'question';
END;

CREATE TRIGGER subject_added AFTER INSERT ON subjects BEGIN
    INSERT INTO changed VALUES ('subject', new.id, new.id, new.id);
END;
CREATE TRIGGER subject_changed AFTER UPDATE ON subjects
WHEN (old.name, old.aliases, old.is_archived, old.merged_into) IS NOT
    (new.name, new.aliases, new.is_archived, new.merged_into) BEGIN
    INSERT INTO changed VALUES ('subject', new.id, new.id, new.id);
END;
CREATE TRIGGER subject_renamed AFTER UPDATE ON subjects WHEN old.name != new.name BEGIN
    INSERT INTO changed SELECT 'item', position, id, subject_id FROM items
    WHERE subject_id = new.id AND deleted_at IS NULL;
END;
CREATE TRIGGER focus_changed AFTER UPDATE ON subjects WHEN old.focus != new.focus BEGIN
    INSERT INTO changed SELECT 'item', position, id, subject_id FROM items WHERE id IN (
        SELECT json_extract(value, '$.card') AS card FROM (
            SELECT value FROM json_each(old.focus, '$.places')
            UNION ALL SELECT value FROM json_each(new.focus, '$.places')
        ) GROUP BY card HAVING count(*) = 1
    );
END;
CREATE TRIGGER subject_erased AFTER DELETE ON subjects BEGIN
    INSERT INTO changed VALUES ('subject', old.id, old.id, old.id);
END;

CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
    INSERT INTO changed VALUES ('record', new.key, new.key, new.subject_id);
END;
CREATE TRIGGER record_changed AFTER UPDATE OF data ON records BEGIN
    INSERT INTO changed VALUES ('record', new.key, new.key, new.subject_id);
END;
CREATE TRIGGER record_erased AFTER DELETE ON records BEGIN
    INSERT INTO changed VALUES ('record', old.key, old.key, old.subject_id);
END;

CREATE TRIGGER transcript_added AFTER INSERT ON transcript_parts BEGIN
    INSERT INTO changed VALUES ('transcript', new.id, new.conversation_id, new.first_subject);
END;
CREATE TRIGGER transcript_erased AFTER DELETE ON transcript_parts BEGIN
    INSERT INTO changed VALUES ('transcript', old.id, old.conversation_id, old.first_subject);
END;

CREATE TRIGGER practice_begun AFTER INSERT ON session_days WHEN new.has_practice AND NOT new.is_finished BEGIN
    INSERT INTO changed VALUES ('practice', new.id, '', new.subject_id);
END;
CREATE TRIGGER practice_continued AFTER UPDATE OF position ON session_days
WHEN new.has_practice AND NOT new.is_finished BEGIN
    INSERT INTO changed VALUES ('practice', new.id, '', new.subject_id);
END;

CREATE TABLE deliveries (
    kind TEXT NOT NULL, key NOT NULL, name TEXT NOT NULL, subject_id TEXT NOT NULL, stamp INTEGER, remote_id TEXT,
    is_adopted INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;
CREATE TABLE entry_copies (
    item_position INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE, entry_id INTEGER, question_key TEXT NOT NULL,
    material_id TEXT NOT NULL, reviews INTEGER NOT NULL, lapses INTEGER NOT NULL, is_resolved INTEGER NOT NULL,
    conversation_id TEXT NOT NULL, last_review_id INTEGER NOT NULL
);
CREATE INDEX entry_copies_by_entry ON entry_copies (entry_id);
CREATE INDEX entry_copies_by_conversation ON entry_copies (conversation_id) WHERE conversation_id != '';
CREATE TABLE category_copies (purpose TEXT PRIMARY KEY, category_id INTEGER NOT NULL, name TEXT NOT NULL);
CREATE TABLE course_conversations (conversation_id TEXT PRIMARY KEY, course_id TEXT NOT NULL);
CREATE TABLE copy_state (
    id INTEGER PRIMARY KEY, author TEXT NOT NULL, stamp INTEGER NOT NULL, next_stamp INTEGER NOT NULL, target TEXT,
    is_held INTEGER NOT NULL, is_barred INTEGER NOT NULL, must_read_all INTEGER NOT NULL, other_stamps TEXT NOT NULL,
    other_wrote_at REAL NOT NULL, unknown_entries TEXT NOT NULL, surplus TEXT NOT NULL, reviews_by_day TEXT NOT NULL,
    review_salt TEXT NOT NULL
);
"""

MIGRATIONS = {"the study record": _THE_STUDY_RECORD, "the copy in DeepTutor": _THE_COPY_IN_DEEPTUTOR}
