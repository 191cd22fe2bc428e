"""The DeepTutor accounts that callers act as: the owner's from the settings, and named ones from the state folder."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.files import read_secret
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.learners import OWNERS_USER, hand_over, user_folder_name, user_folders_under
from deeptutor_mcp.state.records import Record, WatchedFile, record_names, record_path
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.http import Connection
from deeptutor_mcp.upstream.login import Login, log_in, sign_in_failed

SIGN_IN_IS_OFF = "DeepTutor's sign-in is turned off, so everyone would share the owner's data. Turn it on there."
CONFIRM_SECONDS = 3


class Account(Record):
    username: str
    # DeepTutor has no API keys and its tokens last a day, so the password has to be kept.
    password: str
    # DeepTutor's administrators share the owner's data.
    is_administrator: bool = False
    # `learner add` made it, and `model` shares each new chat model with it.
    may_use_the_model: bool = False
    # `learner add` made it, and failed before it handed out a key. So nobody has data under it yet.
    is_unfinished: bool = False
    # DeepTutor's id for the user. A user name can be given to another person, and this id cannot.
    user_id: str | None = None

    @property
    def folder_name(self) -> str:
        """The name of the folder that holds this user's ledgers."""
        return OWNERS_USER if self.is_administrator else user_folder_name(self.user_id, self.username)


def accounts_folder(settings: Settings) -> Path:
    return settings.state_dir / "accounts"


def read_account(settings: Settings, name: str) -> Account | None:
    """Return the stored account, or None if its file is missing or damaged."""
    try:
        return Account.read(record_path(accounts_folder(settings), name))
    except SetupError:
        return None


def readable_accounts(settings: Settings) -> dict[str, Account]:
    """Every stored account whose file can be read, by its name."""
    accounts = {name: read_account(settings, name) for name in record_names(accounts_folder(settings))}
    return {name: account for name, account in accounts.items() if account}


def assign_user(settings: Settings, name: str, user_id: str, *, returning: bool = False) -> None:
    """Make an account stand for this DeepTutor user.

    The user gets the ledgers that were kept while the account had no user id. With `returning`, the owner has said
    that this is the same person as the earlier user of that name, whose ledgers they then get too.
    """
    path = record_path(accounts_folder(settings), name)
    with changing_access(settings.state_dir):
        account = Account.read(path)
        assigned = account.model_copy(update={"user_id": user_id})
        earlier = user_folders_under(settings.state_dir, account.username) if returning else set()
        for folder_name in sorted({user_folder_name(None, account.username), *earlier}):
            hand_over(settings.state_dir, folder_name, assigned.folder_name)
        assigned.write(path)


async def current_user_id(login: Login) -> str:
    """The id of the user who has the login's user name now.

    With sign-in off, DeepTutor ignores the token and serves the owner's data. It also honours the token of a user who
    was deleted or replaced. Any of these can begin at any time, and only the profile shows them all.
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


class Accounts:
    def __init__(self, settings: Settings, on_contact: Callable[[bool], None] = lambda _: None) -> None:
        self._settings = settings
        self._refused_token: str | None = None
        # A misnamed file should stop start-up, not the first call.
        token, password = self._configured_token(), self._password()
        has_credentials = bool(token or (settings.username and password))
        self._connection = Connection(settings.base_url, settings.timeout, on_contact)
        self.owner = Login(self._connection, self._renew_owner, has_credentials=has_credentials)
        # For routes that are public, whatever is wrong with the owner's sign-in.
        self.visitor = Login(self._connection, self._renew_owner, has_credentials=False)
        self._files: dict[str, WatchedFile[Account]] = {}
        self._logins: dict[str, tuple[Account, Login]] = {}
        # By account, why DeepTutor refused it when it last answered. None if it accepted it, or has not answered yet.
        self._refusals: dict[str, ToolError | None] = {}

    def sign_in_as(self, account: Account, fix: str) -> Login:
        async def renew(_: str | None) -> str:
            if token := await log_in(self._connection, account.username, account.password, fix):
                return token
            raise SetupError(SIGN_IN_IS_OFF)

        return Login(self._connection, renew)

    async def close(self) -> None:
        await self._connection.close()

    def account_for(self, name: str, username: str | None) -> Account:
        """The stored account. `username` is the user that it stood for when the caller was given it."""
        if name not in self._files:
            self._files[name] = WatchedFile(record_path(accounts_folder(self._settings), name), Account.read)
        account = self._files[name].current()
        if account is None:
            del self._files[name]
            self._logins.pop(name, None)
            raise sign_in_failed(f"This client's account is missing or damaged. {_how_to_add_again(name)}")
        if account.username != username:
            raise sign_in_failed(f"The account {name} is now another user than this client was made for.")
        return account

    def login_for(self, name: str | None, username: str | None) -> Login:
        """The named account's login, or an error: never the owner's in its place. See also `confirm`."""
        if name is None:
            return self.owner
        account = self.account_for(name, username)
        if name not in self._logins or self._logins[name][0] != account:
            self._logins[name] = (account, self.sign_in_as(account, _how_to_add_again(name)))
        return self._logins[name][1]

    async def confirm(self, name: str, username: str | None) -> None:
        """Raise unless DeepTutor answers, and the account's user is still the one that it was made for."""
        self._refusals.setdefault(name, None)
        try:
            user_id = await current_user_id(self.login_for(name, username))
            known_id = self.account_for(name, username).user_id
            if known_id not in (None, user_id):
                raise sign_in_failed(
                    f"DeepTutor's user of the account {name} was deleted, and a new one has that name. If it is the "
                    f"same person, run `{MANAGE} account add {name} --username {username} --returning`."
                )
        except ToolError as error:
            if error.code is Code.DEEPTUTOR_SIGN_IN_FAILED:
                self._refusals[name] = error
            raise
        self._refusals[name] = None
        if known_id is None:
            # An earlier release stored the account. A full disk must not shut its learner out.
            with suppress(SetupError):
                await asyncio.to_thread(assign_user, self._settings, name, user_id)

    async def require_not_refused(self, name: str, username: str | None) -> None:
        """Raise if DeepTutor refused the account when it last answered. Background work confirms it twice a minute.

        DeepTutor is asked here only on the account's first use, and after a refusal that the owner may have mended.
        """
        if name not in self._refusals or self._refusals[name]:
            with suppress(ToolError, TimeoutError):
                async with asyncio.timeout(CONFIRM_SECONDS):
                    await self.confirm(name, username)
        refusal = self._refusals[name]
        if refusal:
            raise ToolError(refusal.code, refusal.message)

    async def _renew_owner(self, refused: str | None) -> str | None:
        configured = self._configured_token()
        if configured == refused:
            self._refused_token = refused
        if configured and configured != self._refused_token:
            return configured
        if (username := self._settings.username) and (password := self._password()):
            fix = "Check DEEPTUTOR_USERNAME and DEEPTUTOR_PASSWORD_FILE."
            return await log_in(self._connection, username, password, fix)
        cause = "DeepTutor refused the token; its tokens last a day." if configured else "DeepTutor needs a sign-in."
        raise SetupError(f"{cause} Set DEEPTUTOR_USERNAME and DEEPTUTOR_PASSWORD_FILE.")

    def _configured_token(self) -> str | None:
        if self._settings.token:
            variable, token = "DEEPTUTOR_TOKEN", self._settings.token.get_secret_value()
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


def _how_to_add_again(name: str) -> str:
    return f"Run `{MANAGE} account add {name}` again."
