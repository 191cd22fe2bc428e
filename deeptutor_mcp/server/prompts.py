"""Ready-made opening messages that a learner can pick in a chat app.

A prompt only tells the model which tools to call. The teaching rules come from the tools, because some apps never show
prompts.
"""

from dataclasses import dataclass

from mcp import MCPError, types

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.tools import CATALOG

MAX_ARGUMENT_CHARS = 160

_SUBJECT = types.PromptArgument(name="subject", description="Leave it empty for the most recent one")


@dataclass(frozen=True)
class Prompt:
    definition: types.Prompt
    # A caller is offered the prompt only if it may use all of these tools.
    tools: tuple[str, ...]
    text: str


PROMPTS = (
    Prompt(
        types.Prompt(name="study_session", title="Study", description="Carry on from last time.", arguments=[_SUBJECT]),
        ("start_session", "finish_session"),
        "Tutor me. Call start_session, tell me in two sentences where we left off, and follow its rules and agenda. "
        "When I end the session, save it with finish_session.",
    ),
    Prompt(
        types.Prompt(
            name="review_mistakes",
            title="Review my mistakes",
            description="Retry what went wrong.",
            arguments=[_SUBJECT],
        ),
        ("list_misconceptions", "review_card"),
        "Go through my open misconceptions from list_misconceptions, those that came back most first. Ask me each "
        "question again without showing the answer, then a variation. Record each result with review_card and the "
        "mistake's entry_id.",
    ),
    Prompt(
        types.Prompt(
            name="prepare_for_exam",
            title="Prepare for an exam",
            description="Plan the days left and begin with the weakest point.",
            arguments=[
                types.PromptArgument(
                    name="topic", description="A path, course or subject, by name or id", required=True
                ),
                types.PromptArgument(name="days", description="Days until the exam"),
            ],
        ),
        ("create_study_plan", "generate_revision_checklist", "explain_topic"),
        "Help me prepare for an exam. Ask how many days and minutes a day I have, unless I say below. Show me the "
        "days that create_study_plan gives, and what does not fit into them. Then begin on the first item of "
        "generate_revision_checklist, with the material from explain_topic.",
    ),
)


def prompts_for(caller: Caller) -> dict[str, Prompt]:
    return {each.definition.name: each for each in PROMPTS if all(CATALOG.allows(caller, tool) for tool in each.tools)}


def render_prompt(caller: Caller, name: str, sent: dict[str, str]) -> types.GetPromptResult:
    prompt = prompts_for(caller).get(name)
    if prompt is None:
        raise MCPError(types.INVALID_PARAMS, "This connection has no such prompt. Take a name from the prompt list.")
    declared = {argument.name: argument for argument in prompt.definition.arguments or ()}
    arguments = {name: value.strip() for name, value in sent.items() if value.strip()}
    required = {name for name, argument in declared.items() if argument.required}
    has_right_names = required.issubset(arguments) and set(arguments).issubset(declared)
    if not has_right_names or any(len(each) > MAX_ARGUMENT_CHARS for each in arguments.values()):
        needs = f"{name} takes {', '.join(declared)}{''.join(f'; {each} is required' for each in required)}"
        raise MCPError(types.INVALID_PARAMS, f"{needs}. Each has at most {MAX_ARGUMENT_CHARS} characters.")
    text = prompt.text
    if arguments:
        text += f"\n\nUse these arguments: {compact(arguments)}"
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=prompt.definition.description, messages=[message])
