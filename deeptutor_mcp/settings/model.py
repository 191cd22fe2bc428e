"""Every setting, with the text that the settings reference prints."""

from typing import Any, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, IPvAnyNetwork, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from deeptutor_mcp.settings.values import (
    LOOPBACK_HOSTS,
    CommandLine,
    CommaSeparated,
    HeaderName,
    HostName,
    KeySetAddress,
    LocalOrigin,
    LocalPath,
    PageOrigin,
    PublicOrigin,
    TimeOfDay,
    TimeZone,
    WebAddress,
    host_of,
    in_url,
    machine_timezone,
)


class Settings(BaseSettings):
    """Arguments are named as the variables are, and win over the environment. `load_settings` adds an env file."""

    # Lists are comma-separated, not JSON.
    model_config = SettingsConfigDict(
        frozen=True, extra="ignore", allow_inf_nan=False, case_sensitive=True, enable_decoding=False
    )

    base_url: WebAddress = Field(
        "http://127.0.0.1:8001",
        alias="DEEPTUTOR_BASE_URL",
        description="DeepTutor's API server (not its web app).",
    )
    embedded: bool = Field(
        False,
        alias="DEEPTUTOR_MCP_EMBEDDED",
        description="Use the private DeepTutor in place of the address, sign-in and retrieval settings. `serve` runs "
        "it, as with `--embedded`; stdio and the other commands reach it while it runs.",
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
    web_url: WebAddress | None = Field(
        None,
        alias="DEEPTUTOR_WEB_URL",
        description="DeepTutor's web app, for links in search results. By default the embedded one's, or else port "
        "3782 on the API server's host.",
    )
    app: bool = Field(
        False,
        alias="DEEPTUTOR_MCP_APP",
        description="Whether the embedded DeepTutor's web app runs whenever the service does. It takes about 170 MB.",
    )
    app_port: int = Field(
        3782, ge=0, le=65535, alias="DEEPTUTOR_MCP_APP_PORT", description="That app's port on loopback."
    )
    node: LocalPath | None = Field(
        None, alias="DEEPTUTOR_MCP_NODE", description="The Node program for that app, if not the `node` on the PATH."
    )
    python: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_PYTHON",
        description="The path of DeepTutor's interpreter on this machine, to search by meaning and grade checks.",
    )
    home: LocalPath | None = Field(
        None, alias="DEEPTUTOR_HOME", description="With that, DeepTutor's home: the folder that holds its `data`."
    )
    kb_root: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_KB_ROOT",
        description="The folder of the administrator's knowledge bases, if not `data/knowledge_bases` in that home. "
        "Set alone, it has the service look for DeepTutor's interpreter on this machine.",
    )
    python_command: CommandLine | None = Field(
        None,
        alias="DEEPTUTOR_PYTHON_COMMAND",
        description="A command that starts DeepTutor's interpreter with standard input attached, such as "
        "`docker exec -i deeptutor python`. It wins over the other two ways.",
    )
    ssh_target: str | None = Field(
        None,
        alias="DEEPTUTOR_SSH_TARGET",
        description="Where to run the search and the grader over SSH, as `user@host` or a name in `~/.ssh/config`.",
    )
    remote_cli: str | None = Field(
        None,
        alias="DEEPTUTOR_REMOTE_CLI",
        description="The `deeptutor` command on that machine. Its interpreter lies beside it.",
    )
    remote_home: str | None = Field(
        None, alias="DEEPTUTOR_REMOTE_HOME", description="DeepTutor's home on the far side of SSH or of the command."
    )
    allow_turns: bool = Field(
        False,
        alias="DEEPTUTOR_MCP_ALLOW_TURNS",
        description="Consent to turns of DeepTutor's tutor, which spend your model budget and can run its tools. A "
        "client needs `--allow-turns` as well.",
    )
    turn_timeout: float = Field(
        240,
        gt=0,
        alias="DEEPTUTOR_TURN_TIMEOUT",
        description="Seconds that a turn may run, not counting waits for the learner, before it is cancelled.",
    )
    memory_after_session: bool = Field(
        False,
        alias="DEEPTUTOR_MCP_MEMORY_AFTER_SESSION",
        description="Whether `finish_session` starts a memory update, which spends your model budget.",
    )
    assess: bool = Field(
        True,
        alias="DEEPTUTOR_MCP_ASSESS",
        description="Whether DeepTutor's grader records the answers to checks. If not, they are only observed.",
    )
    widget_domain: str | None = Field(
        None,
        alias="DEEPTUTOR_MCP_WIDGET_DOMAIN",
        max_length=300,
        description="The widgets' `ui.domain`, for a host that draws none without one. A wrong value stops them.",
    )
    timezone: TimeZone = Field(
        default_factory=machine_timezone,
        alias="DEEPTUTOR_MCP_TIMEZONE",
        description='The IANA time zone that decides what "today" is. By default the machine\'s.',
    )
    day_starts: TimeOfDay = Field(
        "04:00",
        alias="DEEPTUTOR_MCP_DAY_STARTS",
        description="When a study day begins, as an hour or HH:MM. Work before that counts for the evening before.",
    )
    public_hosts: CommaSeparated[HostName] = Field(
        (),
        alias="DEEPTUTOR_MCP_PUBLIC_HOST",
        description="Host names under which clients reach the service, comma-separated. Loopback is always accepted.",
    )
    allowed_origins: CommaSeparated[PageOrigin] = Field(
        (),
        alias="DEEPTUTOR_MCP_ALLOWED_ORIGINS",
        description="Further sites whose pages may call the service, such as `https://app.example.org`, "
        "comma-separated. ChatGPT's, Claude's, Poke's, the service's own and loopback are always accepted.",
    )
    state_dir: LocalPath = Field(
        default_factory=lambda: platformdirs.user_state_path("deeptutor-mcp"),
        alias="DEEPTUTOR_MCP_STATE_DIR",
        description="Where credentials and an embedded DeepTutor are kept. By default the user's state folder: "
        "`~/.local/state/deeptutor-mcp` on Linux.",
    )
    backup_dir: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_MCP_BACKUP_DIR",
        description="Where `backup` writes when it is given no file, as the daily timer runs it. Best on another disk.",
    )
    backups_kept: int = Field(
        7, ge=1, le=1000, alias="DEEPTUTOR_MCP_BACKUPS_KEPT", description="How many backups are kept in that folder."
    )
    api_key_file: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_MCP_API_KEY_FILE",
        description="The owner's key file, if not the one in the state folder. It may hold a plain key.",
    )
    client_keys_file: LocalPath | None = Field(
        None,
        alias="DEEPTUTOR_MCP_CLIENT_KEYS_FILE",
        description="An existing JSON object of client id to plain key. The command `import-keys` replaces it.",
    )
    client_id_header: HeaderName = Field(
        "X-Client-Id",
        alias="DEEPTUTOR_MCP_CLIENT_ID_HEADER",
        description="The header that `--client-id` is compared with. `X-Poke-User-Id` for Poke.",
    )
    read_only: bool = Field(
        False,
        alias="DEEPTUTOR_MCP_READ_ONLY",
        description="Whether the owner and stdio may only read. Clients have their own `--read-only`.",
    )
    tools: CommaSeparated[str] = Field(
        ("all",),
        min_length=1,
        alias="DEEPTUTOR_MCP_TOOLS",
        description="The presets and toolsets of the owner and stdio, comma-separated.",
    )
    public_url: PublicOrigin | None = Field(
        None,
        alias="DEEPTUTOR_MCP_PUBLIC_URL",
        description="The service's public address, such as `https://tutor.example.org`. Its host is accepted. Plain "
        "HTTP is allowed on loopback only. OAuth connections work only at the address they were made for.",
    )
    local_url: LocalOrigin = Field(
        "http://127.0.0.1:8000",
        alias="DEEPTUTOR_MCP_LOCAL_URL",
        description="Where the commands find the service on this machine, if not where it last listened. It does not "
        "move the service.",
    )
    oauth: bool = Field(
        False,
        alias="DEEPTUTOR_MCP_OAUTH",
        description="Whether apps may sign in through OAuth with a key. Needs the public URL.",
    )
    oauth_documents: bool = Field(
        True,
        alias="DEEPTUTOR_MCP_OAUTH_DOCUMENTS",
        description="Whether apps may name themselves by a metadata document. Turn it off if this machine cannot fetch "
        "an app's, and the app will register instead.",
    )
    gateway_host: HostName | None = Field(
        None,
        alias="DEEPTUTOR_MCP_PROXY_JWT_HOST",
        description="A trusted gateway's host name. It is an accepted Host, and assertions count only there.",
    )
    gateway_header: HeaderName = Field(
        "x-mcp-auth-assertion",
        alias="DEEPTUTOR_MCP_PROXY_JWT_HEADER",
        description="The header with the gateway's assertion. `Cf-Access-Jwt-Assertion` for Cloudflare Access.",
    )
    gateway_issuer: str | None = Field(
        None, alias="DEEPTUTOR_MCP_PROXY_JWT_ISSUER", description="The assertion's `iss`, exactly."
    )
    gateway_jwks_url: KeySetAddress | None = Field(
        None,
        alias="DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL",
        description="Where the gateway publishes its keys: HTTPS, or HTTP on loopback.",
    )
    gateway_audience: str | None = Field(
        None, alias="DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE", description="A value that the assertion's `aud` must hold."
    )
    gateway_identity_claim: str = Field(
        "email",
        alias="DEEPTUTOR_MCP_PROXY_JWT_IDENTITY_CLAIM",
        description="The claim that says who is calling. A Cloudflare service token is known by its `common_name` "
        "whatever this is.",
    )
    gateway_subjects: CommaSeparated[str] = Field(
        (),
        alias="DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT",
        description="The identities that act as the owner, comma-separated.",
    )
    rate_limit: int = Field(
        300,
        ge=0,
        le=1_000_000,
        alias="DEEPTUTOR_MCP_RATE_LIMIT",
        description="Requests a minute for each credential. 0 turns the limit off.",
    )
    trusted_proxies: CommaSeparated[IPvAnyNetwork] = Field(
        ("127.0.0.1", "::1"),  # type: ignore[arg-type]
        alias="DEEPTUTOR_MCP_TRUSTED_PROXIES",
        description="The addresses or networks whose word on a client's address counts, comma-separated.",
    )
    address_header: HeaderName = Field(
        "X-Forwarded-For",
        alias="DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER",
        description="The header in which that proxy names the client. `CF-Connecting-IP` behind Cloudflare.",
    )

    @property
    def accepted_hosts(self) -> set[str]:
        public = self.public_url and host_of(self.public_url.partition("://")[2])
        return {host for host in (*self.public_hosts, public, self.gateway_host) if host}

    @property
    def public_origins(self) -> list[str]:
        """Where clients reach the service from outside, the main address first."""
        named = self.public_url and urlsplit(self.public_url).hostname
        hosts = [host for host in self.public_hosts if host != named and host not in LOOPBACK_HOSTS]
        return [*filter(None, [self.public_url]), *(f"https://{in_url(host)}" for host in hosts)]

    @property
    def web_app_url(self) -> str:
        scheme, _, rest = self.base_url.partition("://")
        return self.web_url or f"{scheme}://{in_url(str(host_of(rest.partition('/')[0])))}:3782"

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, given: dict[str, Any]) -> dict[str, Any]:
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @model_validator(mode="after")
    def _worker_is_whole(self) -> Self:
        if self.python_command:
            return self
        if self.python and not self.home:
            raise ValueError("DEEPTUTOR_PYTHON needs DEEPTUTOR_HOME as well")
        if self.ssh_target and not self.python and not (self.remote_cli and self.remote_home):
            raise ValueError("DEEPTUTOR_SSH_TARGET needs DEEPTUTOR_REMOTE_CLI and DEEPTUTOR_REMOTE_HOME as well")
        return self

    @model_validator(mode="after")
    def _ways_in_are_whole(self) -> Self:
        if self.oauth and not self.public_url:
            raise ValueError("DEEPTUTOR_MCP_OAUTH needs DEEPTUTOR_MCP_PUBLIC_URL as well")
        fields = type(self).model_fields
        gateway = [name for name in fields if name.startswith("gateway_")]
        missing = [str(fields[name].alias) for name in gateway if not getattr(self, name)]
        if missing and any(getattr(self, name) != fields[name].default for name in gateway):
            raise ValueError(f"The gateway's settings are incomplete: set {', '.join(missing)} too, or none of them")
        return self

    @model_validator(mode="after")
    def _sign_in_is_whole(self) -> Self:
        if self.username and not self.password_file:
            raise ValueError("DEEPTUTOR_USERNAME needs DEEPTUTOR_PASSWORD_FILE as well")
        if self.password_file and not self.username:
            raise ValueError("DEEPTUTOR_PASSWORD_FILE needs DEEPTUTOR_USERNAME as well")
        return self
