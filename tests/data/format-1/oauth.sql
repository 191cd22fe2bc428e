BEGIN TRANSACTION;
CREATE TABLE access_tokens (
    hash TEXT PRIMARY KEY,
    grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
    scope TEXT NOT NULL,
    expires REAL NOT NULL
);
INSERT INTO "access_tokens" VALUES('743a231207a0400366c77815858357d0b1f7c40bfacf0f0814637dfe31157adc',1,'read write',1.79820805488486981389e+09);
CREATE TABLE apps (
    id TEXT PRIMARY KEY,
    info TEXT NOT NULL,
    seen REAL NOT NULL,
    approved INTEGER NOT NULL
);
INSERT INTO "apps" VALUES('54db68d8-d4c3-4855-bf82-da8b0067dd1a','{"client_name":"Test app","redirect_uris":["https://app.example.org/callback"],"client_id":"54db68d8-d4c3-4855-bf82-da8b0067dd1a","client_secret":"0d94d144ee837bc0bda5840ca3ca2cdf4fa26a58d57e82382ce56bca3679d4f8"}',1.79820445487736606596e+09,1);
CREATE TABLE grants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    app_id TEXT NOT NULL REFERENCES apps,
    client TEXT NOT NULL,
    key_reference TEXT NOT NULL,
    resource TEXT NOT NULL,
    scope TEXT NOT NULL,
    request TEXT NOT NULL,
    code_hash TEXT NOT NULL UNIQUE,
    created REAL NOT NULL,
    renewed REAL NOT NULL,
    family_hash TEXT UNIQUE,
    refresh_hash TEXT,
    spent_hash TEXT,
    salt TEXT
);
INSERT INTO "grants" VALUES(1,'54db68d8-d4c3-4855-bf82-da8b0067dd1a','owner','344e36244dd0a71989445d91b698fc4bd631bef1ae1218ef4de0194f1b3185bc','https://tutor.example.org/mcp','read write','{"state":null,"scopes":["read","write"],"code_challenge":"CrlVwe1WSHWuTQYh3iczmx3aS-faRx6C92k9_hNxl4A","redirect_uri":"https://app.example.org/callback","redirect_uri_provided_explicitly":true,"resource":""}','c320805b6c8043573cb46d62aad2b9b2c9949857fc2e3097f6974694f8defed1',1.79820445487736606596e+09,1.79820445488486981393e+09,'cb76f917c35d9ec7e8328d829c84cbd13331bae816d3548613cadb89d9d01250','16bf32f8ad76cce72c33d63ff1cd64162ffb3593f22a9c862f3a625dc15fbc2c','c320805b6c8043573cb46d62aad2b9b2c9949857fc2e3097f6974694f8defed1','5bd3a8a4776911040c5b2017e5298582a972dbc7551190d986ed065aa7561faf');
CREATE TABLE page_key (value TEXT NOT NULL);
INSERT INTO "page_key" VALUES('b44f69f8cb232687baa0bf10c075e10d87385165b74dbe1990b9414b3023c67f');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('grants',1);
COMMIT;
PRAGMA user_version = 1;
