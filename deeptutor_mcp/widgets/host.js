// What every widget shares: talking to its host, its language and theme, and building elements.
"use strict";

const CALL_MS = 60000;
const DOUBLE_TAP_MS = 450;
const main = document.querySelector("main");
const waiting = new Map();
let nextId = 1;
let context = {};
let words = WORDS.en;
let hasBegun = false;
let isBusy = false;

function post(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

function request(method, params) {
  return new Promise((resolve, reject) => {
    const id = nextId++;
    waiting.set(id, { resolve, reject });
    setTimeout(() => waiting.delete(id) && reject(new Error("No answer")), CALL_MS);
    post({ id, method, params });
  });
}

// A tool's result, and what came with it for the widget alone. It throws for an error.
function opened(reply) {
  if (!reply.isError) return [reply.structuredContent.result, reply._meta?.deeptutor];
  const error = new Error("The tool failed");
  try {
    error.code = JSON.parse(reply.content[0].text).error.code;
  } catch {
    // It is the host's own error, then.
  }
  throw error;
}

async function callTool(name, sent) {
  return opened(await request("tools/call", { name, arguments: sent }));
}

// One thing at a time.
async function whileBusy(work) {
  if (isBusy) return;
  isBusy = main.ariaBusy = true;
  try {
    await work();
  } finally {
    isBusy = main.ariaBusy = false;
  }
}

// Some hosts never show this to the model, so the server has the outcome too.
function tellModel(text) {
  request("ui/update-model-context", { content: [{ type: "text", text }] }).catch(() => {});
}

function say(name, ...values) {
  return values.reduce((text, value) => text.replace("{}", () => value), words[name]);
}

function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Only `html` is markup, and the server has made that safe.
function text(html, plain, className = "") {
  const content = html === undefined ? { textContent: plain ?? "" } : { innerHTML: html };
  return el("div", { className: `text ${html === undefined ? "plain" : ""} ${className}`, dir: "auto", ...content });
}

function button(label, onclick, className = "") {
  return el("button", { type: "button", onclick, className }, label);
}

function heading(title, done, total) {
  const count = el("span", {}, `${Math.min(done + 1, total)} / ${total}`);
  return [el("header", {}, el("h1", {}, title), count), el("progress", { max: total, value: done, ariaLabel: title })];
}

// An error's own message is written for a model, and in English.
function explained(error) {
  return words.errors[error.code ?? "HOST"] ?? words.errors.OTHER;
}

function failure(error, retry, title = words.not_saved) {
  const why = el("p", { className: "quiet" }, explained(error));
  return el("div", { className: "problem", role: "alert" }, el("strong", {}, title), why, button(words.retry, retry, "main"));
}

// After a tap, another button often stands in the same place, and a second tap must not press it.
main.addEventListener("click", ({ target }) => {
  if (!target.closest("button, .closed")) return;
  main.style.pointerEvents = "none";
  setTimeout(() => (main.style.pointerEvents = ""), DOUBLE_TAP_MS);
}, true);

let lastKey = {};
addEventListener("keydown", (event) => {
  const isTyping = event.target.localName === "textarea" && (event.key !== "Enter" || event.shiftKey || event.isComposing);
  const isSecond = event.repeat || (event.key === lastKey.key && event.timeStamp - lastKey.timeStamp < DOUBLE_TAP_MS);
  lastKey = isTyping ? {} : event;
  if (isTyping || !isSecond || !/^(Enter| |[1-4])$/.test(event.key)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, true);

// The keyboard stays in the widget if it was there, and is never taken from the chat.
function show(...children) {
  main.replaceChildren(...children.flat().filter(Boolean));
  if (document.hasFocus()) (main.querySelector(".problem .main") ?? main.querySelector(".first, .main"))?.focus({ preventScroll: true });
}

function applyContext(changes) {
  context = { ...context, ...changes };
  const language = /^zh/i.test(context.locale ?? navigator.language) ? "zh" : "en";
  const root = document.documentElement;
  const hasChanged = words !== WORDS[language];
  words = WORDS[language];
  root.lang = words.lang;
  root.style.colorScheme = context.theme ?? "";
  for (const [name, value] of Object.entries(context.styles?.variables ?? {})) root.style.setProperty(name, value);
  if (hasBegun && hasChanged) draw();
}

async function receive(reply) {
  if (hasBegun) return;
  await whileBusy(async () => {
    try {
      await begin(...opened(reply));
      hasBegun = true;
      draw();
    } catch (error) {
      const why = el("p", { className: "problem", role: "alert" }, words.not_loaded, " ", explained(error));
      show(reply.isError ? why : failure(error, () => receive(reply), words.not_loaded));
    }
  });
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  if (data.method === "ui/notifications/tool-result") receive(data.params);
  else if (data.method === "ui/notifications/host-context-changed") applyContext(data.params);
  else if (data.method && "id" in data) post({ id: data.id, result: {} });
  else if (waiting.has(data.id)) {
    const { resolve, reject } = waiting.get(data.id);
    waiting.delete(data.id);
    if (data.error) reject(new Error(data.error.message));
    else resolve(data.result);
  }
});

// ChatGPT's first widget can miss the result's message.
function takeFromChatGpt() {
  const { toolOutput, toolResponseMetadata } = window.openai ?? {};
  if (toolOutput?.result) receive({ structuredContent: toolOutput, _meta: toolResponseMetadata });
}

addEventListener("openai:set_globals", takeFromChatGpt);
addEventListener("DOMContentLoaded", async () => {
  applyContext({});
  const appInfo = { name: "deeptutor-mcp", version: "1" };
  const greeting = request("ui/initialize", { protocolVersion: "2026-01-26", appInfo, appCapabilities: {} });
  takeFromChatGpt();
  applyContext((await greeting).hostContext);
  post({ method: "ui/notifications/initialized" });
  new ResizeObserver(() => {
    const height = Math.ceil(document.body.getBoundingClientRect().height);
    post({ method: "ui/notifications/size-changed", params: { height } });
  }).observe(document.body);
});
