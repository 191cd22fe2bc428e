"""What a model reads to take up studying again after 200 sessions, with `start_session` and with the plain tools."""

from benchmarks.rig import new_rig
from benchmarks.sessions import finish_sessions
from deeptutor_mcp.catalog.cleaning import compact

SESSIONS = 200


def main() -> None:
    with new_rig() as rig, rig.service() as (client, _):
        finish_sessions(client, rig.api, SESSIONS, cards=4, mistakes=1)
        (briefing,) = client.pages("start_session")
        assert briefing["result"]["sessions_finished"] == SESSIONS
        (notebook,) = client.call("list_notebooks")["notebooks"]
        # The least that shows the last debrief, which is on the notebook's last page, the mistakes and what is due.
        plain = {
            "list_notebooks": client.pages("list_notebooks"),
            "get_notebook": client.pages("get_notebook", notebook_id=notebook["id"]),
            "list_question_entries": client.pages("list_question_entries"),
            "practice_queue": client.pages("practice_queue"),
        }
    sizes = {tool: len(compact(pages)) for tool, pages in plain.items()}
    ours, theirs = len(compact(briefing)), sum(sizes.values())
    print(f"start_session  {ours} characters in 1 call")
    print(f"plain tools    {theirs} characters in {sum(map(len, plain.values()))} calls: {sizes}")
    print(f"ratio          1/{theirs / ours:.0f}")
