"""The one way that results become text, so that they are measured as they are sent."""

import json

compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
