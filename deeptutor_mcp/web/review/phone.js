// What the review page keeps on the phone, and its calls to the service.
// Everything is stored under the learner's id and not under the link, so a new link takes over what an ended one left.

const CALL_MS = 20000;
// Long enough for the next card to be drawn before the phone is busy sending.
const SEND_DELAY_MS = 100;
const FIRST_RETRY_MS = 2000;
const LONGEST_RETRY_MS = 60000;
// The errors with which the service refuses one change for good. After any other, all changes go on waiting.
const REFUSALS = ["NOT_FOUND", "INVALID_ARGUMENT", "CONFLICT"];
// Null until this link has reached the service once.
let learner = null;
// Why the latest call did not get through, or null if it did.
let obstacle = null;
let sending = null;
// When the service last dealt the whole day's cards, and when a receipt last told of a review in a chat.
let dealtAt = 0;
let reviewedElsewhereAt = 0;
let retryMs = FIRST_RETRY_MS;
let retryTimer;

function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    // A browser that forbids storage has nothing stored. `remember` reports that.
    return null;
  }
}

function remember(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {
    throw { code: "NO_STORAGE" };
  }
}

// For what the page can do without. A full phone must still be able to send its answers.
function rememberIfPossible(key, value) {
  try {
    remember(key, value);
  } catch {
    // The next answer that cannot be stored tells the learner.
  }
}

// In seconds: what to add to the phone's clock to get the service's time, and the latest such time that was read.
function storedClock() {
  return recall("clock") ?? { offset: 0, latest: 0 };
}

// The service's time, by the phone's clock and its last known error. It never runs back between two calls.
function serviceTime() {
  const { offset, latest } = storedClock();
  const now = Math.max(latest + 0.001, Date.now() / 1000 + offset);
  rememberIfPossible("clock", { offset, latest: now });
  return now;
}

// The service wrote `timeInReply` at some moment between the call's start and now. That gives a range for the offset.
// The offset moves only as far as the range demands, so a slow reply does not set a right clock back.
function correctClock(timeInReply, callBeganAt) {
  const leastOffset = timeInReply - Date.now() / 1000;
  const greatestOffset = timeInReply - callBeganAt;
  const offset = Math.max(leastOffset, Math.min(storedClock().offset, greatestOffset));
  rememberIfPossible("clock", { offset, latest: timeInReply });
}

// The date of an answer that is given now. The service replays answers by their dates.
// So the date follows those of the waiting answers, even if the clock has been corrected since they were given.
function answerTime() {
  const waitingTimes = changeKeys("waiting").map((key) => recall(key)?.sent.for_widget?.given_at ?? 0);
  return Math.max(serviceTime(), ...waitingTimes.map((time) => time + 0.001));
}

// Runs a tool. Resolves to its `result`, the `learner` behind this link, and the service's time.
async function callService(name, sent) {
  const beganAt = Date.now() / 1000;
  let response, reply;
  try {
    response = await fetch(location.pathname, {
      method: "POST",
      body: JSON.stringify({ name, arguments: sent }),
      // Under no-referrer some browsers send `Origin: null`, which the service refuses. This sends no path either.
      referrerPolicy: "strict-origin",
      signal: AbortSignal.timeout(CALL_MS),
    });
    reply = await response.json();
  } catch {
    reply = { error: { code: "OFFLINE" } };
  }
  obstacle = null;
  if (reply.result) {
    correctClock(reply.now, beganAt);
    return reply;
  }
  const error = { code: reply.error?.code ?? "OFFLINE" };
  if (response?.status === 404 && error.code === "NOT_FOUND") error.code = "LINK_ENDED";
  if (!REFUSALS.includes(error.code)) obstacle = error;
  drawStatus();
  throw error;
}

// The storage keys of the learner's changes that are "waiting" or "refused", oldest first.
// Each change has a key of its own, so two tabs cannot overwrite each other's.
function changeKeys(state) {
  if (!learner) return [];
  return Object.keys(localStorage).filter((key) => key.startsWith(`${state} ${learner} `)).sort();
}

// Counts the stored changes as the learner would: an answer and its Undo cancel each other.
function countChanges(keys) {
  const standing = new Set();
  for (const key of keys) {
    const pairId = key.split(" ").at(-1);
    if (!standing.delete(pairId)) standing.add(pairId);
  }
  return standing.size;
}

// Counts the changes that wait for another learner's link, as on a shared tablet.
function countWaitingForOthers() {
  if (!learner) return 0;
  const waiting = Object.keys(localStorage).filter((key) => key.startsWith("waiting "));
  return countChanges(waiting.filter((key) => !key.startsWith(`waiting ${learner} `)));
}

// Stores a call that changes the card, and begins to send it. A change and its reversal have the same `pairId`.
function sendLater(card, pairId, name, sent) {
  const numbers = [...changeKeys("waiting"), ...changeKeys("refused")].map((key) => Number(key.split(" ")[2]));
  const number = `${Math.max(0, ...numbers) + 1}`.padStart(9, "0");
  const change = { card: card.id, front: card.html.front, name, sent: { card: `id:${card.id}`, ...sent, confirm: true } };
  remember(`waiting ${learner} ${number} ${pairId}`, change);
  setTimeout(() => sendWaiting().catch(() => {}), SEND_DELAY_MS);
}

function moveChange(key, state) {
  remember(key.replace(/^\w+/, state), recall(key));
  localStorage.removeItem(key);
}

// Sends the waiting changes in order. If one does not get through, this rejects, and tries again later by itself.
function sendWaiting() {
  sending ??= sendEach().finally(() => {
    sending = null;
    drawStatus();
  });
  return sending;
}

async function sendEach() {
  clearTimeout(retryTimer);
  const hasFailedBefore = retryMs > FIRST_RETRY_MS;
  while (changeKeys("waiting").length) {
    const [key] = changeKeys("waiting");
    try {
      await sendOne(key);
    } catch (error) {
      // A browser may otherwise clear a site's storage when space is short.
      navigator.storage?.persist();
      if (error.code !== "LINK_ENDED") retryTimer = setTimeout(() => sendWaiting().catch(() => {}), retryMs);
      retryMs = Math.min(2 * retryMs, LONGEST_RETRY_MS);
      throw error;
    }
    retryMs = FIRST_RETRY_MS;
    drawStatus();
  }
  retryMs = FIRST_RETRY_MS;
  // The page fetches the cards again if the signal is back, or if a chat may have asked some of them.
  const isOutdated = hasFailedBefore || reviewedElsewhereAt > dealtAt;
  reviewedElsewhereAt = 0;
  if (isOutdated) refresh();
}

async function sendOne(key) {
  const change = recall(key);
  try {
    const { result } = await callService(change.name, change.sent);
    localStorage.removeItem(key);
    reviewedElsewhereAt = result.reviewed_elsewhere_at ?? reviewedElsewhereAt;
    const isLatest = changeKeys("waiting").every((later) => recall(later).card !== change.card);
    if (result.days && isLatest) takeIntervals(change.card, result.days);
  } catch (error) {
    if (!REFUSALS.includes(error.code)) throw error;
    if (recall(key)) moveChange(key, "refused");
  }
}

// The learner's cards, pictures and sounds. Undefined over plain HTTP, where a browser offers no such cache.
function cardCache() {
  return window.caches?.open(`cards ${learner}`);
}

async function storeCards(cards) {
  await (await cardCache())?.put("cards", new Response(JSON.stringify(cards)));
}

async function storedCards() {
  const stored = await (await cardCache())?.match("cards");
  return stored ? stored.json() : [];
}

async function mediaFile(name) {
  const cache = await cardCache();
  const stored = await cache?.match(name);
  if (stored) return stored.blob();
  const response = await fetch(`${location.pathname}?media=${name}`);
  if (!response.ok) throw { code: response.status === 404 ? "NOT_FOUND" : "OFFLINE" };
  const file = await response.blob();
  await cache?.put(name, new Response(file)).catch(() => {});
  return file;
}

// Stores the cards' pictures and sounds in the order of the cards, and deletes all others.
// Resolves to whether every file that the service has is now on the phone.
async function storeMedia(cards) {
  const cache = await cardCache();
  if (!cache) return false;
  const marks = JSON.stringify(cards.map((card) => card.html)).matchAll(/data-media=\\"([\w.]+)\\"/g);
  const names = new Set([...marks].map((mark) => mark[1]));
  for (const request of await cache.keys()) {
    const name = request.url.split("/").at(-1);
    if (name !== "cards" && !names.delete(name)) await cache.delete(request);
  }
  for (const name of names) {
    const isMissing = await mediaFile(name).then(() => false, (error) => error.code === "NOT_FOUND");
    if (!isMissing && !(await cache.match(name))) return false;
  }
  return true;
}
