"""A scripted OpenAI-compatible server in the model's place. It shows what reaches a prompt, and nothing more."""

import asyncio
import json
import re
import threading
import zlib

from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

DIMENSIONS = 256
QUESTION = {"id": "level", "prompt": "Which level?", "options": [{"label": "Easy"}, {"label": "Hard"}]}


def embedding_of(text):
    vector = [0.001] * DIMENSIONS
    for word in re.findall(r"[a-z0-9]+|[\u4e00-\u9fff]", text.lower()):
        vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return vector


def _verdict_on(item):
    """An answer is right, unless it holds [incorrect], [partial] or [ungraded]."""
    result = next(iter(re.findall(r"\[(incorrect|partial|ungraded)\]", item["answer"])), "correct")
    return {"question_id": item["question_id"], "result": result, "confidence": 1, "feedback": "Scripted verdict."}


class ScriptedModel:
    """A turn's message steers it: [ask] asks the learner, [slow] waits for `released`, and [fail] is refused."""

    def __init__(self):
        self.url = None
        self.prompts = []
        self.is_broken = False
        self.released = threading.Event()
        self.held_embeddings = 0
        # How many texts each request for embeddings had.
        self.batch_sizes = []
        # Any text with this in it is refused.
        self.unembeddable = None
        routes = {"/v1/chat/completions": self._chat, "/v1/embeddings": self._embed}
        self.app = Starlette(routes=[Route(path, handler, methods=["POST"]) for path, handler in routes.items()])

    def configure(self, home):
        def service(url, **model):
            models = [{"id": "m", "name": "scripted", "model": "scripted"} | model]
            profile = {"id": "p", "name": "P", "binding": "custom", "base_url": url, "api_key": "k", "models": models}
            return {"active_profile_id": "p", "active_model_id": "m", "profiles": [profile]}

        services = {
            "llm": service(f"{self.url}/v1"),
            "embedding": service(f"{self.url}/v1/embeddings", dimension=str(DIMENSIONS)),
        }
        (home / "data/user/settings").mkdir(parents=True, exist_ok=True)
        (home / "data/user/settings/model_catalog.json").write_text(json.dumps({"version": 1, "services": services}))

    async def _hold(self):
        for _ in range(1200):
            if self.released.is_set():
                return
            await asyncio.sleep(0.05)

    async def _embed(self, request):
        texts = (await request.json())["input"]
        texts = [texts] if isinstance(texts, str) else texts
        self.batch_sizes.append(len(texts))
        if self.unembeddable and any(self.unembeddable in text for text in texts):
            return JSONResponse({"error": {"message": "The scripted model refuses."}}, 400)
        if "[slow]" in texts[0]:
            self.held_embeddings += 1
            await self._hold()
        data = [{"object": "embedding", "index": n, "embedding": embedding_of(text)} for n, text in enumerate(texts)]
        return JSONResponse({"object": "list", "model": "scripted", "data": data, "usage": {"total_tokens": 1}})

    async def _chat(self, request):
        body = await request.json()
        prompt = "\n".join(str(message.get("content")) for message in body["messages"])
        self.prompts.append(prompt)
        is_turn = bool(body.get("tools"))
        if self.is_broken or (is_turn and "[fail]" in prompt):
            return JSONResponse({"error": {"message": "The scripted model refuses."}}, 400)
        if is_turn and "[slow]" in prompt:
            await self._hold()
        message = {"role": "assistant"} | self._reply(prompt, body["messages"], is_turn)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": "c", "created": 1, "model": "scripted"}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return JSONResponse(head | {"object": "chat.completion", "choices": [choice]})
        choices = [{"index": 0, "delta": message}, {"index": 0, "delta": {}, "finish_reason": finish}]
        chunks = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [each]}) for each in choices]
        return StreamingResponse(
            (f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]), media_type="text/event-stream"
        )

    def _reply(self, prompt, messages, is_turn):
        results = [str(message["content"]) for message in messages if message["role"] == "tool"]
        if is_turn and len(results) < prompt.count("[ask]"):
            return self._tool_call("ask_user", {"questions": [QUESTION]}, len(results))
        if is_turn and "[bank]" in prompt and not results:
            return self._tool_call("question_bank", {"action": "list"}, 0)
        if "verdicts" in prompt and not is_turn:
            return {"content": json.dumps({"verdicts": list(map(_verdict_on, json.loads(messages[1]["content"])))})}
        if citeable := re.search(r"# Chunk-local citeable refs\n((?:- .*\n)+)", prompt):
            refs = [line[2:] for line in citeable[1].splitlines()]
            return {
                "content": json.dumps(
                    {"facts": [{"text": f"Scripted fact about {ref}", "refs": [ref]} for ref in refs]}
                )
            }
        return {"content": " ".join(["Scripted answer.", *results])}

    def _tool_call(self, name, arguments, number):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
