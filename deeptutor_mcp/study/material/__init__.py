"""Files that the learner brings, and cards that they take away."""
