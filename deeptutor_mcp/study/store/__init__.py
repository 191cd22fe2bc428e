"""How study data lies in DeepTutor. Nothing else in `study` sends a request or reads a marker."""
