"""An MCP service for a learner's own DeepTutor."""

__version__ = "0.1.0"
