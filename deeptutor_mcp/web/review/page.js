// The review page, as the host of the round. An answer is stored on the phone at once, and sent in the background.

const MOST_CARDS = 200;
const FIRST_CARDS = 5;
const CARDS_AHEAD = 20;
// How long the page waits for the service before it shows the cards that the phone has.
const PATIENCE_MS = 800;
// Waiting answers are mentioned only if sending fails or takes this long, so that the line does not flicker.
const SLOW_SEND_MS = 1500;
const nav = document.querySelector("nav");
const notices = document.querySelector("aside");
const statusLine = document.querySelector("footer");
const mediaAddresses = new Map();
// The learner's subjects, and the chosen one. "" stands for all. The address has the choice, so a reload keeps it.
let subjects = [];
let subject = new URLSearchParams(location.hash.slice(1)).get("subject") ?? "";
// When the study day of the stored round ends, in the service's time. 0 if there is no round yet.
let dayEndsAt = 0;
// Set if this browser has opened the learner's progress link too.
let progressPath = null;
let isReadyOffline = false;
let isSendingSlowly = false;
let slowSendTimer;
// Counts the learner's changes, to tell whether one came while the service was dealing.
let changeCount = 0;

const host = {
  title: (card) => card?.subject || subject || words.page_title,
  includes: (card) => !subject || card.subject === subject,
  answerId: randomId,
  counts: async () => (await ask(subject, 0)).counts,

  countsFailure(error) {
    if (error.code !== "OFFLINE") return failure(error, countAgain, words.not_loaded);
    return el("div", { className: "ending" }, el("p", {}, words.no_more_offline), button(words.retry, refresh));
  },

  async deal(isAhead) {
    const dealt = await ask(subject, isAhead ? CARDS_AHEAD : MOST_CARDS, isAhead);
    for (const card of dealt.cards) card.is_ahead = isAhead;
    takeDealt(dealt, host.includes);
    prepareForOffline();
  },

  save({ id, card, result }, isUndo) {
    if (result === "suspended") return change(card, id, "edit_card", { suspended: !isUndo });
    change(card, id, "review_card", { result, for_widget: { answer_id: id, undo: isUndo, given_at: answerTime() } });
  },

  onChange() {
    scrollTo(0, 0);
    storeRound();
  },

  async mediaAddress(name) {
    if (!mediaAddresses.has(name)) mediaAddresses.set(name, URL.createObjectURL(await mediaFile(name)));
    return mediaAddresses.get(name);
  },

  // DeepTutor's own questions have no subject, and cannot be edited from here.
  tools(card) {
    if (!card.subject) return [];
    const askTutor = button(card.ask_tutor ? words.asked_tutor : words.ask_tutor, () => toggleAskTutor(card), "small");
    askTutor.ariaPressed = Boolean(card.ask_tutor);
    return [askTutor, button(words.suspend, () => rate(card, "suspended"), "small")];
  },
};

function change(cardId, pairId, name, sent) {
  sendLater(round.cards.get(cardId), pairId, name, sent);
  changeCount++;
  clearTimeout(slowSendTimer);
  slowSendTimer = setTimeout(() => {
    isSendingSlowly = true;
    drawStatus();
  }, SLOW_SEND_MS);
}

function toggleAskTutor(card) {
  return step(async () => {
    change(card.id, `ask-${card.id}`, "edit_card", { ask_tutor: !card.ask_tutor });
    card.ask_tutor = !card.ask_tutor;
    storeCards([...round.cards.values()]).catch(() => {});
  });
}

// Asks the service for cards and counts. The waiting answers go first, or answered cards would be dealt again.
async function ask(subjectName, most_cards, ahead = false) {
  await sendWaiting();
  const scope = subjectName ? { subject: subjectName } : { all_subjects: true };
  const reply = await callService("get_due_cards", { ...scope, ...(ahead && { ahead }), for_widget: { most_cards } });
  if (reply.learner !== learner) {
    remember(`learner ${location.pathname}`, reply.learner);
    learner = reply.learner;
    await restoreRound();
    if (changeKeys("waiting").length) return ask(subjectName, most_cards, ahead);
  }
  rememberIfPossible(`review link ${learner}`, location.pathname);
  progressPath = reply.progress_path;
  return reply.result;
}

// A choice holds only while the list that can undo it is shown.
function takeSubjects(names) {
  subjects = names;
  if (names.length < 2 || !names.includes(subject)) subject = "";
}

function takeDealt(dealt, isReplaced) {
  if (dealt.day_ends_at !== dayEndsAt) {
    dayEndsAt = dealt.day_ends_at;
    Object.assign(round, { cards: new Map(), queue: [], answers: [] });
    revealedCard = null;
  }
  takeCards(dealt, isReplaced);
}

// Shows the day's first few cards, which come sooner than 200 would. `refresh` follows, and reports any failure.
async function showFirstCards() {
  const dealt = await ask("", FIRST_CARDS).catch(() => null);
  if (!dealt || changeCount) return;
  takeSubjects(dealt.counts.subjects);
  takeDealt(dealt, (card) => !card.is_ahead);
  round.stillToCome = Math.max(0, Math.min(dealt.counts.left_today, MOST_CARDS) - dealt.cards.length);
  draw();
}

// Fetches today's cards again, since a chat may have reviewed some. The card in view stays there if it is still due.
async function refresh() {
  const countBefore = changeCount;
  try {
    const dealt = await ask("", MOST_CARDS);
    // An answer that was given meanwhile is not reflected in these cards.
    if (changeCount !== countBefore) return refresh();
    dealtAt = dealt.began_at;
    const [inView] = main.querySelector(".card") ? cardsToAsk() : [];
    takeSubjects(dealt.counts.subjects);
    takeDealt(dealt, (card) => !card.is_ahead);
    if (round.queue.includes(inView?.id)) round.queue = [...new Set([inView.id, ...round.queue])];
    if (subject) round.counts = null;
    problem = null;
    prepareForOffline();
  } catch (error) {
    round.counts = { error };
    takeSubjects(subjects);
    // A round that was finished on an earlier day must not pass for today's.
    if (serviceTime() >= dayEndsAt && !round.queue.length) round.answers = [];
    if (!dayEndsAt) problem = failure(error, refresh, words.not_loaded);
  }
  draw();
  await countIfDone();
}

function storeRound() {
  rememberIfPossible(`round ${learner}`, { queue: round.queue, answers: round.answers, subjects, dayEndsAt });
}

async function restoreRound() {
  const cards = await storedCards().catch(() => []);
  round.cards = new Map(cards.map((card) => [card.id, card]));
  takeStoredRound(recall(`round ${learner}`) ?? { queue: [], answers: [], subjects: [], dayEndsAt: 0 });
}

// Takes over what another tab has done in the same day's round, so that no card is asked in both.
function followOtherTab({ key }) {
  if (key !== `round ${learner}`) return;
  const stored = recall(key);
  if (stored?.dayEndsAt !== dayEndsAt) return;
  takeStoredRound(stored);
  countAgain();
}

function takeStoredRound(stored) {
  round.queue = stored.queue.filter((id) => round.cards.has(id));
  round.answers = stored.answers;
  subjects = stored.subjects;
  dayEndsAt = stored.dayEndsAt;
  // The stored intervals hold only for a card's first answer on the day that it was dealt.
  const outdated = serviceTime() < dayEndsAt ? round.answers.map((answer) => answer.card) : round.queue;
  for (const id of outdated) takeIntervals(id, {});
}

async function prepareForOffline() {
  isReadyOffline = false;
  storeRound();
  try {
    await storeCards([...round.cards.values()]);
    await navigator.serviceWorker.register("worker.js");
    await navigator.serviceWorker.ready;
    const ids = [...round.queue, ...round.answers.slice(-1).map((answer) => answer.card)];
    isReadyOffline = await storeMedia(ids.map((id) => round.cards.get(id) ?? {}));
  } catch {
    // The page still works with a signal, and does not claim to work without one.
  }
  drawStatus();
}

function chooseSubject({ target }) {
  subject = target.value;
  history.replaceState(null, "", subject ? `#${new URLSearchParams({ subject })}` : location.pathname);
  round.stillToCome = 0;
  problem = null;
  countAgain();
}

function drawNav() {
  const options = ["", ...subjects].map((name) => el("option", { value: name, selected: name === subject }, name || words.all_subjects));
  const parts = [
    subjects.length > 1 && el("select", { onchange: chooseSubject, ariaLabel: words.subject }, options),
    progressPath && el("a", { href: progressPath }, words.progress),
  ];
  nav.replaceChildren(...parts.filter(Boolean));
}

function drawRefused() {
  const keys = changeKeys("refused");
  const count = countChanges(keys);
  if (!count) return notices.replaceChildren();
  const settle = (handle) => () => {
    keys.forEach(handle);
    sendWaiting().catch(() => {});
  };
  const fronts = [...new Set(keys.map((key) => recall(key).front))].map((front) => text(front, "", "quiet"));
  const retry = button(words.retry, settle((key) => moveChange(key, "waiting")), "small");
  const discard = button(words.discard, settle((key) => localStorage.removeItem(key)), "small");
  const parts = [el("strong", {}, say("refused", count)), ...fronts, el("div", { className: "tools" }, retry, discard)];
  notices.replaceChildren(el("div", { className: "problem", role: "alert" }, parts));
}

function drawStatus() {
  if (obstacle?.code === "LINK_ENDED") return drawEndedLink();
  const waiting = countChanges(changeKeys("waiting"));
  if (!waiting) isSendingSlowly = false;
  let status = isReadyOffline ? words.ready_offline : "";
  if (obstacle) status = words.errors[obstacle.code] ?? words.errors.OTHER;
  if (waiting && (obstacle || isSendingSlowly)) status = `${say("waiting", waiting)} ${obstacle ? status : ""}`;
  const forOthers = countWaitingForOthers();
  statusLine.textContent = forOthers ? `${status} ${say("waiting_for_others", forOthers)}` : status;
  statusLine.className = waiting && obstacle ? "hard" : "";
  drawRefused();
}

// An icon on the home screen keeps its link, and on an iPhone has storage of its own. So a new link can be pasted here.
function drawEndedLink() {
  const newerLink = recall(`review link ${learner}`);
  if (newerLink && newerLink !== location.pathname) return location.replace(newerLink);
  if (main.querySelector("form")) return;
  window.caches?.delete(`cards ${learner}`);
  round.queue = [];
  round.answers = [];
  const waiting = countChanges(changeKeys("waiting"));
  const box = el("input", { type: "url", required: true, placeholder: words.new_link, ariaLabel: words.new_link });
  box.oninput = () => box.setCustomValidity(/\/review\/[\w-]+(#.*)?$/.test(box.value) ? "" : words.not_a_link);
  const onsubmit = (event) => {
    event.preventDefault();
    location.assign(`./${box.value.split("/").at(-1)}`);
  };
  for (const part of [nav, notices, statusLine]) part.replaceChildren();
  show(
    el(
      "form",
      { className: "ending", onsubmit },
      el("p", { className: "large" }, words.link_ended),
      waiting && el("p", { className: "verdict hard" }, say("waiting", waiting), " ", words.saved_by_new_link),
      el("p", {}, words.ask_for_link),
      box,
      el("button", { className: "main" }, words.open_link),
    ),
  );
}

function draw() {
  if (obstacle?.code !== "LINK_ENDED") {
    drawNav();
    drawRound();
  }
  drawStatus();
}

async function openPage() {
  useLanguage(navigator.language);
  document.title = words.page_title;
  learner = recall(`learner ${location.pathname}`);
  if (learner) await restoreRound();
  setTimeout(() => main.hasChildNodes() || draw(), PATIENCE_MS);
  if (!subject && serviceTime() >= dayEndsAt) await showFirstCards();
  await refresh();
  // A send that began with no signal is bound to fail, so the page lets it end and then tries at once.
  addEventListener("online", () => Promise.allSettled([sending]).then(refresh));
  addEventListener("storage", followOtherTab);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

openPage();
