import json
from functools import partial

import pytest
from mcp import MCPError, types

from tests.support.client import over_http


def ask(client, method, *arguments, **named):
    return client.portal.call(partial(getattr(client.client, method), *arguments, **named))


def completed(client, ref, name, value="", **context):
    return ask(client, "complete", ref, {"name": name, "value": value}, context or None).completion.values


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_resources_are_views_of_tools(service, api, mode):
    path, course_id = api.new_path(), api.new_course()
    views = {
        "deeptutor://status": ("deeptutor_status", {}),
        f"deeptutor://courses/{course_id}": ("get_course_state", {"course_id": course_id}),
        f"deeptutor://paths/{path['path_id']}": ("get_mastery_path", {"path_id": path["path_id"]}),
        "deeptutor://memory/L3/preferences": ("get_deeptutor_memory_doc", {"layer": "L3", "key": "preferences"}),
    }
    with over_http(f"{service.url}/mcp", service.key, mode=mode) as client:
        assert set(views) <= {each.uri for each in ask(client, "list_resources").resources}
        for uri, (tool, arguments) in views.items():
            assert json.loads(ask(client, "read_resource", uri).contents[0].text) == client.call(tool, **arguments)
        for uri in ("deeptutor://paths/missing", "deeptutor://paths/%2E%2E", "deeptutor://other"):
            with pytest.raises(MCPError):
                ask(client, "read_resource", uri)
        template = types.ResourceTemplateReference(uri="deeptutor://paths/{path_id}")
        assert completed(client, template, "path_id", path["name"][2:]) == [path["path_id"]]
        assert completed(
            client, types.ResourceTemplateReference(uri="deeptutor://memory/{layer}/{key}"), "key", "p", layer="L2"
        ) == ["partner"]


def test_a_large_resource_leads_to_its_next_page(mcp, api):
    modules = [{"name": f"M{m}", "knowledge_points": [{"name": f"Point {m}.{p}"} for p in range(7)]} for m in range(20)]
    uri = (
        f"deeptutor://paths/{api.post('/api/mastery-paths/topics', name='Long', goal='G', modules=modules)['path_id']}"
    )
    names = []
    while uri:
        page, more = (json.loads(each.text) for each in ask(mcp, "read_resource", uri).contents)
        names, uri = names + [module["name"] for module in page["map"]["modules"]], more["next_uri"]
    assert names == [module["name"] for module in modules]


def test_prompts(mcp):
    assert [each.name for each in ask(mcp, "list_prompts").prompts] == [
        "study_session",
        "review_mistakes",
        "prepare_for_exam",
    ]
    text = ask(mcp, "get_prompt", "prepare_for_exam", {"topic": 'C++ "x"\n{y}', "days": ""}).messages[0].content.text
    assert json.loads(text.rpartition("arguments: ")[2]) == {"topic": 'C++ "x"\n{y}'}
    with pytest.raises(MCPError, match="topic is required"):
        ask(mcp, "get_prompt", "prepare_for_exam", {})
    assert completed(mcp, types.PromptReference(name="study_session"), "subject", "calc") == ["Calculus (sample)"]


def test_resources_and_prompts_obey_the_callers_rights(serve, owner, manage, connection, api):
    key = manage(
        "add",
        "narrow",
        "--tools",
        "courses,history,study",
        "--read-only",
        "--workspace",
        api.new_workspace(),
        **connection,
    )
    with over_http(f"{serve(**owner).base_url}/mcp", key) as client:
        assert ask(client, "list_resources").resources == []
        assert [each.name for each in ask(client, "list_resource_templates").resource_templates] == ["course", "path"]
        assert [each.name for each in ask(client, "list_prompts").prompts] == ["prepare_for_exam"]
        assert completed(client, types.ResourceTemplateReference(uri="deeptutor://memory/{layer}/{key}"), "key") == []
        for method, name in (
            ("read_resource", "deeptutor://status"),
            ("read_resource", "deeptutor://memory/L2/chat"),
            ("get_prompt", "study_session"),
        ):
            with pytest.raises(MCPError, match="This connection"):
                ask(client, method, name)


def test_completing_a_subject_leaves_the_session_in_progress_alone(pupil):
    for subject in ("French", "Physics"):
        pupil.write("set_study_goal", subject=subject, goal="Learn it")
    pupil.call("start_session", subject="French")
    assert set(completed(pupil, types.PromptReference(name="study_session"), "subject", "")) == {"French", "Physics"}
    assert pupil.call("get_progress")["subject"] == "French"
