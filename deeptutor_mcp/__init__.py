"""An MCP service for a learner's own DeepTutor."""

__version__ = "0.4.0"
