"""Arguments from a tool's own schema: likely ones, awkward ones, and near misses."""

AWKWARD_TEXT = [
    "", " ", "0", "-1", "1e9", "9" * 18, "null", "true", "[]", "{}", ".", "..", "../x", "a/b", "a\\b", "%2F", "%",
    "%s{0}", "?a=b#c", "a:b:c", "*", "(", "\\", "'\"; --", "<b>&", "\x00", "a\r\nb", "\u202e\u200b", "😀", "熵",
    "ß", "٣", "²", "health", "index", "0001-01-01", "9999-12-31", "2026-02-30", "UTC", "Etc",
    "note:a:b@0", "1-0123456789abcdef",
]  # fmt: skip
AWKWARD_NUMBERS = [0, 1, -1, 2**31, 2**63, 10**30, 0.5, -0.0, 1e308, 1e-320]
WRONG_TYPES = [None, True, 7, 2.5, "text", [], [None], [[]], {}, {"a": {}}]


class Generator:
    def __init__(self, chance, known):
        """`known` has, by argument name, values that DeepTutor will find or accept."""
        self.chance = chance
        self.known = known

    def value(self, schema, name="", awkwardness=0.0):
        chance = self.chance
        is_awkward = chance.random() < awkwardness
        if "enum" in schema:
            return chance.choice(self.known.get(name) or schema["enum"])
        match schema["type"]:
            case "object" if "properties" in schema:
                required = schema.get("required", ())
                return {
                    each: self.value(child, each, awkwardness)
                    for each, child in schema["properties"].items()
                    if each in required or chance.random() < (awkwardness if each in ("cursor", "clear") else 0.5)
                }
            case "object":
                keys = [chance.choice(AWKWARD_TEXT) if is_awkward else "A", "B"]
                return {key: self.value(schema["additionalProperties"], "", awkwardness) for key in keys}
            case "array":
                count = chance.choice([0, 3]) if is_awkward else chance.choice([1, 2])
                return [self.value(schema["items"], name, awkwardness) for _ in range(min(count, schema["maxItems"]))]
            case "boolean":
                return name in ("confirm", "direct_dt_conversation") or chance.random() < 0.5
        if is_awkward:
            edges = [schema[key] for key in ("minimum", "maximum") if key in schema]
            return chance.choice(AWKWARD_TEXT if schema["type"] == "string" else AWKWARD_NUMBERS + edges * 3)
        if name in self.known:
            return chance.choice(self.known[name])
        if schema["type"] == "string":
            return f"{chance.choice(['fox', 'Limits', '导数'])} {chance.randrange(1000)}"
        return schema.get("minimum", 1) or chance.choice([0, 1])

    def near_miss(self, schema):
        """Likely arguments with one thing wrong, at any depth."""
        arguments = self.value(schema)
        places = list(places_in(arguments, schema)) or [(arguments, "extra", {})]
        holder, key, child = self.chance.choice(places)
        match self.chance.randrange(4):
            case 0 if child:
                del holder[key]
            case 1 if isinstance(holder, dict):
                holder[f"{key}s"] = holder.pop(key, None)
            case 2 if "maxLength" in child:
                holder[key] = "x" * (child["maxLength"] + 1)
            case _:
                holder[key] = self.chance.choice(WRONG_TYPES)
        return arguments

    def fullest(self, schema, name=""):
        """Likely arguments with every optional one present."""
        if "properties" in schema:
            names = [each for each in schema["properties"] if each not in ("cursor", "clear")]
            return {each: self.fullest(schema["properties"][each], each) for each in names}
        return [self.fullest(schema["items"], name)] if schema["type"] == "array" else self.value(schema, name)


def places_in(value, schema):
    """Each container, key and schema within a value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            child = schema.get("items") or schema.get("additionalProperties") or schema["properties"][key]
            yield value, key, child
            yield from places_in(value[key], child)
