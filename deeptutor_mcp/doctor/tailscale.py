"""Checks a public address that Tailscale Funnel gives."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from deeptutor_mcp.deployment.tailscale import HOW_TO_MOVE_ROUTES, https_port, this_device
from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings

FUNNEL = DoctorCheck("funnel")
DEVICE_KEY = DoctorCheck("device-key")
FROM_OUTSIDE = DoctorCheck("from-outside")

SOON = timedelta(days=14)

_TURN_OFF_EXPIRY = "In Tailscale's admin console, open this machine's menu and choose Disable key expiry."


def check_tailscale(settings: Settings, host: str) -> Iterator[Finding]:
    try:
        device = this_device()
        https = https_port(host)
    except SetupError as error:
        yield FUNNEL.fail(f"{host} comes from Tailscale, which cannot be asked.", str(error))
        return
    port = urlsplit(settings.local_url).port
    open_it = f"Run `sudo tailscale funnel --bg {port}`."
    other_routes = https.name_other_routes(port)
    if device.name != host:
        fix = f"Run `{MANAGE} setup --proxy tailscale`, and connect each app again."
        yield FUNNEL.fail(f"Tailscale now calls this machine {shown(device.name, 200)}, not {host}.", fix)
    elif other_routes and https.is_public:
        yield FUNNEL.fail(f"The funnel opens these to the whole internet: {other_routes}.", HOW_TO_MOVE_ROUTES)
    elif other_routes:
        detail = f"The funnel is closed, and opening it would replace these or make them public: {other_routes}."
        yield FUNNEL.fail(detail, f"{HOW_TO_MOVE_ROUTES} Then run this again.")
    elif not (https.is_public and any(route.path == "/" for route in https.routes)):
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
