"""Work on a learner's file, which is done in a process of its own, within limits."""
