"""Checks a public address as a client sees it: DNS or Tailscale, TLS, who answers, and the OAuth metadata."""

import asyncio
import socket
import ssl
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from deeptutor_mcp.deployment.tailscale import HOW_TO_MOVE_ROUTES, SUFFIX, how_to_keep_address, https_port, this_device
from deeptutor_mcp.doctor import service
from deeptutor_mcp.doctor.findings import RESTART, DoctorCheck, Finding, any_failed
from deeptutor_mcp.doctor.service import NoAnswerError, ProbeReply, ask, rpc
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.settings import Settings

DNS = DoctorCheck("dns")
TLS = DoctorCheck("tls")
PUBLIC = DoctorCheck("public-url")
OAUTH = DoctorCheck("oauth")
VENDORS = DoctorCheck("user-agents")

# Proxies renew a certificate when a third of its life is left. With only this share left, renewal has failed.
OVERDUE_SHARE_LEFT = 0.1

# Each vendor's user agents, as users have found them in their logs.
USER_AGENTS = {
    "Claude-User": "Claude",
    "openai-mcp/1.0.0": "ChatGPT",
    "ChatGPT-User/1.0": "ChatGPT",
}

_UNBLOCK = (
    "In Cloudflare, turn off Bot Fight Mode and Block AI bots, and exempt this name from AI Crawl Control and from "
    "country rules. Behind another proxy, look at its firewall."
)

FUNNEL = DoctorCheck("funnel")
DEVICE_KEY = DoctorCheck("device-key")
FROM_OUTSIDE = DoctorCheck("from-outside")

SOON = timedelta(days=14)

_TURN_OFF_EXPIRY = "In Tailscale's admin console, open this machine's menu and choose Disable key expiry."


async def check_public(settings: Settings, origin: str) -> list[Finding]:
    parts = urlsplit(origin)
    host = str(parts.hostname)
    findings = list(check_tailscale(settings, host)) if host.endswith(SUFFIX) else [await _check_dns(host)]
    if parts.scheme == "https" and not any_failed(findings):
        findings.append(await _check_tls(host, parts.port or 443))
    if any_failed(findings):
        return [*findings, PUBLIC.skip(f"{origin} cannot be reached")]
    try:
        answer = await ask(f"{origin}/mcp", rpc("tools/list"))
        if not answer.is_our_error(401):
            return [*findings, await _explain_other_answer(settings, origin, answer)]
        findings.append(PUBLIC.ok(f"{origin}/mcp reaches the service, which refuses a request with no key."))
        findings.append(await _check_user_agents(settings, origin))
        if "cf-ray" in answer.headers:
            detail = "Cloudflare can block ChatGPT or Claude by their addresses too, which cannot be tried from here."
            findings.append(PUBLIC.note(detail, f"If they cannot connect: {_UNBLOCK}"))
        if origin == settings.public_origins[0]:
            findings.append(await _check_oauth(settings, origin, answer))
    except NoAnswerError as error:
        findings.append(PUBLIC.fail(f"{origin} {error}.", "Check that the proxy runs, and read its log."))
    return findings


async def _check_user_agents(settings: Settings, origin: str) -> Finding:
    """Call with each vendor's user agent. A proxy's bot rules go by that, and may differ from path to path."""
    bodies: dict[str, object] = {"/mcp": rpc("tools/list")}
    if settings.oauth:
        bodies["/.well-known/oauth-authorization-server"] = None
    blocked = []
    for agent, vendor in USER_AGENTS.items():
        for path, body in bodies.items():
            try:
                answer = await ask(origin + path, body, {"User-Agent": agent})
                if answer.is_our_error(401) or answer.at("issuer"):
                    continue
                problem = f"HTTP {answer.status}"
            except NoAnswerError as error:
                problem = f"it {error}"
            blocked.append(f"{vendor} ({agent} at {path}: {problem})")
            break
    if blocked:
        return VENDORS.fail(f"The proxy lets this check in, but turns away {', '.join(blocked)}.", _UNBLOCK)
    return VENDORS.ok("Requests with ChatGPT's and Claude's user agents get through too.")


async def _check_dns(host: str) -> Finding:
    try:
        async with asyncio.timeout(service.SECONDS):
            records = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return DNS.fail(
            f"The name {host} is not found.",
            "Add an A record for it, or for a tunnel run `cloudflared tunnel route dns deeptutor-mcp NAME`. A new "
            "record can take some minutes.",
        )
    addresses = sorted({str(record[4][0]) for record in records})
    found = f"{host} is {', '.join(addresses)}"
    public = [each for each in map(ip_address, addresses) if each.is_global]
    if not public:
        fix = "Unless only your own network sees it so, point the name at your public address, or use a tunnel."
        return DNS.note(f"{found}, which hosted clients cannot reach.", fix)
    if all(each.version == 6 for each in public):
        return DNS.note(f"{found}. Claude needs an IPv4 address.", "Add an A record, or use a tunnel.")
    return DNS.ok(f"{found}.")


async def _check_tls(host: str, port: int) -> Finding:
    certificate_fix = (
        "Caddy gets one once ports 80 and 443 reach it from the internet; read `journalctl -u caddy -n 30`."
    )
    connection_fix = (
        "Start the proxy, and forward ports 80 and 443 to this machine. Some routers do not loop back: try "
        f"https://{host}/health on mobile data."
    )
    if host.endswith(SUFFIX):
        certificate_fix = connection_fix = (
            "A new funnel can take ten minutes. Turn on MagicDNS and HTTPS in Tailscale's admin console."
        )
    try:
        async with asyncio.timeout(service.SECONDS):
            _, stream = await asyncio.open_connection(host, port, ssl=ssl.create_default_context())
    except ssl.SSLCertVerificationError as error:
        detail = f"The certificate of {host} is not accepted: {error.verify_message.rstrip('.')}."
        return TLS.fail(detail, f"Check this machine's clock, and that the proxy has this very name. {certificate_fix}")
    except (ssl.SSLError, ConnectionResetError):
        return TLS.fail(
            f"{host}:{port} answers, but has no certificate for this name.",
            f"{certificate_fix} Cloudflare's free one covers tutor.example.org, but not a.b.example.org.",
        )
    except OSError:
        return TLS.fail(f"{host}:{port} takes no connection.", connection_fix)
    certificate = stream.get_extra_info("peercert")
    stream.transport.abort()
    start = ssl.cert_time_to_seconds(certificate["notBefore"])
    end = ssl.cert_time_to_seconds(certificate["notAfter"])
    if end - time.time() < OVERDUE_SHARE_LEFT * (end - start):
        return TLS.note(
            f"The certificate ends on {certificate['notAfter']}, and should have been renewed.", certificate_fix
        )
    return TLS.ok(f"The certificate is valid until {certificate['notAfter']}.")


async def _explain_other_answer(settings: Settings, origin: str, answer: ProbeReply) -> Finding:
    """Work out who answered a request with no key, when the answer was not the service's own 401."""
    status = answer.status
    url = f"{origin}/mcp"
    if answer.is_our_error(421):
        return PUBLIC.fail(
            f"The service refuses the Host that comes through {origin}.",
            f"{RESTART}. If it lasts, make the proxy pass the Host header on unchanged.",
        )
    if answer.at("result") is not None:
        return PUBLIC.fail(
            f"{url} serves tools to anyone, with no key.",
            "Stop the proxy now. It adds a key or an assertion of its own, or leads to another MCP server.",
        )
    if 300 <= status < 400 or status in (401, 407):
        return _explain_redirect_or_login(settings, origin, answer)
    if "cf-mitigated" in answer.headers or status in (403, 429):
        return PUBLIC.fail(
            f"A bot block or firewall answers {url} with HTTP {status}; the service never saw it.", _UNBLOCK
        )
    if status == 530:
        fix = "Run `sudo systemctl restart deeptutor-mcp-tunnel`, then `cloudflared tunnel info deeptutor-mcp`."
        return PUBLIC.fail(f"Cloudflare has no running tunnel for {origin} (HTTP 530).", fix)
    if status >= 500:
        fix = f"Start the service, and make the proxy forward to {settings.local_url}."
        return PUBLIC.fail(f"The proxy at {origin} cannot reach the service (HTTP {status}).", fix)
    fix = f"Make the proxy forward every path of this name, unchanged, to {settings.local_url} and to nothing else."
    if (await ask(f"{origin}/api/auth/status")).at("enabled") is not None:
        return PUBLIC.fail(f"{origin} exposes DeepTutor itself.", f"Stop the proxy now. {fix}")
    return PUBLIC.fail(f"Something else than the service answers {url} (HTTP {status}).", fix)


def _explain_redirect_or_login(settings: Settings, origin: str, answer: ProbeReply) -> Finding:
    """Explain a redirect or a sign-in that stands between clients and the service."""
    # The query is left out, because it can hold a token.
    target = answer.headers.get("location", "").partition("?")[0]
    what = f"redirects to {shown(target, 200)}" if target else "asks for a sign-in of its own"
    if urlsplit(origin).hostname == settings.gateway_host:
        return PUBLIC.note(f"The gateway at {origin} {what}, so the service cannot be checked through it.")
    if target == f"{origin}/mcp":
        fix = "In Cloudflare, set the SSL/TLS mode to Full (strict)."
        return PUBLIC.fail(f"{origin}/mcp redirects to itself: plain HTTP reaches a proxy that wants HTTPS.", fix)
    return PUBLIC.fail(
        f"The proxy at {origin} {what}. That is not the service's 401, and clients cannot follow it.",
        "Take the login or redirect (Cloudflare Access, for example) off this name, or set it up as a trusted gateway: "
        "docs/reference/access.md.",
    )


async def _check_oauth(settings: Settings, origin: str, refusal: ProbeReply) -> Finding:
    """Check that the OAuth metadata names this origin throughout. `refusal` is the service's 401 for no key."""
    if not settings.oauth:
        return OAUTH.note("It is off.", "For ChatGPT or Claude, set DEEPTUTOR_MCP_OAUTH=true and restart the service.")
    resource_url = f"{origin}/.well-known/oauth-protected-resource/mcp"
    server_url = f"{origin}/.well-known/oauth-authorization-server"
    resource = await ask(resource_url)
    server = await ask(server_url)
    for url, answer in ((resource_url, resource), (server_url, server)):
        if answer.status != 200 or not isinstance(answer.at(), dict):
            detail = f"{url} gives HTTP {answer.status}, not the service's metadata."
            return OAUTH.fail(detail, "Make the proxy forward every path, /.well-known included, with no login.")
    challenge = refusal.headers.get("www-authenticate", "")
    compared = {
        "the 401's resource_metadata": (challenge.partition('resource_metadata="')[2].partition('"')[0], resource_url),
        "resource": (resource.at("resource"), f"{origin}/mcp"),
        "authorization_servers": (resource.at("authorization_servers"), [origin]),
        "issuer": (server.at("issuer"), origin),
        "authorization_endpoint": (server.at("authorization_endpoint"), f"{origin}/authorize"),
        "token_endpoint": (server.at("token_endpoint"), f"{origin}/token"),
        "registration_endpoint": (server.at("registration_endpoint"), f"{origin}/register"),
        "code_challenge_methods_supported": (server.at("code_challenge_methods_supported"), ["S256"]),
    }
    for name, (found, wanted) in compared.items():
        if found != wanted:
            return OAUTH.fail(
                f"In the OAuth metadata, {name} is {shown(found, 200)}, not {wanted}.",
                f"{RESTART}. If it lasts, the proxy caches or replaces the metadata, or has an OAuth of its own.",
            )
    return OAUTH.ok(f"The metadata is consistent, with the issuer {origin}.")


def check_tailscale(settings: Settings, host: str) -> Iterator[Finding]:
    """Check that Tailscale's funnel makes the service, and nothing else, public, and when its key expires."""
    port = urlsplit(settings.local_url).port
    try:
        device = this_device()
        https = https_port(host, port)
    except SetupError as error:
        yield FUNNEL.fail(f"{host} comes from Tailscale, which cannot be asked.", str(error))
        return
    other_routes = https.other_routes
    if device.name != host:
        fix = how_to_keep_address(host, device.name)
        yield FUNNEL.fail(f"Tailscale now calls this machine {shown(device.name, 200)}, not {host}.", fix)
    elif other_routes and https.is_public:
        yield FUNNEL.fail(f"The funnel opens these to the whole internet: {other_routes}.", HOW_TO_MOVE_ROUTES)
    elif other_routes:
        detail = f"The funnel is closed, and opening it would replace these or make them public: {other_routes}."
        yield FUNNEL.fail(detail, f"{HOW_TO_MOVE_ROUTES} Then run this again.")
    elif not (https.is_public and https.has_root_route):
        open_it = f"Run `sudo tailscale funnel --bg {port}`."
        yield FUNNEL.fail(f"The funnel of {host} is closed, so no chat app can reach it.", open_it)
    else:
        yield FUNNEL.ok(f"{host} leads to the service.")
        yield FROM_OUTSIDE.note(
            "Here the name leads through your own tailnet, so reach from the internet cannot be proved.",
            f"On a phone with mobile data and Tailscale off, open https://{host}/health.",
        )
    if device.key_expires is None:
        yield DEVICE_KEY.ok("It does not expire.")
    else:
        report = DEVICE_KEY.fail if device.key_expires - datetime.now(UTC) < SOON else DEVICE_KEY.note
        yield report(f"It expires on {device.key_expires:%Y-%m-%d}, and the address stops then.", _TURN_OFF_EXPIRY)
