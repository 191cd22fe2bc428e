import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { MCP_URL, MCP_KEY } = process.env;
const client = new Client({ name: "test", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${MCP_KEY}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(MCP_URL), { requestInit }));
const { tools } = await client.listTools();
const created = await client.callTool({ name: "create_notebook", arguments: { name: "From a peer", confirm: true } });
const readings = await client.callTool({ name: "list_reading_materials" });
console.log(JSON.stringify([tools.length, created.structuredContent, readings.structuredContent]));
await client.close();
