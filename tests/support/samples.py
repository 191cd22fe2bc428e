"""Valid arguments for any tool, from its own schema."""


def sample_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    match schema["type"]:
        case "object":
            return {name: sample_of(schema["properties"][name]) for name in schema.get("required", [])}
        case "array":
            return [sample_of(schema["items"])]
        case "boolean":
            return True
        case "string":
            return "12"
    return schema.get("minimum", 1)
