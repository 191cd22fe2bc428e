"""What a lesson sends, for the tests of study."""

DAY = 86400
MISTAKE = {
    "question": "d/dx sin(3x)?",
    "learner_answer": "cos(3x)",
    "correct_answer": "3cos(3x)",
    "misconception": "Inner derivative",
}
FINISH = {"report": "We did the chain rule.", "debrief": "Two slips."}
TALK = [{"role": role, "content": f"Line {n}"} for n, role in enumerate(["assistant", "user"] * 2)]


def cards(*fronts):
    return [{"front": front, "back": f"{front} means"} for front in fronts]


def fronts(rows):
    return [row["front"] for row in rows]


def finish(client, number, **more):
    return client.write("finish_session", report=f"Session {number}", debrief=f"Debrief {number}", **more)


def study_for_days(client, clock):
    """Three sessions of Spanish that use most of what a ledger holds. Returns the last session's id."""
    client.write("set_study_goal", subject="Spanish", goal="Talk", new_cards_per_day=5)
    tagged = {"front": "g", "back": "b", "example": 'Tags: ["x"]', "tags": ["t"]}
    client.write("log_cards", cards=[*cards(*"abcdef"), tagged])
    client.write("log_benchmark", measures=[{"name": "Words", "value": 3}])
    for day in range(3):
        results = [{"card": "a", "result": "free"}, {"card": "b", "result": "missed" if day else "easy"}]
        mistakes = [MISTAKE | {"question": f"Day {day}", "corrected": True}]
        saved = finish(client, day, card_results=results, mistakes=mistakes, transcript=TALK, minutes_observed=5)
        clock.advance(DAY)
    client.write("edit_card", card="c", suspended=True)
    client.write("update_focus", move_on=["d"])
    client.write("edit_subject", subject="Spanish", name="Español")
    return saved["session_id"]
