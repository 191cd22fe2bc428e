"""Checks, what chats observe of knowledge points, and how ready the learner is."""
