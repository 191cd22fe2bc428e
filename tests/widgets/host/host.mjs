// A chat app, as far as a widget can tell: the reference bridge between a sandboxed frame and the real service.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; media-src data:";

window.openWidget = async ({ url, key, isModern, tool, sent, context, passesMeta }) => {
  const host = (window.host = { toldModel: [], toWidget: [], calls: [], failures: 0, lostReplies: 0, messages: [] });
  const client = new Client({ name: "host", version: "1" }, isModern ? { versionNegotiation: { mode: "auto" } } : {});
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const passOn = (reply) => {
    host.toWidget.push(reply);
    return passesMeta ? reply : { ...reply, _meta: undefined };
  };
  const { tools } = await client.listTools();
  const uri = tools.find((each) => each.name === tool)._meta.ui.resourceUri;
  const [resource] = (await client.readResource({ uri })).contents;
  const result = await client.callTool({ name: tool, arguments: sent });

  host.redraw = () => draw(host, client, resource, result, passOn, context);
  await host.redraw();
  return { version: client.getNegotiatedProtocolVersion(), forModel: [result.content, result.structuredContent] };
};

// As when the chat is opened again: a new frame is given the first result.
async function draw(host, client, resource, result, passOn, context) {
  await host.bridge?.close();
  const frame = document.createElement("iframe");
  frame.sandbox = "allow-scripts";
  frame.style = "display: block; width: 100%; border: 0";
  document.body.replaceChildren(frame);
  const offers = { serverTools: {}, updateModelContext: { text: {} }, message: { text: {} } };
  const bridge = (host.bridge = new AppBridge(null, { name: "host", version: "1" }, offers, { hostContext: context }));
  bridge.oncalltool = async (params) => {
    host.calls.push(params);
    if (host.failures-- > 0) throw new Error("The network is down.");
    const reply = await client.callTool(params);
    if (host.lostReplies-- > 0) throw new Error("The reply was lost.");
    return passOn(reply);
  };
  bridge.oninitialized = () => {
    bridge.sendToolInput({ arguments: {} });
    if (!host.usesChatGptGlobals) bridge.sendToolResult(passOn(result));
  };
  bridge.onmessage = async ({ content }) => (host.messages.push(content[0].text), {});
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  bridge.onupdatemodelcontext = async ({ content }) => (host.toldModel.push(content[0].text), {});
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  const globals = { toolOutput: result.structuredContent, toolResponseMetadata: { mcp_tool_result: result } };
  const setGlobals = host.usesChatGptGlobals ? `<script>window.openai = ${JSON.stringify(globals)}</script>` : "";
  const head = `<head><meta http-equiv="Content-Security-Policy" content="${POLICY}">${setGlobals}`;
  frame.srcdoc = resource.text.replace("<head>", () => head);
}
