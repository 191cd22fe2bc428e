// The round of cards in a chat. A widget has no storage, so each answer is saved before the next card shows.

// The result of the show_cards call that drew this widget, and by card id the HTML that came with it.
let shown;
let shownHtml = new Map();
// The start of the id of each answer that is given here. A widget that is drawn again finds its own answers by it.
let answerPrefix;
const mediaByName = new Map();

// Reads the round from the server even the first time, as a widget cannot tell whether it was drawn before.
async function begin(result, drawn) {
  shown = result;
  shownHtml = new Map(drawn?.cards.map((html) => [html.id, html]));
  if (shown.is_unknown) return;
  answerPrefix = `${Math.round(shown.began_at * 1000).toString(36)}-`;
  const resume = { cards: shown.cards.map((card) => card.id), began_at: shown.began_at, answer_prefix: answerPrefix };
  const dealt = await ask({ resume });
  takeCards(dealt);
  round.answers = dealt.answers;
}

async function ask(for_widget, more = {}) {
  const [reply, drawn] = await callTool("get_due_cards", { ...shown.asked, ...more, for_widget });
  round.canSave = reply.can_save;
  const cards = reply.cards.map((card, place) => ({ ...card, html: drawn?.cards[place] ?? shownHtml.get(card.id) ?? {} }));
  return { ...reply, cards };
}

async function fetchMedia(media) {
  let data = "";
  for (let part = 0; ; part++) {
    const [about, drawn] = await callTool("get_due_cards", { for_widget: { media, part } });
    data += drawn.data;
    if (part + 1 >= about.parts) return `data:${about.type};base64,${data}`;
  }
}

const host = {
  title: (card) => card?.subject ?? shown.subject ?? words.cards,
  includes: () => true,
  tools: () => [],
  answerId: () => answerPrefix + randomId(),
  counts: async () => (await ask({ most_cards: 0 })).counts,
  countsFailure: (error) => failure(error, countAgain, words.not_loaded),

  async deal(isAhead) {
    takeCards(await ask({}, isAhead ? { ahead: true } : {}));
  },

  async save({ id, card, result }, isUndo) {
    const sent = { card: `id:${card}`, result, session_id: shown.session_id, for_widget: { answer_id: id, undo: isUndo } };
    const [receipt] = await callTool("review_card", { ...sent, confirm: true });
    takeIntervals(card, receipt.days);
  },

  onChange() {
    if (!round.canSave) return;
    const outcomes = round.answers.map(({ card, result }) => `${card}: ${result}`).join(", ");
    tellModel(`Cards answered and saved already, by id: ${outcomes || "none"}. get_study_history has them.`);
  },

  mediaAddress(name) {
    if (!mediaByName.has(name)) {
      mediaByName.set(name, fetchMedia(name));
      mediaByName.get(name).catch(() => mediaByName.delete(name));
    }
    return mediaByName.get(name);
  },
};

function draw() {
  if (shown.is_unknown) show(el("h1", {}, shown.subject), el("p", {}, words.unknown_subject));
  else drawRound();
}
