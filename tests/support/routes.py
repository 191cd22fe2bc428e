"""The DeepTutor routes that the tools use."""

from deeptutor_mcp.doctor.deeptutor import routes_by_tool


def routes_in_use():
    return {route for routes in routes_by_tool().values() for route in routes}
