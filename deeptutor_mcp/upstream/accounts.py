"""The DeepTutor accounts that callers act as: the owner's from the settings, and named ones from the state folder."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.files import read_secret
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.learners import OWNERS_USER, folder_names_of_users_named, hand_over, user_folder_name
from deeptutor_mcp.state.records import StateRecord, WatchedFile, record_names, record_path
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.http import Connection
from deeptutor_mcp.upstream.login import Login, log_in, sign_in_failed

SIGN_IN_IS_OFF = "DeepTutor's sign-in is turned off, so everyone would share the owner's data. Turn it on there."
# How long a study call waits for DeepTutor to confirm its account, on the account's first use.
CONFIRM_SECONDS = 3
# How often each account in use is confirmed in the background.
RECONFIRM_SECONDS = 30


class Account(StateRecord):
    username: str
    # DeepTutor has no API keys and its tokens last a day, so the password has to be kept.
    password: str
    # DeepTutor's administrators share the owner's data.
    is_administrator: bool = False
    # True for an account from `learner add`. The `model` command shares each new chat model with these.
    may_use_the_model: bool = False
    # True until `learner add` has handed out the account's key. Until then nobody has data under the account.
    is_unfinished: bool = False
    # DeepTutor's id for the user. A user name can be given to another person, and this id cannot.
    user_id: str | None = None
    # The folder names that this person's ledgers had before they returned as a new user. Old backups still use those.
    earlier_folders: tuple[str, ...] = ()

    @property
    def folder_name(self) -> str:
        """The name of the folder that holds this user's ledgers."""
        return OWNERS_USER if self.is_administrator else user_folder_name(self.user_id, self.username)

    def login(self, connection: Connection, fix: str) -> Login:
        """Return a login as this user. `fix` tells the owner what to do if DeepTutor refuses the password."""

        async def renew(_: str | None) -> str:
            token = await log_in(connection, self.username, self.password, fix)
            if token is None:
                raise SetupError(SIGN_IN_IS_OFF)
            return token

        return Login(connection, renew)


def account_path(settings: Settings, name: str) -> Path:
    return record_path(settings.state_dir / "accounts", name)


def account_names(settings: Settings) -> list[str]:
    return record_names(settings.state_dir / "accounts")


def read_account(settings: Settings, name: str) -> Account | None:
    """Return the stored account, or None if its file is missing or damaged."""
    return Account.read_or_none(account_path(settings, name))


def readable_accounts(settings: Settings) -> dict[str, Account]:
    accounts = {name: read_account(settings, name) for name in account_names(settings)}
    return {name: account for name, account in accounts.items() if account}


def save_account(settings: Settings, name: str, account: Account, *, returning: bool = False) -> Account:
    """Store the account, and return it as stored.

    With `returning`, its user also gets the ledgers of the earlier user of the same name.
    """
    with changing_access(settings.state_dir):
        return _save(settings, name, account, returning=returning)


def assign_user(settings: Settings, name: str, user_id: str) -> None:
    """Add its user's id to an account that an earlier release stored."""
    with changing_access(settings.state_dir):
        account = Account.read(account_path(settings, name))
        if account.user_id is None:
            _save(settings, name, account.model_copy(update={"user_id": user_id}), returning=False)


def _save(settings: Settings, name: str, account: Account, *, returning: bool) -> Account:
    """Write the account's file, and move its user's earlier ledgers into the user's present folder."""
    if account.user_id and not account.is_administrator:
        found = folder_names_of_users_named(settings.state_dir, account.username) - {account.folder_name}
        if not returning:
            # While the account had no user id, its ledgers were kept under the user name alone.
            found &= {user_folder_name(None, account.username)}
        for folder_name in sorted(found):
            hand_over(settings.state_dir, folder_name, account.folder_name)
        account = account.model_copy(update={"earlier_folders": tuple(sorted(found.union(account.earlier_folders)))})
    account.write(account_path(settings, name))
    return account


async def current_user_id(login: Login) -> str:
    """Ask DeepTutor for the id of the user who has the login's user name now.

    It raises if sign-in is off or the user was deleted. Other routes would hide both: with sign-in off they serve the
    owner's data, and they honour the token of a user who was deleted or replaced.
    """
    token = login.token
    try:
        profile = await Api(login).get("/api/auth/profile")
    except ToolError as error:
        if error.code is Code.INVALID_ARGUMENT:
            raise sign_in_failed(SIGN_IN_IS_OFF) from None
        raise
    if not profile["created_at"]:
        # DeepTutor has no record of the user. Signing in anew fails if the user was deleted.
        await login.replace(token)
    return str(profile["id"])


@dataclass
class _AccountInUse:
    account: Account
    login: Login
    # Why DeepTutor refused the account when it last answered. None if it accepted it, or has not answered yet.
    refusal: ToolError | None = None
    has_been_checked: bool = False


class Accounts:
    def __init__(self, settings: Settings, on_contact: Callable[[bool], None] = lambda _: None) -> None:
        self._settings = settings
        self._refused_token: str | None = None
        # A misnamed file should stop start-up, not the first call.
        token = self._configured_token()
        password = self._password()
        has_credentials = bool(token or (settings.username and password))
        self._connection = Connection(settings.base_url, settings.timeout, on_contact)
        self.owner = Login(self._connection, self._renew_owner, has_credentials=has_credentials)
        # For routes that are public, whatever is wrong with the owner's sign-in.
        self.visitor = Login(self._connection, self._renew_owner, has_credentials=False)
        self._files: dict[str, WatchedFile[Account]] = {}
        self._in_use: dict[str, _AccountInUse] = {}

    async def close(self) -> None:
        await self._connection.close()

    def account_for(self, name: str, username: str | None) -> Account:
        """Return the stored account. `username` is the user that it stood for when the caller was given it."""
        return self._use(name, username).account

    def login_for(self, name: str | None, username: str | None) -> Login:
        """Return the named account's login, or raise. The owner's login never takes its place."""
        return self.owner if name is None else self._use(name, username).login

    async def confirm(self, name: str, username: str | None) -> None:
        """Raise unless DeepTutor answers, and the account's user is still the one that it was made for."""
        in_use = self._use(name, username)
        try:
            user_id = await current_user_id(in_use.login)
            if in_use.account.user_id not in (None, user_id):
                raise sign_in_failed(user_was_replaced(name, in_use.account))
        except ToolError as error:
            if error.code is Code.DEEPTUTOR_SIGN_IN_FAILED:
                in_use.refusal = error
            raise
        finally:
            in_use.has_been_checked = True
        in_use.refusal = None
        if in_use.account.user_id is None:
            # A full disk must not shut the learner out.
            with suppress(SetupError):
                await asyncio.to_thread(assign_user, self._settings, name, user_id)

    async def require_not_refused(self, name: str | None, username: str | None) -> None:
        """Raise if DeepTutor refused the account when it last answered. The owner's account, None, is not checked.

        DeepTutor is asked here only on the account's first use, and after a refusal that the owner may have mended.
        """
        if name is None:
            return
        in_use = self._use(name, username)
        if in_use.refusal or not in_use.has_been_checked:
            await self._try_to_confirm(name, username, CONFIRM_SECONDS)
        if in_use.refusal:
            raise ToolError(in_use.refusal.code, in_use.refusal.message)

    def _use(self, name: str, username: str | None) -> _AccountInUse:
        """Return the account as its file has it now. Raise if the file is gone, or names another user."""
        if name not in self._files:
            self._files[name] = WatchedFile(account_path(self._settings, name), Account.read)
        account = self._files[name].current()
        fix = how_to_renew(name)
        if account is None:
            del self._files[name]
            self._in_use.pop(name, None)
            raise sign_in_failed(f"This client's account is missing or damaged. {fix}")
        if account.username != username:
            raise sign_in_failed(f"The account {name} is now another user than this client was made for.")
        if name not in self._in_use or self._in_use[name].account != account:
            self._in_use[name] = _AccountInUse(account, account.login(self._connection, fix))
        return self._in_use[name]

    async def _try_to_confirm(self, name: str, username: str | None, seconds: float) -> None:
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(seconds):
                await self.confirm(name, username)

    async def reconfirm_forever(self) -> None:
        """Find out in the background when DeepTutor deletes or replaces the user of an account in use."""
        while True:
            await asyncio.sleep(RECONFIRM_SECONDS)
            checks = [
                self._try_to_confirm(name, in_use.account.username, self._settings.timeout)
                for name, in_use in self._in_use.items()
                # A refused account is checked on each use instead.
                if in_use.refusal is None
            ]
            await asyncio.gather(*checks, return_exceptions=True)

    async def _renew_owner(self, refused: str | None) -> str | None:
        """Return the configured token unless DeepTutor has refused it. Otherwise sign in with the password."""
        configured = self._configured_token()
        if configured == refused:
            self._refused_token = refused
        if configured and configured != self._refused_token:
            return configured
        password = self._password()
        if self._settings.username and password:
            fix = "Check DEEPTUTOR_USERNAME and DEEPTUTOR_PASSWORD_FILE."
            return await log_in(self._connection, self._settings.username, password, fix)
        cause = "DeepTutor refused the token; its tokens last a day." if configured else "DeepTutor needs a sign-in."
        raise SetupError(f"{cause} Set DEEPTUTOR_USERNAME and DEEPTUTOR_PASSWORD_FILE.")

    def _configured_token(self) -> str | None:
        if self._settings.token:
            variable = "DEEPTUTOR_TOKEN"
            token = self._settings.token.get_secret_value()
        elif self._settings.token_file:
            variable = "DEEPTUTOR_TOKEN_FILE"
            token = read_secret(self._settings.token_file, variable)
        else:
            return None
        if not re.fullmatch(r"[!-~]{1,8192}", token):
            raise SetupError(f"{variable} must hold the token alone, with no spaces.")
        return token

    def _password(self) -> str | None:
        file = self._settings.password_file
        return read_secret(file, "DEEPTUTOR_PASSWORD_FILE") if file else None


def how_to_renew(name: str) -> str:
    return (
        f"If the learner's user is gone from DeepTutor, run `{MANAGE} learner add {name} --returning`. Otherwise store "
        f"its password again with `account add {name} --username USER`."
    )


def user_was_replaced(name: str, account: Account) -> str:
    """Tell the owner that the account's user name now belongs to a user with another id."""
    return (
        f"DeepTutor's user of the account {name} was deleted, and a new one has that name. If it is the same person, "
        f"run `{MANAGE} account add {name} --username {account.username} --returning`."
    )
