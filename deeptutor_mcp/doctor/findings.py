"""What a check found."""

from dataclasses import dataclass
from enum import StrEnum

from deeptutor_mcp.program import has_user_unit, systemctl

START = systemctl("start")
RESTART = f"Restart the service ({systemctl('restart')})"
CORRECT_THAT = "Correct that. The service does not start until then."
_UNIT_FLAG = "--user-unit" if has_user_unit() else "-u"
JOURNAL = f"`journalctl {_UNIT_FLAG} deeptutor-mcp -n 30`"


class FindingStatus(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAIL = "fail"
    # An earlier failure makes the check pointless.
    SKIP = "skip"


@dataclass(frozen=True)
class Finding:
    check: str
    status: FindingStatus
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class DoctorCheck:
    """Makes the findings that are reported under one name."""

    name: str

    def ok(self, detail: str) -> Finding:
        return Finding(self.name, FindingStatus.OK, detail)

    def note(self, detail: str, fix: str | None = None) -> Finding:
        return Finding(self.name, FindingStatus.NOTE, detail, fix)

    def fail(self, detail: str, fix: str) -> Finding:
        return Finding(self.name, FindingStatus.FAIL, detail, fix)

    def skip(self, reason: str) -> Finding:
        return Finding(self.name, FindingStatus.SKIP, f"Not checked, because {reason}.")


def any_failed(findings: list[Finding]) -> bool:
    return any(finding.status is FindingStatus.FAIL for finding in findings)
