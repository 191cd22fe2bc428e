// Talks to the chat app that shows a widget, as MCP Apps specifies. Each widget defines `begin` and `draw`.

const CALL_MS = 60000;
const FIRST_RESULT_MS = 500;
const awaitedReplies = new Map();
let nextId = 1;
let context = {};
let hasBegun = false;

function post(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

// Rejects if the chat app refuses the request, or does not answer in time.
function request(method, params) {
  const id = nextId++;
  return new Promise((resolve, reject) => {
    const fail = () => reject({ code: "HOST" });
    awaitedReplies.set(id, (reply) => (reply.error ? fail() : resolve(reply.result)));
    setTimeout(fail, CALL_MS);
    post({ id, method, params });
  }).finally(() => awaitedReplies.delete(id));
}

// Returns a tool's result, and what came with it for the widget alone. Throws the tool's error.
function unpack(reply) {
  if (!reply.isError) return [reply.structuredContent.result, reply._meta?.deeptutor];
  let code = "HOST";
  try {
    code = JSON.parse(reply.content[0].text).error.code;
  } catch {
    // An error that is not our JSON is the chat app's own.
  }
  throw { code };
}

async function callTool(name, sent) {
  return unpack(await request("tools/call", { name, arguments: sent }));
}

// Some chat apps never show this text to the model, so the server has the outcome too.
function tellModel(text) {
  request("ui/update-model-context", { content: [{ type: "text", text }] }).catch(() => {});
}

function applyContext(changes) {
  context = { ...context, ...changes };
  const wordsBefore = words;
  useLanguage(context.locale ?? navigator.language);
  const style = document.documentElement.style;
  style.colorScheme = context.theme ?? "";
  for (const [name, value] of Object.entries(context.styles?.variables ?? {})) style.setProperty(name, value);
  if (hasBegun && words !== wordsBefore) draw();
}

async function receive(reply) {
  if (hasBegun) return;
  await whileBusy(async () => {
    try {
      await begin(...unpack(reply));
      hasBegun = true;
      draw();
    } catch (error) {
      // A widget cannot repeat the call that drew it, so a failure of that call is final.
      const retry = reply.isError ? null : () => receive(reply);
      show(failure(error, retry, words.not_loaded));
    }
  });
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  if (data.method === "ui/notifications/tool-result") receive(data.params);
  else if (data.method === "ui/notifications/host-context-changed") applyContext(data.params);
  else if (!data.method) awaitedReplies.get(data.id)?.(data);
  else if ("id" in data) post({ id: data.id, result: {} });
});

// Takes the result from ChatGPT's own globals, because its first widget can miss the result's message.
function takeFromChatGpt() {
  const { toolOutput, toolResponseMetadata } = window.openai ?? {};
  const _meta = toolResponseMetadata?.mcp_tool_result?._meta ?? toolResponseMetadata;
  if (toolOutput?.result) receive({ structuredContent: toolOutput, _meta });
}

addEventListener("openai:set_globals", takeFromChatGpt);
addEventListener("DOMContentLoaded", async () => {
  applyContext({});
  setTimeout(takeFromChatGpt, FIRST_RESULT_MS);
  const appInfo = { name: "deeptutor-mcp", version: "1" };
  const greeting = await request("ui/initialize", { protocolVersion: "2026-01-26", appInfo, appCapabilities: {} });
  applyContext(greeting.hostContext);
  post({ method: "ui/notifications/initialized" });
  new ResizeObserver(() => {
    const height = Math.ceil(document.body.getBoundingClientRect().height);
    post({ method: "ui/notifications/size-changed", params: { height } });
  }).observe(document.body);
});
