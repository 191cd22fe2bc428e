from deeptutor_mcp.upstream.api import Api


async def study_material_ids(api: Api) -> set[str]:
    return set()
