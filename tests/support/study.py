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
