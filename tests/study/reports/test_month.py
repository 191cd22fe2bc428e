"""A month of daily sessions under a moved clock, across the night on which New York's clocks go back."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

ZONE = ZoneInfo("America/New_York")
FIRST = datetime(2030, 10, 20, tzinfo=ZONE)
LONG_DAY = 14  # Sunday 3 November has 25 hours


@pytest.mark.exhaustive
def test_a_month(learner, clock):
    def set_clock(day, hour, minute=0):
        clock.set((FIRST + timedelta(days=day)).replace(hour=hour, minute=minute))

    set_clock(0, 12)
    client = learner.another("phone", timezone=ZONE.key)
    phases = [{"name": "Early", "until": "2030-11-02"}, {"name": "Late", "until": "2030-12-01"}]
    client.write("set_study_goal", subject="Words", deadline="2030-12-01", benchmark_weekday="sunday", phases=phases)
    client.write("log_cards", cards=[{"front": front, "back": "back"} for front in ("daily", "once", "dropped", "owl")])
    client.write("update_focus", move_on=["dropped"])
    statuses, due_on, benchmark_days = [], {"once": [], "dropped": []}, []
    for day in range(30):
        if day == LONG_DAY:
            set_clock(day, 4, 10)
            assert client.write("review_card", card="owl", result="free", session_id="night")["counted"]
        # Late enough to be tomorrow in UTC.
        set_clock(day, 23, 30)
        briefing = client.call("start_session")
        assert briefing["today"] == str((FIRST + timedelta(days=day)).date())
        assert briefing["goal"]["days_left"] == 42 - day
        assert briefing["goal"]["phase"]["name"] == ("Early" if day < LONG_DAY else "Late")
        assert "dropped" not in [card["front"] for card in briefing["plan"]["focus"]]
        for card in briefing["plan"]["review"]:
            due_on.get(card["front"], []).append(day)
        if briefing["plan"]["benchmark_day"]:
            benchmark_days.append(day)
            client.write("log_benchmark", measures=[{"name": "Score", "value": day}])
            assert not client.call("start_session")["plan"]["benchmark_day"]
        results = {"daily": "with_help" if day == 10 else "free"}
        results |= {0: {"once": "free", "dropped": "missed"}, LONG_DAY: {"owl": "free"}}.get(day, {})
        whole = {
            "report": "Same words",
            "debrief": "Every day",
            "card_results": [{"card": card, "result": result} for card, result in results.items()],
        }
        saved = client.write("finish_session", **whole, session_id=briefing["session_id"] if day % 2 else None)
        statuses.append(saved["card_results"][0]["status"])
        if day == LONG_DAY:
            assert not saved["card_results"][1]["counted"]
            set_clock(day + 1, 4, 20)
            retried = client.write("finish_session", **whole)
            assert retried["session_id"] == saved["session_id"]
            assert not (any(row["counted"] for row in retried["card_results"]))
            assert client.write("review_card", card="owl", result="free")["free_days"] == 2

    assert statuses == ["learning"] * 2 + ["secure"] * 8 + ["shaky"] + ["learning"] * 2 + ["secure"] * 17
    assert due_on["dropped"][0] == 1
    assert benchmark_days == [0, 7, 14, 21, 28]
    assert due_on["once"][0] == 2
    progress = client.call("get_progress")
    assert progress["sessions"]["total"] == 30
    assert progress["sessions"]["participation_streak_days"] == 30
    assert [row["measures"]["Score"] for row in progress["benchmarks"]] == benchmark_days
    set_clock(31, 12)
    assert client.call("get_progress")["sessions"]["participation_streak_days"] == 0
