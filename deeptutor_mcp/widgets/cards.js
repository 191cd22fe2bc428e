// A round of cards. Each result is saved before the next card is shown, and the server's record is the truth.

const RESULTS = ["missed", "with_help", "free", "easy"];
// `shown` is show_cards' result, and `round` the server's latest word on the round.
let shown, round;
// A step is one asking of a card. A missed card gets another at the end.
let steps = [];
let place = 0;
let isRevealed = false;
let problem = null;

async function begin(result, drawn) {
  shown = result;
  const ids = shown.cards.map((card) => card.id);
  try {
    start(await ask({ cards: ids, began_at: shown.began_at }));
  } catch (error) {
    if (ids.length && !drawn) throw error;
    start({ ...shown, left_today: shown.due_in_all, cards: withHtml(shown.cards, drawn) });
    steps.forEach((step) => (step.isUnsure = true));
  }
}

function withHtml(cards, drawn) {
  return cards.map((card, number) => ({ results: [], days: {}, ...card, html: drawn?.cards[number] ?? {} }));
}

async function ask(for_widget) {
  const [reply, drawn] = await callTool("get_due_cards", { ...shown.asked, for_widget });
  return { ...reply, cards: withHtml(reply.cards, drawn) };
}

// What was answered before the widget was drawn again stays answered.
function start(state) {
  round = state;
  const answered = state.cards.flatMap((card) => card.results.map((result, earlier) => ({ card, result, earlier, isRecorded: true })));
  const open = [...state.cards.filter((card) => !card.results.length), ...state.cards.filter((card) => card.results.at(-1) === "missed")];
  steps = [...answered, ...open.map((card) => ({ card, earlier: card.results.length, days: card.days }))];
  [place, isRevealed, problem] = [answered.length, false, null];
}

// Reads what the server holds for a step. False if its card is gone.
async function check(step) {
  const state = await ask({ cards: [step.card.id], began_at: round.began_at });
  Object.assign(round, { left_today: state.left_today, tomorrow: state.tomorrow });
  const [card] = state.cards;
  if (card) Object.assign(step, { isUnsure: false, isRecorded: card.results.length > step.earlier, stored: card });
  return Boolean(card);
}

function go(to, revealed = false) {
  [place, isRevealed, problem] = [to, revealed, null];
  draw();
}

function skip(card) {
  const before = steps.slice(0, place).filter((step) => step.card === card).length;
  steps = steps.filter((step) => step.card !== card);
  go(place - before);
}

async function record(step, result) {
  // Only a result that was recorded can be replaced. Otherwise a correction would change an earlier one.
  if (step.isUnsure && !(await check(step))) return skip(step.card);
  step.isUnsure = true;
  const sent = { card: `id:${step.card.id}`, result, correction: step.isRecorded, session_id: shown.session_id };
  const [receipt] = await callTool("review_card", { ...sent, confirm: true });
  Object.assign(step, { result, isUnsure: !receipt.counted, isRecorded: step.isRecorded || receipt.counted });
  steps = steps.filter((other, number) => number <= place || other.card !== step.card);
  if (result === "missed" || step.isUnsure || place + 1 === steps.length) await check(step).catch(() => {});
  if (result === "missed") steps.push({ card: step.card, earlier: step.earlier + Boolean(step.isRecorded), days: step.stored?.days });
  const outcomes = steps.filter((each) => each.result).map((each) => `${each.card.id}: ${each.result}`);
  tellModel(`Cards answered and saved already, by id: ${outcomes.join(", ")}. get_study_history has them.`);
  go(place + 1);
}

function save(result) {
  return whileBusy(async () => {
    try {
      await record(steps[place], result);
    } catch (error) {
      if (error.code === "NOT_FOUND") return skip(steps[place].card);
      problem = failure(error, () => save(result));
      draw();
    }
  });
}

function nextRound() {
  return whileBusy(async () => {
    try {
      start(await ask({}));
    } catch (error) {
      problem = failure(error, nextRound, words.not_loaded);
    }
    draw();
  });
}

const mediaByName = new Map();

async function fetchMedia(media) {
  let data = "";
  for (let part = 0; ; part++) {
    const [about, drawn] = await callTool("get_due_cards", { for_widget: { media, part } });
    data += drawn.data;
    if (part + 1 >= about.parts) return `data:${about.type};base64,${data}`;
  }
}

async function loadMedia(element) {
  const name = element.dataset.media;
  if (!mediaByName.has(name)) mediaByName.set(name, fetchMedia(name));
  try {
    element.src = await mediaByName.get(name);
  } catch {
    mediaByName.delete(name);
    element.replaceWith(el("p", { className: "quiet" }, words.no_media));
  }
}

function face({ html, ...card }) {
  const options = Object.entries(html.options ?? card.options ?? {}).map(([label, option]) =>
    el("div", { className: "row" }, el("b", {}, label), text(html.options && option, option)),
  );
  const senses = ["as_in", "not_meant"].filter((name) => card[name]);
  const sense = senses.map((name) => el("div", { className: "row quiet" }, el("b", {}, words[name]), text(html[name], card[name])));
  const back = el(
    "div",
    { className: "back first", tabIndex: -1 },
    text(html.filled ?? html.back, card.back, "large"),
    (html.example || card.example) && text(html.example, card.example, "quiet"),
  );
  const reveal = ({ target }) => target.closest("audio") || go(place, true);
  const parts = [text(html.front, card.front, "large"), ...sense, ...options, isRevealed && back];
  return el("div", { className: `card ${isRevealed ? "" : "closed"}`, onclick: isRevealed ? null : reveal }, parts);
}

function interval(days) {
  if (days === undefined) return "";
  if (days < 60) return days ? say("in_days", days) : words.soon;
  return days < 730 ? say("in_months", Math.round(days / 30.4)) : say("in_years", (days / 365).toFixed(1));
}

function choices(step) {
  if (problem) return [problem];
  if (!isRevealed) return [button(words.reveal, () => go(place, true), "main"), el("p", { className: "quiet keys" }, words.reveal_keys)];
  if (!shown.can_save) return [button(words.next, () => go(place + 1), "main")];
  const buttons = RESULTS.map((result) => button([words[result], el("small", {}, interval(step.days?.[result]))], () => save(result), result));
  const saved = step.result && el("p", { className: "quiet" }, say("saved_as", words[step.result]));
  return [el("div", { className: "four" }, buttons), saved, el("p", { className: "quiet keys" }, words.rating_keys)];
}

function whatIsNext() {
  if (problem) return [problem];
  if (round.left_today && shown.can_save) return [button(say("next_round", round.left_today), nextRound, "main")];
  if (round.left_today) return [];
  return [el("p", {}, words.today_done, " ", round.tomorrow ? say("tomorrow", round.tomorrow) : words.tomorrow_free)];
}

function summary() {
  const count = (result) => steps.filter((step) => !step.earlier && step.result === result).length;
  const tiles = RESULTS.map((result) => el("div", { className: `tile ${result}` }, el("b", {}, `${count(result)}`), words[result]));
  return [el("p", { className: "large first", tabIndex: -1 }, words.round_done), shown.can_save && el("div", { className: "four" }, tiles), ...whatIsNext()];
}

// A correction replaces a card's last result, so an earlier asking of it cannot be undone.
function canUndo() {
  const last = steps[place - 1];
  return last && shown.can_save && !steps.slice(place).some((step) => step.card === last.card && (step.result || step.isUnsure && step.earlier));
}

function draw() {
  const title = el("h1", {}, shown.subject ?? words.cards);
  if (shown.is_unknown) return show(title, el("p", {}, words.unknown_subject));
  if (round.is_empty) return show(title, el("p", {}, words.no_cards));
  if (!steps.length) return show(title, whatIsNext());
  const step = steps[place];
  show(
    heading(step?.card.subject ?? shown.subject ?? words.cards, place, steps.length),
    step ? [face(step.card), ...choices(step)] : summary(),
    !shown.can_save && el("p", { className: "quiet" }, words.read_only),
    canUndo() && button(words.undo, () => isBusy || go(place - 1, true), "small"),
  );
  main.querySelectorAll("[data-media]").forEach(loadMedia);
}

addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
  const canChoose = isRevealed && shown.can_save && !problem && place < steps.length && !(ctrlKey || metaKey || altKey);
  if (canChoose && RESULTS[key - 1]) save(RESULTS[key - 1]);
});
