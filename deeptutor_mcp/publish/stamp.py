"""Tells an entry that the learner deleted in DeepTutor from one that DeepTutor has lost.

The stamp is a number that both sides keep. DeepTutor has it in the name of an empty category, which lies in the same
database as the entries, so a restore takes both back together. Each delivery sets a higher stamp. While DeepTutor
shows the stamp that the ledger expects, an entry that was confirmed earlier and is missing now was deleted.

Each ledger has a stamp of its own, under a random name called its `author`. If another author's stamp moves, a second
installation is writing to the same DeepTutor.
"""

import logging
import re
import time
from collections.abc import Sequence

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.publish.categories import (
    Category,
    create_category,
    list_categories,
    recognise_categories,
    rename_category,
)
from deeptutor_mcp.publish.destination import Destination, UnexpectedStampError
from deeptutor_mcp.study.ledger import copies
from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, COPY_STATE, CopyState, copy_state
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.upstream.api import Api

logger = logging.getLogger(__name__)

# The tilde puts the category at the end of DeepTutor's list.
_CATEGORY_NAME = "~ deeptutor-mcp sync mark {author}-{number}"
_STAMP = re.compile(r"~ deeptutor-mcp sync mark (?P<author>[0-9a-f]{8})-(?P<number>[0-9]{1,18})")


class ShownStamps:
    """The stamps among DeepTutor's categories, compared with those that a ledger's state expects."""

    def __init__(self, state: CopyState, categories: Sequence[Category]) -> None:
        # 0 and None if DeepTutor has no stamp of this ledger.
        self.own = 0
        self.own_category_id: int | None = None
        self.others: dict[str, int] = {}
        for category in categories:
            match = _STAMP.fullmatch(category.name)
            if match and match["author"] == state.author:
                self.own = int(match["number"])
                self.own_category_id = category.id
            elif match:
                self.others[match["author"]] = int(match["number"])
        self.is_own_behind = self.own < state.stamp
        self.is_own_ahead = self.own > state.stamp and self.own != state.next_stamp
        self.has_another_moved = any(
            number > state.other_stamps.get(author, 0) for author, number in self.others.items()
        )


def is_stamp(category_name: str) -> bool:
    return _STAMP.fullmatch(category_name) is not None


def choose_next_stamp(ledger: Transaction) -> CopyState:
    """Choose and save the stamp that DeepTutor gets next.

    The number is the time, so that a ledger which was restored never gives out a number for the second time.
    """
    state = copy_state(ledger)
    if state.next_stamp <= state.stamp:
        state.next_stamp = max(state.stamp + 1, round(time.time() * 1000))
        COPY_STATE.save(ledger, state)
    return state


async def set_next_stamp(api: Api, state: CopyState, categories: Sequence[Category]) -> None:
    name = _CATEGORY_NAME.format(author=state.author, number=state.next_stamp)
    category_id = ShownStamps(state, categories).own_category_id
    if category_id:
        await rename_category(api, category_id, name)
    else:
        await create_category(api, name)


async def check_stamps(destination: Destination, state: CopyState, categories: Sequence[Category]) -> None:
    """Check that DeepTutor has the stamps that `state` expects. If not, adjust the ledger and raise."""
    shown = ShownStamps(state, categories)
    if shown.is_own_behind or shown.is_own_ahead or shown.others != state.other_stamps:
        await destination.write(_take_in_stamps, categories)
        raise UnexpectedStampError


async def require_the_same_deeptutor(destination: Destination, state: CopyState) -> None:
    """Raise unless DeepTutor and its user are those that the ledger was kept for.

    A new address or user is accepted if our data is there. Otherwise the ledger is held (`is_held`): it exchanges
    nothing until the owner accepts the change.
    """
    await destination.confirm_account()
    if state.target == destination.target and not state.is_held:
        return
    if state.target in (None, destination.target) or await _has_our_copy(destination, state):
        await destination.write(copies.change_copy_state, target=destination.target, is_held=False)
        return
    if not state.is_held:
        logger.error("The settings name another DeepTutor or user than the ledger was kept for. Run the doctor.")
        await destination.write(copies.change_copy_state, is_held=True)
    raise ToolError(
        Code.DEEPTUTOR_UNREACHABLE,
        "The service is now set to another DeepTutor or user than this study record was kept for, so nothing is "
        f"exchanged with it. The owner should run `{MANAGE} doctor`.",
    )


async def _has_our_copy(destination: Destination, state: CopyState) -> bool:
    """Whether DeepTutor shows our stamp. A ledger that has set no stamp yet goes by its categories, if it has any."""
    categories = await list_categories(destination.api)
    if state.stamp:
        return ShownStamps(state, categories).own > 0
    ours = await destination.ledger.read(CATEGORY_COPIES.where)
    listed = {(category.id, category.name) for category in categories}
    return not ours or any((copy.category_id, copy.name) in listed for copy in ours)


def _take_in_stamps(ledger: Transaction, categories: Sequence[Category]) -> None:
    state = copy_state(ledger)
    shown = ShownStamps(state, categories)
    state.other_stamps = shown.others
    if shown.is_own_ahead:
        _after_falling_behind(ledger, state, shown.own)
    elif shown.has_another_moved:
        _after_another_has_written(ledger, state)
    if shown.is_own_behind:
        _after_a_restore(ledger, state, shown.own)
        recognise_categories(ledger, categories)
    COPY_STATE.save(ledger, state)


def _after_a_restore(ledger: Transaction, state: CopyState, shown: int) -> None:
    """Handle a DeepTutor that has gone back to the stamp `shown`: send again all that it was given later."""
    logger.warning("DeepTutor has lost study data, or was restored. It is being given that data again.")
    copies.send_again_after(ledger, shown)
    _have_every_entry_checked_again(ledger, state)
    state.stamp = shown
    state.next_stamp = 0


def _after_falling_behind(ledger: Transaction, state: CopyState, shown: int) -> None:
    """Handle a stamp in DeepTutor that is ahead of ours, by going on as a new author.

    Either this ledger was restored, or a duplicate of it runs elsewhere. In that case the old author's stamp will move
    again. Other stamps may be this installation's own, from after the backup, so they too count only once they move.
    """
    logger.warning("The ledger is older than its copy in DeepTutor. Run the doctor.")
    copies.send_notebooks_and_chats_again(ledger)
    copies.adopt_every_delivery(ledger)
    _have_every_entry_checked_again(ledger, state)
    state.other_stamps[state.author] = shown
    state.author = copies.new_author()
    state.stamp = 0
    state.next_stamp = 0


def _after_another_has_written(ledger: Transaction, state: CopyState) -> None:
    if not state.is_shared(time.time()):
        logger.warning("Another installation is writing study data to the same DeepTutor. Run the doctor.")
        # The other installation may have changed our copy before it knew of us.
        copies.send_notebooks_and_chats_again(ledger)
        _have_every_entry_checked_again(ledger, state)
    state.other_wrote_at = time.time()


def _have_every_entry_checked_again(ledger: Transaction, state: CopyState) -> None:
    copies.doubt_every_entry(ledger)
    state.must_read_all = True
