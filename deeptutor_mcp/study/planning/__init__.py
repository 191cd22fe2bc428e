"""What to study next on a topic. It stores nothing."""
