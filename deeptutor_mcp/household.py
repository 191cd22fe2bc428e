"""Makes a learner's user in DeepTutor and their account here, and never gives one person's data to another.

An account is our stored sign-in for a DeepTutor user. `returning` is the owner's word that a name which was used before
belongs to the same person. A grant is DeepTutor's permission for a user to use a chat model.
"""

import re
import secrets
import unicodedata

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import folder_names_of_users_named
from deeptutor_mcp.upgrade.places import require_upgraded
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder
from deeptutor_mcp.upstream.accounts import (
    Account,
    account_names,
    account_path,
    read_account,
    readable_accounts,
    save_account,
    user_was_replaced,
)
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import log_in

# DeepTutor's rule for a name that is no e-mail address.
_USERNAME = re.compile(r"[A-Za-z0-9_.-]{3,64}")

_SIGN_IN_IS_OFF = (
    'DeepTutor\'s sign-in is off, so it has no users, and everyone would share your data. Set "enabled" to true in its '
    "data/user/settings/auth.json, restart it, and register yourself first in its web app. Then put that name and "
    "password in DEEPTUTOR_USERNAME and DEEPTUTOR_PASSWORD_FILE, and run this again."
)


async def add_account(
    api: Api, settings: Settings, name: str, account: Account, *, as_owner: bool, returning: bool
) -> str:
    """Check a user's sign-in with DeepTutor, and store or renew it. Return the user's preset."""
    user = await Api(account.login(api.login.connection, "Nothing was stored.")).get("/api/auth/status")
    account = account.model_copy(update={"user_id": user["user_id"], "is_administrator": bool(user["is_admin"])})
    _upgrade_first(settings)
    stored = read_account(settings, name)
    if stored and stored.username != account.username:
        # A slip in the name would otherwise cut off another learner's clients.
        raise SetupError(
            f"{name} is the user {shown(stored.username)}. Choose another name, or `account remove {name}`."
        )
    was_administrator = stored and stored.is_administrator
    if account.is_administrator and not as_owner and not was_administrator:
        raise SetupError(
            f"Nothing was stored: {shown(account.username)} is a DeepTutor administrator, and would see and change "
            "your own data. Make a standard user in DeepTutor, or add --as-owner if that is what you want."
        )
    if stored:
        may_be_someone_else = stored.user_id not in (None, account.user_id)
    else:
        may_be_someone_else = not account.is_administrator and _has_been_used(settings, account.username)
    if may_be_someone_else and not returning:
        raise SetupError(
            f"Nothing was stored: the user name {shown(account.username)} has somebody's data or keys under it. If "
            "this is the same person, add --returning. If not, give their user in DeepTutor another name."
        )
    if stored:
        account = stored.model_copy(update=account.model_dump(include={"password", "user_id", "is_administrator"}))
    save_account(settings, name, account, returning=returning)
    return str(user["preset"])


def check_name(settings: Settings, name: str, *, has_a_key: bool, returning: bool) -> None:
    """Refuse a name that has an earlier learner's data under it, unless the owner says that this learner returns."""
    _upgrade_first(settings)
    for stored_name in account_names(settings):
        if stored_name != name and _folded(stored_name) == _folded(name):
            raise SetupError(
                f"The name {shown(name)} is too like that of the learner {stored_name}. If this is the same person, "
                f"run `{MANAGE} learner add {stored_name} --returning`. If not, choose another name."
            )
    path = account_path(settings, name)
    if path.exists():
        # Neither case can expose data: a learner with a key gets no second key, and an unfinished account has no data.
        may_be_someone_else = not (has_a_key or Account.read(path).is_unfinished)
    else:
        may_be_someone_else = _has_been_used(settings, username_for(name))
    if may_be_someone_else and not returning:
        raise _name_has_data(name)


async def enrol(api: Api, settings: Settings, name: str, *, returning: bool) -> tuple[Account, bool]:
    """Make the learner's user and account if need be, and let the user use the chat model. `api` is the owner's.

    Return the account, and whether there is a chat model. After a failure at any step, this can be run again.
    """
    user_ids = await _user_ids(api)
    path = account_path(settings, name)
    if path.exists():
        account = Account.read(path)
    else:
        account = await _new_account(api, settings, name, user_ids, returning=returning)
    if account.is_administrator:
        raise SetupError(f"The account {name} is an administrator, and opens your own data. Choose another name.")
    user_id = user_ids.get(account.username)
    if account.user_id not in (None, user_id):
        if not returning:
            raise _name_has_data(name)
        if user_id:
            # The new user may have been made in DeepTutor's app, with a password that we do not have.
            await log_in(api.login.connection, account.username, account.password, user_was_replaced(name, account))
    if user_id is None:
        # The account is stored first, or a failure could leave a user whose password nobody has.
        save_account(settings, name, account)
        body = {"username": account.username, "password": account.password, "preset": "standard"}
        user_id = (await api.post("/api/auth/users", body=body))["user_id"]
    account = account.model_copy(update={"user_id": user_id, "may_use_the_model": True})
    account = save_account(settings, name, account, returning=returning)
    return account, await update_grants(api, [account])


async def share_the_model(api: Api, settings: Settings) -> None:
    """Let each learner use the chat model that the owner has just set."""
    learners = [account for account in readable_accounts(settings).values() if account.may_use_the_model]
    if learners:
        await update_grants(api, learners)


async def update_grants(api: Api, accounts: list[Account]) -> bool:
    """Grant or withdraw the chat model, as each account says. Return whether DeepTutor has a chat model."""
    user_ids = await _user_ids(api)
    chat = (await api.get("/api/settings/catalog"))["catalog"]["services"]["llm"]
    grant = {"profile_id": chat["active_profile_id"], "model_ids": [chat["active_model_id"]]}
    has_model = bool(chat["active_model_id"])
    for account in accounts:
        user_id = user_ids.get(account.username)
        if user_id is None or account.user_id not in (None, user_id):
            # The user was deleted or replaced.
            continue
        if has_model or not account.may_use_the_model:
            models = {"llm": [grant] if account.may_use_the_model else []}
            stored = (await api.get("/api/multi-user/users/{}/grants", user_id))["grant"]
            await api.put("/api/multi-user/users/{}/grants", user_id, body={"grant": stored | {"models": models}})
    return has_model


def _upgrade_first(settings: Settings) -> None:
    """Upgrade the state folder, or raise. Release 0.3 kept one ledger for all, so no folder shows who has data."""
    upgrade_state_folder(settings)
    require_upgraded(settings.state_dir)


def _has_been_used(settings: Settings, username: str) -> bool:
    """Whether a user of that name has left a ledger or a key. Both stay when the account or the user is deleted."""
    has_keys = any(client.credential.username == username for client in Directory(settings).clients().values())
    return has_keys or bool(folder_names_of_users_named(settings.state_dir, username))


def _name_has_data(name: str) -> SetupError:
    return SetupError(
        f"No key was made: the name {name} has somebody's data under it. If this is the same person, run "
        f"`{MANAGE} learner add {name} --returning`. If not, choose another name."
    )


async def _new_account(
    api: Api, settings: Settings, name: str, user_ids: dict[str, str], *, returning: bool
) -> Account:
    """Make an account with a new password. A returning learner's user in DeepTutor is given that password too."""
    username = username_for(name)
    account = Account(username=username, password=secrets.token_urlsafe(24), is_unfinished=not returning)
    for other_name, other in readable_accounts(settings).items():
        if other.username == username:
            raise SetupError(f"DeepTutor's user {shown(username)} is the learner {other_name}. Choose another name.")
    if returning and username in user_ids:
        # `account remove` has deleted the earlier password, which nobody else may have had.
        body = {"new_password": account.password}
        await api.post("/api/multi-user/learners/{}/credentials/reset", user_ids[username], body=body)
    elif username.casefold() in map(str.casefold, user_ids):
        raise SetupError(
            f"DeepTutor has a user {shown(username)} already. If that is this learner, add --returning, which gives "
            f"the user a new password. To keep their password, first run `{MANAGE} account add {name} --username "
            f"{username}`. For anyone else, choose another name."
        )
    elif returning and not _has_been_used(settings, username):
        raise SetupError(f"There was no learner {shown(name)} before. `learner list` shows the earlier ones.")
    return account


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def username_for(name: str) -> str:
    """Return a user name that DeepTutor accepts. It would refuse Zoë, 小明 and Jo."""
    if _USERNAME.fullmatch(name):
        return name
    return f"learner-{digest_of(name)[:10]}"


async def _user_ids(api: Api) -> dict[str, str]:
    """Return the id of each of DeepTutor's users, by user name."""
    status = await api.get("/api/auth/status")
    if not status["enabled"]:
        raise SetupError(_SIGN_IN_IS_OFF)
    if not status["is_admin"]:
        raise SetupError(
            "Only DeepTutor's administrator can make users. Check DEEPTUTOR_USERNAME, or have the user made there and "
            f"run `{MANAGE} account add`."
        )
    return {user["username"]: user["id"] for user in await api.get("/api/auth/users")}
