// What the widgets and the review page share: their language, building elements, and guarding against double taps.
"use strict";

const DOUBLE_TAP_MS = 450;
// The errors that a second try would only repeat.
const FINAL_ERRORS = ["FORBIDDEN", "NOT_FOUND", "INVALID_ARGUMENT", "CONFLICT"];
const main = document.querySelector("main");
let words = WORDS.en;
let isBusy = false;

function useLanguage(locale) {
  words = /^zh/i.test(locale) ? WORDS.zh : WORDS.en;
  document.documentElement.lang = words.lang;
}

// Runs the work, unless other work is under way. The buttons are dimmed meanwhile.
async function whileBusy(work) {
  if (isBusy) return;
  isBusy = true;
  main.ariaBusy = true;
  try {
    await work();
  } finally {
    isBusy = false;
    main.ariaBusy = false;
  }
}

function say(name, ...values) {
  return values.reduce((sentence, value) => sentence.replace("{}", () => value), words[name]);
}

function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Draws a stored text: its HTML, which the server has made safe, or else its plain words.
function text(html, plain, className = "") {
  if (html === undefined) return el("div", { className: `text plain ${className}`, dir: "auto", textContent: plain ?? "" });
  return el("div", { className: `text ${className}`, dir: "auto", innerHTML: html });
}

function button(label, onclick, className = "") {
  return el("button", { type: "button", onclick, className }, label);
}

function heading(title, done, total) {
  const count = el("span", {}, `${Math.min(done + 1, total)} / ${total}`);
  return [el("header", {}, el("h1", {}, title), count), el("progress", { max: total, value: done, ariaLabel: title })];
}

// Says what failed and why, and offers another try if that could work. The error's own message is written for a model.
function failure(error, retry, title = words.not_saved) {
  const why = el("p", { className: "quiet" }, words.errors[error.code] ?? words.errors.OTHER);
  const canRetry = retry && !FINAL_ERRORS.includes(error.code);
  return el("div", { className: "problem", role: "alert" }, el("strong", {}, title), why, canRetry && button(words.retry, retry, "main"));
}

// Replaces what is shown. The keyboard's focus moves along only if it was here, so it is never taken from the chat.
function show(...children) {
  main.replaceChildren(...children.flat().filter(Boolean));
  offerSpeech();
  const first = main.querySelector(".problem .main") ?? main.querySelector(".first, .main");
  if (document.hasFocus()) first?.focus({ preventScroll: true });
}

// After a tap, another button often stands in the same place, and a second tap must not press it.
main.addEventListener("click", ({ target }) => {
  if (!target.closest("button, .closed")) return;
  main.style.pointerEvents = "none";
  setTimeout(() => (main.style.pointerEvents = ""), DOUBLE_TAP_MS);
}, true);

// Likewise, a key that is held down or pressed twice in a moment counts once.
let lastKey = {};
addEventListener("keydown", (event) => {
  const isTyping = event.target.localName === "textarea" && (event.key !== "Enter" || event.shiftKey || event.isComposing);
  const isSecond = event.repeat || (event.key === lastKey.key && event.timeStamp - lastKey.timeStamp < DOUBLE_TAP_MS);
  lastKey = isTyping ? {} : event;
  if (isTyping || !isSecond || !/^(Enter| |z|[1-4])$/.test(event.key)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, true);
