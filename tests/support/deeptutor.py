"""The real DeepTutor, and its own API for setting up data and reading it back."""

import copy
import json
import time
import uuid
from pathlib import Path

import platformdirs
from filelock import FileLock

from deeptutor_mcp.embedded.home import RUNNING_LOCK, USERNAME, password_file, prepare_home
from deeptutor_mcp.embedded.install import DEEPTUTOR_VERSION, install_deeptutor
from tests.support.ledger import delivered
from tests.support.service import FAKE_DEEPTUTOR, http_client, wait_for

ENTRIES = "/api/question-notebook/entries"
PRACTICE = "/api/question-notebook/practice"
PATHS = "/api/mastery-paths"
PASSWORD = " pass wörd 1 "

# At bcrypt's usual cost, each new user and each sign-in takes a quarter of a second, and a run has hundreds. The tests
# set this variable, and the benchmarks do not.
CHEAP_PASSWORDS = "TEST_CHEAP_PASSWORDS"
_CHEAP_PASSWORDS_HOOK = f"""
import functools, os
if os.environ.get("{CHEAP_PASSWORDS}"):
    import bcrypt
    bcrypt.gensalt = functools.partial(bcrypt.gensalt, rounds=4)
"""


def installed_deeptutor(version=None):
    python = install_deeptutor(platformdirs.user_cache_path("deeptutor-mcp-tests"), version or DEEPTUTOR_VERSION)
    run_at_each_start(python, "test_passwords", _CHEAP_PASSWORDS_HOOK)
    return python


def run_at_each_start(python, name, code):
    """Makes that interpreter run the code whenever it starts."""
    (packages,) = python.parents[1].glob("lib/python3.*/site-packages")
    hook = packages / f"{name}.pth"
    line = f"import sys; exec({code!r}, {{}})\n"
    if not hook.exists() or hook.read_text() != line:
        hook.write_text(line)


def share_installation(state, python):
    """Spares a service that is started with --embedded or --demo an installation of its own."""
    (state / "deeptutor").mkdir(parents=True)
    (state / "deeptutor" / f"env-{DEEPTUTOR_VERSION}").symlink_to(python.parents[1])


def sign_in_to(deeptutor):
    """Settings that sign in as the owner, with no retrieval worker."""
    sign_in = {"DEEPTUTOR_USERNAME": USERNAME, "DEEPTUTOR_PASSWORD_FILE": password_file(deeptutor.home)}
    return {"DEEPTUTOR_BASE_URL": deeptutor.url} | sign_in


def as_if_running(home):
    """Makes an embedded home look in use, by a DeepTutor that refuses connections."""
    prepare_home(home, Path("python"))
    port = int(FAKE_DEEPTUTOR.rpartition(":")[2])
    (home / "data/user/settings/system.json").write_text(json.dumps({"backend_port": port}))
    return FileLock(home / RUNNING_LOCK)


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class DeepTutorApi:
    workspace = None
    # If set, each request first waits until the service with this state folder has delivered its changes.
    service_state = None

    def __init__(self, url, username, password):
        self.http = http_client(url)
        self.post("/api/auth/login", username=username, password=password)
        # The cookie itself would expire when a test moves the clock.
        self.token = self.http.cookies["dt_token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def close(self):
        self.http.close()

    def within(self, workspace):
        """The same user, with every request in that workspace."""
        confined = copy.copy(self)
        confined.workspace = workspace
        return confined

    def after_deliveries_of(self, state):
        """The same user, who sees DeepTutor as it is once the service has caught up."""
        patient = copy.copy(self)
        patient.service_state = state
        return patient

    def send(self, method, path, workspace=None, **options):
        if self.service_state:
            delivered(self.service_state)
        workspace = workspace or self.workspace
        headers = {"X-DeepTutor-Workspace": workspace} if workspace else {}
        response = self.http.request(method, path, headers=headers, **options)
        assert response.is_success, response.text
        return response.json()

    def get(self, path, workspace=None, **query):
        return self.send("GET", path, workspace, params=query)

    def post(self, path, workspace=None, **body):
        return self.send("POST", path, workspace, json=body)

    def status_of(self, path):
        return self.http.get(path).status_code

    def new_course(self):
        return self.post("/api/courses", name=unique("Course"))["course"]["id"]

    def course(self, course_id):
        return next(course for course in self.get("/api/courses")["courses"] if course["id"] == course_id)

    def new_notebook(self, workspace=None):
        return self.post("/api/notebooks", workspace, name=unique("Notebook"))["notebook"]["id"]

    def new_record(self, notebook_id, **fields):
        record = {"title": "Title", "summary": "Summary", "user_query": "Query", "output": "Output"} | fields
        saved = self.post("/api/notebooks/actions/add-record", notebook_ids=[notebook_id], record_type="chat", **record)
        return saved["record"]["id"]

    def records(self, notebook_id):
        return self.get(f"/api/notebooks/{notebook_id}")["records"]

    def new_question(self, workspace=None, **fields):
        entry = {
            "origin_type": "external_import",
            "origin_ref": "codex-mcp",
            "source": "import",
            "question_id": unique("q"),
            "question": "2 + 2?",
            "question_type": "single_choice",
            "options": {"A": "3", "B": "4"},
            "correct_answer": "B",
            "result": "ungraded",
        }
        return self.post(f"{ENTRIES}/upsert", workspace, **entry | fields)

    def new_path(self):
        points = [
            {"name": "Limits", "type": "memory", "client_ref": "limits"},
            {"name": "导数", "type": "procedure", "prerequisite_refs": ["limits"]},
            {"name": "Integrals"},
        ]
        modules = [{"name": "Basics", "objective": "Know the basics", "knowledge_points": points}]
        return self.post(f"{PATHS}/topics", name=unique("Path"), goal="Learn", modules=modules)

    def new_reading(self, text="The quick brown fox\njumps over the lazy dog."):
        content = f"{text}\n\n{unique('copy')}".encode()
        return self.send("POST", "/api/reading/materials", files={"file": ("reading.txt", content)})["material_id"]

    def new_session(self, *texts, workspace=None):
        messages = [{"role": "user", "content": text} for text in texts]
        chat = {"external_id": unique("chat"), "title": "Chat", "created_at": 1, "updated_at": 2, "messages": messages}
        imported = self.post("/api/imports/chat-history", workspace, source="chatgpt", sessions=[chat])
        return imported["sessions"][0]["session_id"]

    def new_workspace(self):
        return self.post("/api/settings/workspace/registrations", name=unique("Space"))["workspace"]["workspace_id"]

    def new_knowledge_base(self, files, workspace=None, name=None):
        """Its files can be read at once; indexing follows."""
        name = name or unique("base")
        uploads = [("files", (path.rpartition("/")[2], content)) for path, content in files.items()]
        self.send("POST", "/api/knowledge-bases", workspace, data={"name": name, "rel_paths": [*files]}, files=uploads)
        return name

    def new_indexed_base(self, files, workspace=None, name=None):
        name = self.new_knowledge_base(files, workspace, name)

        def settled():
            time.sleep(0.2)
            return {"ready", "error"} & {self.get(f"/api/knowledge-bases/{name}", workspace)["status"]}

        assert wait_for(settled, 180) == {"ready"}
        return name

    def new_user(self, preset="standard"):
        """The user's name and id. Their password is PASSWORD."""
        username = unique("user")
        return username, self.post("/api/auth/users", username=username, password=PASSWORD, preset=preset)["user_id"]


def owners_api(deeptutor):
    return DeepTutorApi(deeptutor.url, USERNAME, password_file(deeptutor.home).read_text().strip())


def points_of(path):
    return [point for module in path["map"]["modules"] for point in module["knowledge_points"]]


def calm_down(home):
    """By default DeepTutor walks every workspace of every user each 10 s, which makes a long run ever slower."""
    (home / "data/user/settings").mkdir(parents=True, exist_ok=True)
    settings = {"turn_coordination": {"recovery_interval_seconds": 300}}
    (home / "data/user/settings/integrations.json").write_text(json.dumps(settings))
