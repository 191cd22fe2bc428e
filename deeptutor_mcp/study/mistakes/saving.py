"""Saves a mistake as its own Question Bank entry, once."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.mistakes.labels import Labels
from deeptutor_mcp.study.mistakes.links import Links
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Mistake, PointKey
from deeptutor_mcp.study.store.formats import Debrief, MistakeNotes, Signature
from deeptutor_mcp.study.store.ids import first_mistake_key, is_derived, mistake_key
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_same_occasion
from deeptutor_mcp.text.likeness import is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

NO_ANSWER = "(no answer)"
RECENT = 100


class MistakeSaver:
    """Saves one call's mistakes. Those of a finish date from its debrief, however late the finish is repeated."""

    def __init__(self, study: Study, session: str | None, debrief: Debrief | None = None) -> None:
        self._study = study
        self._session = session
        self._debrief = debrief
        self._day, self._at = (debrief.day, debrief.at) if debrief else (study.today, study.now.timestamp())
        self._recent: list[Mistake] | None = None
        self._labels = Labels(study)
        self.links = Links(study)

    async def save(
        self, sent: NewMistake, point: PointKey | None, options: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """Save a mistake and return its receipt. Sent again with more detail, it gains what it lacked."""
        study = self._study
        if self._recent is None:
            self._recent = await bank.mistakes(study, RECENT)
        answer = sent.learner_answer if sent.learner_answer.strip() else NO_ANSWER
        texts = (trimmed(sent.question), answer, sent.correct_answer)
        key = mistake_key(study.subject.id, texts, self._session, self._at)
        stored = next((each for each in self._recent if each.key == key or self._is_same_event(each, texts)), None)
        stored = stored or await self._from_first_finish(key, texts)
        known = stored or bank.blank_mistake(study, key, *texts, options)
        signature = known.signature or Signature(study.client, self._day, self._session)
        point = known.point if known.point[1] or not point else point
        completed = replace(
            known,
            notes=MistakeNotes(
                known.notes.explanation or trimmed(sent.explanation or ""),
                known.notes.misconception or sent.misconception or "",
                known.notes.corrected if sent.corrected is None else sent.corrected or bool(known.notes.corrected),
            ),
            signature=replace(signature, session=signature.session or self._session),
            point=point,
            hints_used=max(known.hints_used, sent.hints_used or 0),
            conversation_id=known.conversation_id or await self.links.conversation_for(point[0]),
        )
        saved = await bank.save_mistake(study, completed)
        self._recent = [saved, *(each for each in self._recent if each.id != saved.id)]
        status = "saved" if stored is None else "already_saved" if saved is completed else "completed"
        receipt: dict[str, Any] = {"entry_id": str(saved.id), "status": status}
        if saved.notes.misconception and (similar := await self._labels.file(saved, self._recent)):
            receipt["similar_misconceptions"] = similar
        return receipt

    def _is_same_event(self, mistake: Mistake, texts: tuple[str, str, str]) -> bool:
        """Whether it is the same mistake on the same occasion. Two real session ids, or a finish, tell two apart."""
        signature, session = mistake.signature, self._session
        if not (signature and _says(mistake, texts)):
            return False
        if not is_same_occasion((signature.day, mistake.made_at), (self._day, self._at)):
            debrief = self._debrief if signature.session == session else None
            return debrief is not None and self._study.was_left_open(debrief, mistake.made_at)
        if session and signature.session == session:
            return True
        is_unsure = any(each is None or is_derived(each) for each in (session, signature.session))
        both_finishes = all(each and is_derived(each) for each in (session, signature.session))
        return is_unsure and not (both_finishes or (session and signature.session in self._study.sessions))

    async def _from_first_finish(self, key: str, texts: tuple[str, str, str]) -> Mistake | None:
        """The mistake as an earlier sending of this finish stored it, however many have come since."""
        debrief = self._debrief
        if debrief is None or debrief.write == self._study.write_id:
            return None
        if debrief.write is None:
            key = first_mistake_key(self._study.subject.id, texts, debrief.session)
        stored = await bank.entry_by_key(self._study.api, key)
        return stored if isinstance(stored, Mistake) and _says(stored, texts) else None


def _says(mistake: Mistake, texts: tuple[str, str, str]) -> bool:
    question, answer, correct = texts
    # Where case or punctuation is itself the mistake, only the very same answers make the same one.
    matches = is_same_text if loose(answer) == loose(correct) else is_alike
    return (
        is_alike(mistake.question, question)
        and matches(mistake.learner_answer, answer)
        and matches(mistake.correct_answer, correct)
    )
