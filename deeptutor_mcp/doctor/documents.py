"""Checks the local model, and whether the learners' documents can be searched by meaning."""

from collections.abc import Iterator
from contextlib import closing, suppress

from deeptutor_mcp.doctor.findings import START, DoctorCheck, Finding
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.local_model.choice import chosen_model
from deeptutor_mcp.local_model.listening import is_served
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import learners_with_a_ledger
from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.study.ledger.documents import BASES, DOCUMENTS

LOCAL_MODEL, INDEXING = DoctorCheck("local model"), DoctorCheck("documents")

_SET_IT_AGAIN = f"Run `{MANAGE} model --local`."


def check_local_model(settings: Settings) -> Iterator[Finding]:
    try:
        model = chosen_model(settings.state_dir)
    except SetupError as error:
        yield LOCAL_MODEL.fail(str(error), _SET_IT_AGAIN)
        return
    if model is None:
        return
    if not model.is_whole:
        yield LOCAL_MODEL.fail(
            f"The files of {model.name} are not in {model.folder}. A backup has none.", _SET_IT_AGAIN
        )
    elif is_served(model):
        yield LOCAL_MODEL.ok(f"{model.name} starts when it is needed.")
    else:
        fix = f"The service runs it: {START}. If that is running, another program has the port. {_SET_IT_AGAIN}"
        yield LOCAL_MODEL.fail(f"{model.name} does not answer on port {model.port}.", fix)


def check_documents(settings: Settings) -> Iterator[Finding]:
    # The check of writes reports a ledger that cannot be read.
    with suppress(SetupError):
        documents, bases = [], []
        for learner in learners_with_a_ledger(settings.state_dir):
            with closing(LedgerFile(learner.ledger_path)) as file, file.reading() as ledger:
                documents += DOCUMENTS.where(ledger)
                bases += BASES.where(ledger)
        reason = next((base.reason for base in bases if base.reason), "")
        failed, waiting = (
            [shown(each.title) for each in documents if each.state in states]
            for states in (("failed",), ("indexing", "retrying"))
        )
        if failed:
            yield INDEXING.fail(
                f"{len(failed)} are not indexed, so only their words are found: {', '.join(failed[:5])}. {reason}",
                f"Mend the embedding model. Then run `{MANAGE} model` again, which has them tried anew.",
            )
        if waiting:
            yield INDEXING.note(f"{len(waiting)} are not indexed yet: {', '.join(waiting[:5])}. {reason}".strip())
        if not (failed or waiting) and (ready := sum(each.state == "ready" for each in documents)):
            yield INDEXING.ok(f"{ready} can be searched by meaning.")
