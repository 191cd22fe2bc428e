"""Every setting, with the text that the settings reference prints."""

from typing import Self

import platformdirs
from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from deeptutor_mcp.settings.values import HostNames, LocalPath, TimeZone, WebAddress


class Settings(BaseSettings):
    model_config = SettingsConfigDict(frozen=True, extra="ignore", case_sensitive=True, allow_inf_nan=False)

    base_url: WebAddress = Field(
        "http://127.0.0.1:8001",
        alias="DEEPTUTOR_BASE_URL",
        description="DeepTutor's API server (not its web app).",
    )
    timeout: float = Field(
        20,
        gt=0,
        alias="DEEPTUTOR_TIMEOUT",
        description="Seconds that one request to DeepTutor may take. A tool call ends within 45 s whatever this is.",
    )
    username: str | None = Field(
        None,
        alias="DEEPTUTOR_USERNAME",
        description="The owner's DeepTutor user, if sign-in is on there. Preferred to a token, which dies after a day.",
    )
    password_file: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_PASSWORD_FILE",
        description="A file that holds that user's password alone. It is read at each sign-in.",
    )
    token: SecretStr | None = Field(
        None,
        alias="DEEPTUTOR_TOKEN",
        description="A DeepTutor token. With a user name as well, it is used until DeepTutor refuses it.",
    )
    token_file: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_TOKEN_FILE",
        description="A file that holds a DeepTutor token. It is read again whenever DeepTutor refuses the last one.",
    )
    timezone: TimeZone = Field(
        "Asia/Shanghai",
        alias="DEEPTUTOR_MCP_TIMEZONE",
        description='The IANA time zone that decides what "today" is.',
    )
    public_hosts: HostNames = Field(
        (),
        alias="DEEPTUTOR_MCP_PUBLIC_HOST",
        description="Host names under which clients reach the service, comma-separated. Loopback is always accepted.",
    )
    state_dir: LocalPath = Field(
        default_factory=lambda: platformdirs.user_state_path("deeptutor-mcp"),
        alias="DEEPTUTOR_MCP_STATE_DIR",
        description="Where credentials and an embedded DeepTutor are kept. By default the user's state folder: "
        "`~/.local/state/deeptutor-mcp` on Linux.",
    )
    api_key_file: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_MCP_API_KEY_FILE",
        description="The owner's key file, if not the one in the state folder. It may hold a plain key.",
    )

    @model_validator(mode="after")
    def _sign_in_is_whole(self) -> Self:
        if self.username and not self.password_file:
            raise ValueError("DEEPTUTOR_USERNAME needs DEEPTUTOR_PASSWORD_FILE as well")
        if self.password_file and not self.username:
            raise ValueError("DEEPTUTOR_PASSWORD_FILE needs DEEPTUTOR_USERNAME as well")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The stock env-file source skips lines that it cannot parse, so `load_settings` gathers the values.
        return (init_settings,)
