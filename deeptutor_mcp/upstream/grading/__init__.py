"""DeepTutor's own grader, for which it has no route."""
