"""Valid arguments for any tool, from its own schema."""


def sample_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    match schema["type"]:
        case "object":
            # A card with no cloze needs its back.
            needed = schema.get("required", [])
            if "front" in needed:
                needed = [*needed, "back"]
            return {name: sample_of(schema["properties"][name]) for name in needed}
        case "array":
            return [sample_of(schema["items"])]
        case "boolean":
            return True
        case "string":
            return "12"
    return schema.get("minimum", 1)
