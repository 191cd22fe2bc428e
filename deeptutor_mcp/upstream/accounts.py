"""The DeepTutor accounts that callers act as: the owner's from the settings, and named ones from the state folder."""

import re
from collections.abc import Callable
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import read_secret
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.records import Record, record_path
from deeptutor_mcp.state.watched import WatchedFile
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.http import Connection
from deeptutor_mcp.upstream.login import Login, log_in, sign_in_failed

SIGN_IN_IS_OFF = "DeepTutor's sign-in is turned off, so everyone would share the owner's data. Turn it on there."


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


def accounts_folder(settings: Settings) -> Path:
    return settings.state_dir / "accounts"


def read_account(settings: Settings, name: str) -> Account | None:
    """Return the stored account, or None if its file is missing or damaged."""
    try:
        return Account.read(record_path(accounts_folder(settings), name))
    except SetupError:
        return None


async def confirm_user(login: Login) -> str | None:
    """Run before each use of a named account. Returns its user's id, unless it had to sign in anew.

    With sign-in off DeepTutor ignores the token and serves the owner's data, and it honours a deleted user's token.
    Only this route shows either, and either can begin at any time.
    """
    token = login.token
    status = await Api(login).get("/api/auth/status")
    if not status["enabled"]:
        raise sign_in_failed(SIGN_IN_IS_OFF)
    if not (status["authenticated"] and status["preset"]):
        await login.replace(token)
        return None
    return str(status["user_id"])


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

    def sign_in_as(self, account: Account, fix: str) -> Login:
        async def renew(_: str | None) -> str:
            if token := await log_in(self._connection, account.username, account.password, fix):
                return token
            raise SetupError(SIGN_IN_IS_OFF)

        return Login(self._connection, renew)

    async def close(self) -> None:
        await self._connection.close()

    def login_for(self, name: str | None, username: str | None) -> Login:
        """The named account's login, or an error: never the owner's in its place. See also `confirm_user`."""
        if name is None:
            return self.owner
        if name not in self._files:
            self._files[name] = WatchedFile(record_path(accounts_folder(self._settings), name), Account.read)
        account = self._files[name].current()
        fix = f"Run `{MANAGE} account add {name}` again."
        if account is None:
            del self._files[name]
            self._logins.pop(name, None)
            raise sign_in_failed(f"This client's account is missing or damaged. {fix}")
        if account.username != username:
            raise sign_in_failed(f"The account {name} is now another user than this client was made for.")
        if name not in self._logins or self._logins[name][0] != account:
            self._logins[name] = (account, self.sign_in_as(account, fix))
        return self._logins[name][1]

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
