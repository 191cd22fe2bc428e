"""What a check found."""

from dataclasses import dataclass
from enum import StrEnum

RESTART = "Restart the service (`sudo systemctl restart deeptutor-mcp`)"
JOURNAL = "`journalctl -u deeptutor-mcp -n 30`"


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAIL = "fail"
    # An earlier failure makes the check pointless.
    SKIP = "skip"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Check:
    name: str

    def ok(self, detail: str) -> Finding:
        return Finding(self.name, Status.OK, detail)

    def note(self, detail: str, fix: str | None = None) -> Finding:
        return Finding(self.name, Status.NOTE, detail, fix)

    def fail(self, detail: str, fix: str) -> Finding:
        return Finding(self.name, Status.FAIL, detail, fix)

    def skip(self, reason: str) -> Finding:
        return Finding(self.name, Status.SKIP, f"Not checked, because {reason}.")


def any_failed(findings: list[Finding]) -> bool:
    return any(finding.status is Status.FAIL for finding in findings)
