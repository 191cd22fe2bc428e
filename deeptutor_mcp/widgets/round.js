// A round of cards, for the chat widget and the review page. Each of them defines a `host` with:
//   title(card)           the heading above the card, or above the round's end
//   includes(card)        whether the card is in the subject that the learner chose
//   deal(isAhead)         gets cards from the server, and passes them to `takeCards`
//   counts()              resolves to the server's counts for today and tomorrow
//   answerId()            an id that no other answer has
//   save(answer, isUndo)  resolves once the answer, or taking it back, cannot be lost
//   onChange()            is told when the answers have changed
//   mediaAddress(name)    resolves to the address of a picture or a sound
//   tools(card)           further buttons for the card
//   countsFailure(error)  what to show when the counts could not be had

const RESULTS = ["missed", "hard", "free", "easy"];
const round = {
  // By id: the cards in the queue, and those that Undo may bring back.
  cards: new Map(),
  // The ids of the cards to ask, in order. A missed card joins the end again.
  queue: [],
  // How many more cards of this round the server has yet to send.
  stillToCome: 0,
  // The answers that stand, oldest first. Each has an `id`, a `card` and a `result`.
  answers: [],
  // The server's counts, or null if there has been an answer since it gave them.
  counts: null,
  canSave: true,
};
// The id of the card whose back is showing.
let revealedCard = null;
let problem = null;

function randomId() {
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

function cardsToAsk() {
  return round.queue.map((id) => round.cards.get(id)).filter(host.includes);
}

function answersInView() {
  return round.answers.filter((answer) => host.includes(round.cards.get(answer.card) ?? {}));
}

// Puts the server's cards in place of the queue, or of the part of the queue that `isReplaced` picks.
function takeCards(dealt, isReplaced = () => true) {
  const kept = round.queue.filter((id) => !isReplaced(round.cards.get(id)));
  for (const card of dealt.cards) round.cards.set(card.id, card);
  const open = dealt.cards.filter((card) => !card.is_answered).map((card) => card.id);
  round.queue = [...new Set([...open, ...kept])];
  round.counts = dealt.counts;
  round.stillToCome = 0;
}

// Takes the intervals for a card's buttons from the receipt of its latest answer.
function takeIntervals(cardId, days) {
  const card = round.cards.get(cardId);
  if (card) card.days = days;
}

function leaveQueue(card) {
  round.queue = round.queue.filter((id) => id !== card.id);
  round.counts = null;
}

// Runs one step of the round and draws the outcome. After a failure, "Try again" runs the same step again.
async function step(work, title) {
  await whileBusy(async () => {
    problem = null;
    try {
      await work();
    } catch (error) {
      if (error.code === "FORBIDDEN") round.canSave = false;
      else problem = failure(error, () => step(work, title), title);
    }
    draw();
  });
}

async function rate(card, result) {
  // The id is made once, so the server knows a second try for the same answer.
  const answer = { id: host.answerId(), card: card.id, result };
  await step(async () => {
    const daysBefore = card.days;
    card.days = {};
    const isGone = round.canSave && !(await saveUnlessGone(answer, false));
    leaveQueue(card);
    revealedCard = null;
    if (isGone) return;
    round.answers.push({ ...answer, daysBefore });
    if (result === "missed") round.queue.push(card.id);
    host.onChange();
  });
  await countIfDone();
}

async function undo() {
  const answer = answersInView().at(-1);
  const card = round.cards.get(answer.card);
  await step(async () => {
    card.days = answer.daysBefore ?? {};
    const isGone = !(await saveUnlessGone(answer, true));
    round.answers = round.answers.filter((each) => each !== answer);
    leaveQueue(card);
    if (!isGone) round.queue.unshift(card.id);
    // A card can be suspended unseen, and Undo must not give its answer away.
    revealedCard = RESULTS.includes(answer.result) ? card.id : null;
    host.onChange();
  });
  await countIfDone();
}

// Resolves to false if the card has been deleted meanwhile.
async function saveUnlessGone(answer, isUndo) {
  try {
    await host.save(answer, isUndo);
    return true;
  } catch (error) {
    if (error.code === "NOT_FOUND") return false;
    throw error;
  }
}

// Asks what is left for today and tomorrow once the queue is empty. Undo stays usable meanwhile.
async function countIfDone() {
  const isNeeded = () => !(cardsToAsk().length || round.counts || problem);
  if (!isNeeded()) return;
  const lastAnswer = round.answers.at(-1);
  const isStillNeeded = () => isNeeded() && round.answers.at(-1) === lastAnswer;
  try {
    const counts = await host.counts();
    if (isStillNeeded()) round.counts = counts;
  } catch (error) {
    if (isStillNeeded()) round.counts = { error };
  }
  if (!cardsToAsk().length) draw();
}

function countAgain() {
  round.counts = null;
  draw();
  return countIfDone();
}

function dealMore(isAhead) {
  return step(async () => {
    await host.deal(isAhead);
    if (isAhead && !cardsToAsk().length) round.counts.has_none_ahead = true;
  }, words.not_loaded);
}

function reveal(card) {
  revealedCard = card.id;
  draw();
}

async function loadMedia(element) {
  try {
    element.src = await host.mediaAddress(element.dataset.media);
  } catch {
    element.replaceWith(el("p", { className: "quiet" }, words.no_media));
  }
}

function frontOf({ html, ...card }) {
  const senses = ["as_in", "not_meant"].filter((name) => html[name] ?? card[name]);
  const options = Object.entries(html.options ?? card.options ?? {});
  return [
    text(html.front, card.front, "large"),
    ...senses.map((name) => el("div", { className: "row quiet" }, el("b", {}, words[name]), text(html[name], card[name]))),
    ...options.map(([label, option]) => el("div", { className: "row" }, el("b", {}, label), text(html.options && option, option))),
  ];
}

function face(card) {
  const { html } = card;
  if (revealedCard !== card.id) {
    const onclick = ({ target }) => target.closest("audio, [data-speak]") || reveal(card);
    return el("div", { className: "card closed", onclick }, frontOf(card));
  }
  const example = (html.example ?? card.example) && text(html.example, card.example, "quiet");
  const back = el("div", { className: "back first", tabIndex: -1 }, text(html.filled ?? html.back, card.back, "large"), example);
  // A cloze's back is its front with the blanks filled in, so the front is not shown above it.
  return el("div", { className: "card" }, html.filled ? [] : frontOf(card), back);
}

function interval(days) {
  if (days === undefined) return "";
  if (days === 0) return words.soon;
  if (days < 60) return say("in_days", days);
  if (days < 730) return say("in_months", Math.round(days / 30.4));
  return say("in_years", (days / 365).toFixed(1));
}

function choices(card) {
  const keys = (hint) => el("p", { className: "quiet keys" }, hint);
  if (revealedCard !== card.id) return [button(words.reveal, () => reveal(card), "main"), keys(words.reveal_keys)];
  if (!round.canSave) return [button(words.next, () => rate(card, null), "main")];
  const choice = (result) => button([words[result], el("small", {}, interval(card.days[result]))], () => rate(card, result), result);
  return [el("div", { className: "four" }, RESULTS.map(choice)), keys(words.rating_keys)];
}

// How many cards got each result the first time that they were asked.
function tally(answers) {
  const firstResults = new Map();
  for (const { card, result } of answers) {
    if (!firstResults.has(card)) firstResults.set(card, result);
  }
  const count = (result) => [...firstResults.values()].filter((each) => each === result).length;
  const tile = (result) => el("div", { className: `tile ${result}` }, el("b", {}, `${count(result)}`), words[result]);
  return el("div", { className: "four" }, RESULTS.map(tile));
}

function whatIsNext() {
  const { counts, canSave } = round;
  if (!counts) return [el("p", { className: "quiet" }, words.loading)];
  if (counts.error) return [host.countsFailure(counts.error)];
  if (counts.is_empty) return [el("p", {}, words.no_cards)];
  if (counts.left_today) return [canSave && button(say("next_round", counts.left_today), () => dealMore(false), "main")];
  const tomorrow = counts.tomorrow ? say("tomorrow", counts.tomorrow) : words.tomorrow_free;
  const done = el("p", { className: "done" }, el("strong", {}, words.today_done), " ", tomorrow);
  if (counts.has_none_ahead) return [done, el("p", { className: "quiet" }, words.none_ahead)];
  return [done, canSave && button(words.go_ahead, () => dealMore(true))];
}

function ending(answers) {
  const summary = answers.length ? [el("p", { className: "large" }, words.round_done), round.canSave && tally(answers)] : [];
  return el("div", { className: "ending first", tabIndex: -1 }, summary, problem ?? whatIsNext());
}

// After a failed save it is unknown whether the answer stands, so Undo waits for "Try again".
function canUndo() {
  return round.canSave && !problem && round.cards.has(answersInView().at(-1)?.card);
}

function drawRound() {
  const cards = cardsToAsk();
  const answers = answersInView();
  const [card] = cards;
  const total = answers.length + cards.length + round.stillToCome;
  const tools = [canUndo() && button(words.undo, undo, "small"), ...(card ? host.tools(card) : [])];
  show(
    total ? heading(host.title(card), answers.length, total) : el("h1", {}, host.title()),
    card ? face(card) : ending(answers),
    el(
      "div",
      { className: "controls" },
      card && (problem ?? choices(card)),
      !round.canSave && el("p", { className: "quiet" }, words.read_only),
      el("div", { className: "tools" }, tools),
    ),
  );
  main.querySelectorAll("[data-media]").forEach(loadMedia);
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select") || problem) return;
  const [card] = cardsToAsk();
  const result = RESULTS[event.key - 1];
  if (event.key === "z" && canUndo()) undo();
  else if (result && round.canSave && card && card.id === revealedCard) rate(card, result);
});
