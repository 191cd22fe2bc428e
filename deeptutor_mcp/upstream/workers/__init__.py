"""Work for which DeepTutor has no route. `serving`, `grading` and `retrieval` run under its interpreter."""
