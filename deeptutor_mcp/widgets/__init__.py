"""Cards, quizzes and progress inside a chat, as MCP Apps: plain HTML and script, with no build."""
