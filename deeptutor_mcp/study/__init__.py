"""The study loop: what happens in any chat is kept in DeepTutor, and the next chat carries on from it."""
