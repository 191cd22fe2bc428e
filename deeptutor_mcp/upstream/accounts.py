"""The DeepTutor accounts that callers act as."""

import re

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import read_secret
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.http import Connection
from deeptutor_mcp.upstream.session import Session, log_in


class Accounts:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._refused_token: str | None = None
        # A misnamed file should stop start-up, not the first call.
        self._configured_token()
        self._password()
        self._connection = Connection(settings.base_url, settings.timeout)
        self.owner = Session(self._connection, self._renew_owner)

    async def close(self) -> None:
        await self._connection.close()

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
