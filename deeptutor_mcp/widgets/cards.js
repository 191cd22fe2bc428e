// A round of cards. Each result is saved before the next card is shown.

const RESULTS = ["missed", "with_help", "free"];
let round, cards;
let place = 0;
let isRevealed = false;
let isSaving = false;
let problem = null;

async function begin(result, drawn) {
  round = result;
  if (drawn || !round.cards.length) {
    const plain = new Map(round.cards.map((card) => [card.id, card]));
    cards = (drawn?.cards ?? []).map((html) => ({ ...plain.get(html.id), id: html.id, html }));
    return;
  }
  // The host passed on nothing but what the model sees.
  const [due] = await callTool("get_due_cards", { ...round.asked, show_answers: true });
  const ids = new Set(round.cards.map((card) => card.id));
  const all = [...due.cards, ...due.mistakes, ...(due.questions ?? [])];
  cards = all.filter((card) => ids.has(card.id)).map((card) => ({ ...card, html: {} }));
}

function go(to, revealed = false) {
  [place, isRevealed, problem] = [to, revealed, null];
  draw();
}

async function save(result) {
  if (isSaving) return;
  const card = cards[place];
  // Only a result that was recorded can be replaced. Otherwise a correction would change an earlier one.
  const sent = { card: `id:${card.id}`, result, correction: card.isRecorded, session_id: round.session_id };
  isSaving = true;
  main.ariaBusy = "true";
  try {
    const [receipt] = await callTool("review_card", { ...sent, confirm: true });
    card.isRecorded ||= receipt.counted !== false;
    card.result = result;
    const outcomes = cards.filter((each) => each.result).map((each) => `${each.id}: ${each.result}`);
    tellModel(`Cards answered and saved already, by id: ${outcomes.join(", ")}. get_study_history has them.`);
    go(place + 1);
  } catch (error) {
    problem = failure(error, () => save(result));
    draw();
  } finally {
    isSaving = false;
    main.ariaBusy = "false";
  }
}

function face(card) {
  const options = Object.entries(card.html.options ?? card.options ?? {}).map(([label, option]) =>
    el("div", { className: "row" }, el("b", {}, label), text(card.html.options && option, option)),
  );
  const hasExample = card.html.example || card.example;
  const back = el(
    "div",
    { className: "back", tabIndex: -1 },
    text(card.html.back, card.back, "large"),
    hasExample && text(card.html.example, card.example, "quiet"),
  );
  back.classList.add("first");
  const onclick = isRevealed ? null : () => go(place, true);
  const parts = [text(card.html.front, card.front, "large"), ...options, isRevealed && back];
  return el("div", { className: `card ${isRevealed ? "" : "closed"}`, onclick }, parts);
}

function choices(card) {
  if (problem) return problem;
  if (!isRevealed) return button(words.reveal, () => go(place, true), "main");
  if (!round.can_save) return button(words.next, () => go(place + 1), "main");
  const buttons = RESULTS.map((result) => button(words[result], () => save(result), result));
  const saved = card.result && el("p", { className: "quiet" }, say("saved_as", words[card.result]));
  return [el("div", { className: "three" }, buttons), saved].flat();
}

function summary() {
  const count = (result) => cards.filter((card) => card.result === result).length;
  const tiles = RESULTS.map((result) => el("div", { className: `tile ${result}` }, el("b", {}, `${count(result)}`), words[result]));
  const left = round.due_in_all - cards.length;
  return [
    el("p", { className: "large first", tabIndex: -1 }, words.round_done),
    round.can_save && el("div", { className: "three" }, tiles),
    left > 0 && el("p", { className: "quiet" }, say("more_due", left)),
  ];
}

function draw() {
  if (!cards.length) return show(el("p", { className: "large" }, words.nothing_due));
  const card = cards[place];
  show(
    heading(card?.subject ?? round.subject ?? words.cards, place, cards.length),
    card ? [face(card), choices(card)].flat() : summary(),
    !round.can_save && el("p", { className: "quiet" }, words.read_only),
    place > 0 && round.can_save && button(words.undo, () => isSaving || go(place - 1, true), "small"),
  );
}

addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
  const canChoose = isRevealed && round.can_save && place < cards.length && !(ctrlKey || metaKey || altKey);
  if (canChoose && RESULTS[key - 1]) save(RESULTS[key - 1]);
});
