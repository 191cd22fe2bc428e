"""Makes a learner's user in DeepTutor, and their account here. Each step can be done again."""

import hashlib
import re
import secrets
import unicodedata

from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.learners import user_folders_under
from deeptutor_mcp.state.records import record_names, record_path
from deeptutor_mcp.upstream.accounts import Account, accounts_folder, assign_user
from deeptutor_mcp.upstream.api import Api

# DeepTutor's rule for a name that is no e-mail address.
_USERNAME = re.compile(r"[A-Za-z0-9_.-]{3,64}")

_SIGN_IN_IS_OFF = (
    'DeepTutor\'s sign-in is off, so it has no users, and everyone would share your data. Set "enabled" to true in its '
    "data/user/settings/auth.json, restart it, and register yourself first in its web app. Then put that name and "
    "password in DEEPTUTOR_USERNAME and DEEPTUTOR_PASSWORD_FILE, and run this again."
)


def stored_accounts(settings: Settings) -> dict[str, Account]:
    folder = accounts_folder(settings)
    return {name: Account.read(record_path(folder, name)) for name in record_names(folder)}


def save_account(settings: Settings, name: str, account: Account) -> None:
    with changing_access(settings.state_dir):
        account.write(record_path(accounts_folder(settings), name))


def check_name(settings: Settings, name: str, *, returning: bool) -> None:
    """Refuse a name that has an earlier learner's data under it, unless the owner says that this learner returns."""
    folder = accounts_folder(settings)
    for stored_name in record_names(folder):
        if stored_name != name and _folded(stored_name) == _folded(name):
            raise SetupError(
                f"The name {shown(name)} is too like that of the learner {stored_name}. If this is the same person, "
                f"run `{MANAGE} learner add {stored_name} --returning`. If not, choose another name."
            )
    path = record_path(folder, name)
    if path.exists():
        has_data = not Account.read(path).is_unfinished
    else:
        # The study record outlasts both `account remove` and the deletion of the user in DeepTutor.
        has_data = bool(user_folders_under(settings.state_dir, _username_for(name)))
        if returning and not has_data:
            raise SetupError(f"There was no learner {shown(name)} before. `learner list` shows the earlier ones.")
    if has_data and not returning:
        raise SetupError(
            f"No key was made: the name {name} has somebody's data under it. If this is the same person, run "
            f"`{MANAGE} learner add {name} --returning`. If not, choose another name."
        )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


async def enrol(api: Api, settings: Settings, name: str, *, returning: bool) -> tuple[Account, bool]:
    """The account, and whether there is a chat model that it may now use. `api` is the owner's."""
    path, users = record_path(accounts_folder(settings), name), await _users(api)
    if path.exists():
        account = Account.read(path)
        if account.is_administrator:
            raise SetupError(f"The account {name} is an administrator, and opens your own data. Choose another name.")
    else:
        username = _username_for(name)
        if username.casefold() in map(str.casefold, users):
            raise SetupError(
                f"DeepTutor has a user {shown(username)} already. If that is this learner, run `{MANAGE} account add "
                f"{name} --username {username}`, and then this again with --returning. If not, choose another name."
            )
        account = Account(username=username, password=secrets.token_urlsafe(24), is_unfinished=not returning)
    # Stored first, or a failure could leave a user whose password nobody has.
    save_account(settings, name, account := account.model_copy(update={"may_use_the_model": True}))
    if account.username not in users:
        body = {"username": account.username, "password": account.password, "preset": "standard"}
        users[account.username] = (await api.post("/api/auth/users", body=body))["user_id"]
    user_id = users[account.username]
    if account.user_id not in (None, user_id) and not returning:
        raise SetupError(
            f"DeepTutor's user of {name} was deleted, and the name has somebody's data under it. If this is the same "
            f"person, run `{MANAGE} learner add {name} --returning`. If not, choose another name."
        )
    assign_user(settings, name, user_id, returning=returning)
    return Account.read(path), await _grant(api, users[account.username], await _active_chat_model(api))


async def withdraw_the_model(api: Api, account: Account) -> None:
    if user_id := (await _users(api)).get(account.username):
        await _set_models(api, user_id, [])


async def share_the_model(api: Api, settings: Settings) -> None:
    """Let each learner use the chat model that the owner has just set."""
    if learners := [each for each in stored_accounts(settings).values() if each.may_use_the_model]:
        users, model = await _users(api), await _active_chat_model(api)
        for learner in (each for each in learners if each.username in users):
            await _grant(api, users[learner.username], model)


def _username_for(name: str) -> str:
    """DeepTutor would refuse Zoë, 小明 and Jo."""
    return name if _USERNAME.fullmatch(name) else f"learner-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


async def _users(api: Api) -> dict[str, str]:
    """Their ids, by name."""
    status = await api.get("/api/auth/status")
    if not status["enabled"]:
        raise SetupError(_SIGN_IN_IS_OFF)
    if not status["is_admin"]:
        raise SetupError(
            "Only DeepTutor's administrator can make users. Check DEEPTUTOR_USERNAME, or have the user made there and "
            f"run `{MANAGE} account add`."
        )
    return {each["username"]: each["id"] for each in await api.get("/api/auth/users")}


async def _active_chat_model(api: Api) -> tuple[str, str] | None:
    """The ids of its profile and of itself."""
    chat = (await api.get("/api/settings/catalog"))["catalog"]["services"]["llm"]
    return (chat["active_profile_id"], chat["active_model_id"]) if chat["active_model_id"] else None


async def _grant(api: Api, user_id: str, model: tuple[str, str] | None) -> bool:
    if model:
        await _set_models(api, user_id, [{"profile_id": model[0], "model_ids": [model[1]]}])
    return model is not None


async def _set_models(api: Api, user_id: str, models: list[dict[str, object]]) -> None:
    grant = (await api.get("/api/multi-user/users/{}/grants", user_id))["grant"]
    await api.put("/api/multi-user/users/{}/grants", user_id, body={"grant": grant | {"models": {"llm": models}}})
