// Speaks the texts that text/rendering.py leaves in `data-speak`, with the browser's voices.

// A browser lists its voices a moment after it is first asked.
const VOICES_WAIT_MS = 1500;
// The texts on the previous screen. A question is spoken by itself only when it first appears.
let speechShown = [];

async function voiceFor(language) {
  if (!window.speechSynthesis) return undefined;
  if (!speechSynthesis.getVoices().length) {
    await new Promise((resolve) => {
      speechSynthesis.addEventListener("voiceschanged", resolve, { once: true });
      setTimeout(resolve, VOICES_WAIT_MS);
    });
  }
  const wanted = language.toLowerCase();
  const tagOf = (voice) => voice.lang.toLowerCase().replaceAll("_", "-");
  // A voice on the device comes first, since it works offline and sends the text nowhere.
  const rank = (voice) => 2 * voice.localService + (tagOf(voice) === wanted);
  const voices = speechSynthesis.getVoices().filter((voice) => tagOf(voice).split("-")[0] === wanted.split("-")[0]);
  return voices.sort((one, other) => rank(other) - rank(one))[0];
}

function languageName(language) {
  try {
    return new Intl.DisplayNames([words.lang], { type: "language" }).of(language.split("-")[0]);
  } catch {
    return language;
  }
}

async function addSpeechButton(element, speaksAtOnce) {
  const voice = await voiceFor(element.lang);
  if (!voice) {
    element.replaceChildren(el("small", { className: "quiet", lang: words.lang }, say("no_voice", languageName(element.lang))));
    return;
  }
  const speak = () => speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(element.dataset.speak), { voice, lang: voice.lang }));
  const replay = button(`🔊 ${words.listen}`, () => {
    speechSynthesis.cancel();
    speak();
  });
  replay.lang = words.lang;
  element.replaceChildren(replay);
  if (speaksAtOnce && element.isConnected) speak();
}

// Gives each spoken text on the screen its button, and stops the speech of a card that has gone.
function offerSpeech() {
  const elements = [...main.querySelectorAll("[data-speak]")];
  const texts = elements.map((element) => element.dataset.speak);
  if (speechShown.some((shown) => !texts.includes(shown))) window.speechSynthesis?.cancel();
  for (const element of elements) {
    addSpeechButton(element, element.dataset.role === "listen" && !speechShown.includes(element.dataset.speak));
  }
  speechShown = texts;
}
