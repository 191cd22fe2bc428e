"""Every setting, with the text that .env.example gives it."""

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
    bracket_ipv6,
    host_of,
    machine_timezone,
)


class Settings(BaseSettings):
    """The settings. Arguments are named as the variables are, and win over the environment.

    `load_settings` adds an env file. Each field's docstring is its comment in .env.example.
    """

    model_config = SettingsConfigDict(
        frozen=True,
        extra="ignore",
        allow_inf_nan=False,
        case_sensitive=True,
        # Lists are comma-separated, not JSON.
        enable_decoding=False,
        use_attribute_docstrings=True,
    )

    base_url: WebAddress = Field("http://127.0.0.1:8001", alias="DEEPTUTOR_BASE_URL")
    """DeepTutor's API server (not its web app)."""

    embedded: bool = Field(False, alias="DEEPTUTOR_MCP_EMBEDDED")
    """Use the embedded DeepTutor in place of the address, sign-in and retrieval settings. `serve` runs it, as with
    `--embedded`; stdio and the other commands reach it while it runs."""

    embedded_port: int | None = Field(None, ge=1024, le=65535, alias="DEEPTUTOR_MCP_EMBEDDED_PORT")
    """The embedded DeepTutor's port on loopback. By default the one that it last had, or else any free one."""

    timeout: float = Field(20, gt=0, alias="DEEPTUTOR_TIMEOUT")
    """Seconds that one request to DeepTutor may take. A tool call ends within 45 s whatever this is."""

    username: str | None = Field(None, alias="DEEPTUTOR_USERNAME")
    """The owner's DeepTutor user, if sign-in is on there. Preferred to a token, which dies after a day."""

    password_file: LocalPath | None = Field(None, alias="DEEPTUTOR_PASSWORD_FILE")
    """A file that holds that user's password alone. It is read at each sign-in."""

    token: SecretStr | None = Field(None, alias="DEEPTUTOR_TOKEN")
    """A DeepTutor token. With a user name as well, it is used until DeepTutor refuses it."""

    token_file: LocalPath | None = Field(None, alias="DEEPTUTOR_TOKEN_FILE")
    """A file that holds a DeepTutor token. It is read again whenever DeepTutor refuses the last one."""

    web_url: WebAddress | None = Field(None, alias="DEEPTUTOR_WEB_URL")
    """DeepTutor's web app, for links in search results. By default the embedded one's, or else port 3782 on the API
    server's host."""

    app: bool = Field(False, alias="DEEPTUTOR_MCP_APP")
    """Whether the embedded DeepTutor's web app runs whenever the service does. It takes about 170 MB."""

    app_port: int = Field(3782, ge=0, le=65535, alias="DEEPTUTOR_MCP_APP_PORT")
    """The loopback port of DeepTutor's web app."""

    node: LocalPath | None = Field(None, alias="DEEPTUTOR_MCP_NODE")
    """The Node program for that app, if not the `node` on the PATH."""

    python: LocalPath | None = Field(None, alias="DEEPTUTOR_PYTHON")
    """The path of DeepTutor's interpreter on this machine, to search by meaning and grade checks."""

    home: LocalPath | None = Field(None, alias="DEEPTUTOR_HOME")
    """With that, DeepTutor's home: the folder that holds its `data`."""

    kb_root: LocalPath | None = Field(None, alias="DEEPTUTOR_KB_ROOT")
    """The folder of the administrator's knowledge bases, if not `data/knowledge_bases` in that home. Set alone, it has
    the service look for DeepTutor's interpreter on this machine."""

    python_command: CommandLine | None = Field(None, alias="DEEPTUTOR_PYTHON_COMMAND")
    """A command that starts DeepTutor's interpreter with standard input attached, such as `docker exec -i deeptutor
    python`. It wins over the other two ways."""

    ssh_target: str | None = Field(None, alias="DEEPTUTOR_SSH_TARGET")
    """Where to run the search and the grader over SSH, as `user@host` or a name in `~/.ssh/config`."""

    remote_cli: str | None = Field(None, alias="DEEPTUTOR_REMOTE_CLI")
    """The `deeptutor` command on that machine. Its interpreter lies beside it."""

    remote_home: str | None = Field(None, alias="DEEPTUTOR_REMOTE_HOME")
    """DeepTutor's home on the far side of SSH or of the command."""

    allow_turns: bool = Field(False, alias="DEEPTUTOR_MCP_ALLOW_TURNS")
    """Consent to turns of DeepTutor's tutor, which spend your model budget and can run its tools. A client needs
    `--allow-turns` as well."""

    turn_timeout: float = Field(240, gt=0, alias="DEEPTUTOR_TURN_TIMEOUT")
    """Seconds that a turn may run, not counting waits for the learner, before it is cancelled."""

    memory_after_session: bool = Field(False, alias="DEEPTUTOR_MCP_MEMORY_AFTER_SESSION")
    """Whether `finish_session` starts a memory update, which spends your model budget."""

    assess: bool = Field(True, alias="DEEPTUTOR_MCP_ASSESS")
    """Whether DeepTutor's grader records the answers to checks. If not, they are only observed."""

    widget_domain: str | None = Field(None, alias="DEEPTUTOR_MCP_WIDGET_DOMAIN", max_length=300)
    """The widgets' `ui.domain`, for a host that draws none without one. A wrong value stops them."""

    timezone: TimeZone = Field(default_factory=machine_timezone, alias="DEEPTUTOR_MCP_TIMEZONE")
    """The IANA time zone that decides what "today" is. By default the machine's."""

    day_starts: TimeOfDay = Field("04:00", alias="DEEPTUTOR_MCP_DAY_STARTS")
    """When a study day begins, as an hour or HH:MM. Work before that counts for the evening before."""

    public_hosts: CommaSeparated[HostName] = Field((), alias="DEEPTUTOR_MCP_PUBLIC_HOST")
    """Host names under which clients reach the service, comma-separated. Loopback is always accepted."""

    allowed_origins: CommaSeparated[PageOrigin] = Field((), alias="DEEPTUTOR_MCP_ALLOWED_ORIGINS")
    """Further sites whose pages may call the service, such as `https://app.example.org`, comma-separated. ChatGPT's,
    Claude's, Poke's, the service's own and loopback are always accepted."""

    state_dir: LocalPath = Field(
        default_factory=lambda: platformdirs.user_state_path("deeptutor-mcp"), alias="DEEPTUTOR_MCP_STATE_DIR"
    )
    """Where credentials and an embedded DeepTutor are kept. By default the user's state folder:
    `~/.local/state/deeptutor-mcp` on Linux."""

    backup_dir: LocalPath | None = Field(None, alias="DEEPTUTOR_MCP_BACKUP_DIR")
    """Where `backup` writes when it is given no file, as the daily timer runs it. Best on another disk."""

    backups_kept: int = Field(7, ge=1, le=1000, alias="DEEPTUTOR_MCP_BACKUPS_KEPT")
    """How many backups are kept in that folder."""

    api_key_file: LocalPath | None = Field(None, alias="DEEPTUTOR_MCP_API_KEY_FILE")
    """The owner's key file, if not the one in the state folder. It may hold a plain key."""

    client_keys_file: LocalPath | None = Field(None, alias="DEEPTUTOR_MCP_CLIENT_KEYS_FILE")
    """An existing JSON object of client id to plain key. The command `import-keys` replaces it."""

    client_id_header: HeaderName = Field("X-Client-Id", alias="DEEPTUTOR_MCP_CLIENT_ID_HEADER")
    """The header that `--client-id` is compared with. `X-Poke-User-Id` for Poke."""

    read_only: bool = Field(False, alias="DEEPTUTOR_MCP_READ_ONLY")
    """Whether the owner and stdio may only read. Clients have their own `--read-only`."""

    tools: CommaSeparated[str] = Field(("all",), min_length=1, alias="DEEPTUTOR_MCP_TOOLS")
    """The presets and toolsets of the owner and stdio, comma-separated."""

    public_url: PublicOrigin | None = Field(None, alias="DEEPTUTOR_MCP_PUBLIC_URL")
    """The service's public address, such as `https://tutor.example.org`. Its host is accepted. Plain HTTP is allowed on
    loopback only. OAuth connections work only at the address they were made for."""

    local_url: LocalOrigin = Field("http://127.0.0.1:8000", alias="DEEPTUTOR_MCP_LOCAL_URL")
    """Where the commands find the service on this machine, if not where it last listened. It does not move the
    service."""

    oauth: bool = Field(False, alias="DEEPTUTOR_MCP_OAUTH")
    """Whether apps may sign in through OAuth with a key. Needs the public URL."""

    oauth_documents: bool = Field(True, alias="DEEPTUTOR_MCP_OAUTH_DOCUMENTS")
    """Whether apps may name themselves by a metadata document. Turn it off if this machine cannot fetch an app's, and
    the app will register instead."""

    gateway_host: HostName | None = Field(None, alias="DEEPTUTOR_MCP_PROXY_JWT_HOST")
    """A trusted gateway's host name. It is an accepted Host, and assertions count only there."""

    gateway_header: HeaderName = Field("x-mcp-auth-assertion", alias="DEEPTUTOR_MCP_PROXY_JWT_HEADER")
    """The header with the gateway's assertion. `Cf-Access-Jwt-Assertion` for Cloudflare Access."""

    gateway_issuer: str | None = Field(None, alias="DEEPTUTOR_MCP_PROXY_JWT_ISSUER")
    """The assertion's `iss`, exactly. For Cloudflare Access, `https://TEAM.cloudflareaccess.com`."""

    gateway_jwks_url: KeySetAddress | None = Field(None, alias="DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL")
    """Where the gateway publishes its keys: HTTPS, or HTTP on loopback. For Cloudflare Access, the issuer with
    `/cdn-cgi/access/certs`."""

    gateway_audience: str | None = Field(None, alias="DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE")
    """A value that the assertion's `aud` must hold."""

    gateway_identity_claim: str = Field("email", alias="DEEPTUTOR_MCP_PROXY_JWT_IDENTITY_CLAIM")
    """The claim that says who is calling. A Cloudflare service token is known by its `common_name` whatever this is."""

    gateway_subjects: CommaSeparated[str] = Field((), alias="DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT")
    """The identities that act as the owner, comma-separated."""

    rate_limit: int = Field(300, ge=0, le=1_000_000, alias="DEEPTUTOR_MCP_RATE_LIMIT")
    """Requests a minute for each credential. 0 turns the limit off."""

    trusted_proxies: CommaSeparated[IPvAnyNetwork] = Field(
        ("127.0.0.1", "::1"),  # type: ignore[arg-type]
        alias="DEEPTUTOR_MCP_TRUSTED_PROXIES",
    )
    """The addresses or networks whose word on a client's address counts, comma-separated."""

    address_header: HeaderName = Field("X-Forwarded-For", alias="DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER")
    """The header in which that proxy names the client. `CF-Connecting-IP` behind Cloudflare."""

    @property
    def accepted_hosts(self) -> set[str]:
        """The names that a request's Host header may hold, besides loopback."""
        hosts = [*self.public_hosts, self.gateway_host]
        if self.public_url:
            hosts.append(host_of(urlsplit(self.public_url).netloc))
        return {host for host in hosts if host}

    @property
    def public_origins(self) -> list[str]:
        """Where clients reach the service from outside, the main address first."""
        origins = [self.public_url] if self.public_url else []
        left_out = {*LOOPBACK_HOSTS, urlsplit(self.public_url or "").hostname}
        return origins + [f"https://{bracket_ipv6(host)}" for host in self.public_hosts if host not in left_out]

    @property
    def web_app_url(self) -> str:
        """DeepTutor's web app: as configured, or else on its usual port beside the API server."""
        api = urlsplit(self.base_url)
        return self.web_url or f"{api.scheme}://{bracket_ipv6(str(host_of(api.netloc)))}:3782"

    @model_validator(mode="before")
    @classmethod
    def _treat_blank_as_unset(cls, given: dict[str, Any]) -> dict[str, Any]:
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @model_validator(mode="after")
    def _require_settings_that_go_together(self) -> Self:
        if self.python and not (self.home or self.python_command):
            raise ValueError("DEEPTUTOR_PYTHON needs DEEPTUTOR_HOME as well")
        uses_ssh = self.ssh_target and not (self.python or self.python_command)
        if uses_ssh and not (self.remote_cli and self.remote_home):
            raise ValueError("DEEPTUTOR_SSH_TARGET needs DEEPTUTOR_REMOTE_CLI and DEEPTUTOR_REMOTE_HOME as well")
        if self.oauth and not self.public_url:
            raise ValueError("DEEPTUTOR_MCP_OAUTH needs DEEPTUTOR_MCP_PUBLIC_URL as well")
        gateway = {name: field for name, field in type(self).model_fields.items() if name.startswith("gateway_")}
        missing = [str(field.alias) for name, field in gateway.items() if not getattr(self, name)]
        if missing and any(getattr(self, name) != field.default for name, field in gateway.items()):
            raise ValueError(f"The gateway's settings are incomplete: set {', '.join(missing)} too, or none of them")
        if self.username and not self.password_file:
            raise ValueError("DEEPTUTOR_USERNAME needs DEEPTUTOR_PASSWORD_FILE as well")
        if self.password_file and not self.username:
            raise ValueError("DEEPTUTOR_PASSWORD_FILE needs DEEPTUTOR_USERNAME as well")
        return self
