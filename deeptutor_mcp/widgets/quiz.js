// A check, one question at a time. It has no key: each verdict comes from answer_check.

const LOOK_AGAIN_MS = 4000;
const MOST_LOOKS = 75;
const COLOURS = { correct: "free", incorrect: "missed" };
let check, questions, score;
// Point names as HTML.
let names = {};
let place = 0;
let typed = "";
let hadHelp = false;
let problem = null;
let looks = 0;

async function begin(result, drawn) {
  check = result;
  questions = drawn ? drawn.questions.map((html) => ({ id: html.id, html })) : check.questions.map((each) => ({ ...each, html: {} }));
  await readCheck();
  place = firstOpen();
  if (place === questions.length) watch();
}

function firstOpen() {
  const found = questions.findIndex((each) => !each.result);
  return found < 0 ? questions.length : found;
}

// Reads the server's record through a tool that cannot write, so the chat app has no cause to ask the learner.
async function readCheck() {
  const [reply, drawn] = await callTool("get_due_cards", { for_widget: { check_id: check.check_id } });
  takeResults(reply, drawn);
  questions = questions.filter((each) => !reply.voided?.includes(each.id));
}

function takeResults(reply, drawn) {
  for (const result of reply.results) {
    questions.find((each) => each.id === result.question_id).result = { ...result, html: drawn?.result ?? {} };
  }
  score = reply.score;
  names = { ...names, ...drawn?.names };
}

// `answer` gives what is to be sent at the time, since the learner may change it after a failure.
function send(answer) {
  return whileBusy(async () => {
    try {
      const answers = [{ question_id: questions[place].id, answer: answer(), with_help: hadHelp }];
      takeResults(...(await callTool("answer_check", { check_id: check.check_id, answers, confirm: true })));
      problem = null;
      const done = questions.filter((each) => each.result).map((each) => `${each.id}: ${each.result.verdict}`);
      tellModel(`Answered and saved already: ${done.join(", ")}. answer_check with only check_id ${check.check_id} has the details.`);
    } catch (error) {
      problem = failure(error, () => send(() => (typed.trim() ? typed : answer())));
    }
    if (!problem && !questions[place].result) questions.splice(place, 1);
    draw();
  });
}

function next() {
  place = firstOpen();
  typed = "";
  hadHelp = false;
  if (place === questions.length && score?.unjudged) askToJudge();
  draw();
}

function askToJudge() {
  tellModel(`The learner has finished. Call answer_check with only check_id ${check.check_id}, and send your verdicts as judged.`);
  request("ui/message", { role: "user", content: [{ type: "text", text: words.please_judge }] }).catch(() => {});
  if (looks) looks = 1;
  else watch();
}

// Until the tutor has judged, or for five minutes.
function watch() {
  if ((score && !score.unjudged) || ++looks > MOST_LOOKS) return (looks = 0);
  setTimeout(async () => {
    await readCheck().catch(() => {});
    place = firstOpen();
    draw();
    watch();
  }, LOOK_AGAIN_MS);
}

// The class that marks an option as right or wrong. The learner's choice is right if it was accepted, key or not.
function markOf(label, result) {
  if (label === result?.correct_label) return "free";
  if (label !== result?.answer_label) return "";
  return COLOURS[result.verdict] ?? "hard";
}

function optionsOf(question) {
  const { result, html } = question;
  return Object.entries(html.options ?? question.options ?? {}).map(([label, option], number) => {
    const mark = markOf(label, result);
    const sign = el("b", {}, { free: "✓", missed: "✗" }[mark] ?? label);
    const choice = button([sign, text(html.options && option, option)], () => send(() => label), `option ${mark}`);
    choice.disabled = Boolean(result);
    choice.classList.toggle("first", !result && !problem && number === 0);
    return choice;
  });
}

function answerBox() {
  const box = el("textarea", { rows: 2, maxLength: 4000, value: typed, ariaLabel: words.your_answer, className: "first" });
  const submit = () => typed.trim() && send(() => typed);
  box.placeholder = words.your_answer;
  box.oninput = () => (typed = box.value);
  box.onkeydown = (event) => {
    // Enter also picks a Chinese word, and must not send half an answer.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    submit();
  };
  return [box, !problem && button(words.check, submit, "main")];
}

function extras() {
  const help = el("input", { type: "checkbox", checked: hadHelp, onchange: () => (hadHelp = help.checked) });
  return el("div", { className: "spread" }, el("label", {}, help, words.had_help), button(words.give_up, () => send(() => (typed = "")), "small"));
}

function verdictOn({ result }, isChoice) {
  const look = COLOURS[result.verdict] ?? "hard";
  const percent = (standing) => `${Math.round(standing.mastery * 100)}%`;
  const { before, after, html } = result;
  const change = after && [...new Set([before, after].map(percent))].join(" → ");
  const standing = after?.assessed_mastered ? words.mastered : say("mastery", change);
  const showsKey = !isChoice && result.verdict !== "correct";
  const parts = [
    el("strong", {}, words[result.verdict]),
    !isChoice && result.answer && el("p", { className: "quiet plain" }, `${words.your_answer}: ${result.answer}`),
    showsKey && el("p", { className: "quiet" }, words.model_answer),
    showsKey && text(html.correct_answer, result.correct_answer, "key"),
    result.explanation && text(html.explanation, result.explanation),
    result.feedback && text(html.feedback, result.feedback),
    result.repeat && el("p", { className: "quiet" }, words.first_stands),
    result.kept_as && el("div", { className: "row quiet" }, text(html.point, result.point), el("span", {}, result.kept_as === "assessed" ? standing : words[result.kept_as])),
  ];
  const onwards = button(firstOpen() < questions.length ? words.next : words.see_score, next, "main");
  return [el("div", { className: `verdict ${look}`, role: "status" }, parts), onwards];
}

function summary() {
  if (!score) return [el("p", { className: "first", tabIndex: -1 }, words.score_later)];
  const rows = score.points.map((each) => {
    const mastered = each.standing?.assessed_mastered && el("span", { className: "badge free" }, words.mastered);
    return el("li", { className: "spread" }, el("div", { className: "row" }, text(names[each.point], each.point), mastered), el("b", {}, each.of ? `${each.correct} / ${each.of}` : "…"));
  });
  return [
    el("p", { className: "score first", tabIndex: -1 }, score.of ? `${score.correct} / ${score.of}` : "…"),
    el("ul", { className: "list" }, rows),
    score.with_help && el("p", { className: "quiet" }, say("helped", score.with_help)),
    score.unjudged && el("p", { className: "verdict hard" }, say("to_judge", score.unjudged)),
    score.unjudged && button(words.ask_to_judge, askToJudge, "small"),
  ];
}

function draw() {
  const question = questions[place];
  const top = heading(check.title ?? check.subject, place, questions.length);
  if (!question) return show(top, summary());
  const options = optionsOf(question);
  const open = [...(options.length ? [] : answerBox()), problem ?? extras()];
  show(top, text(question.html.question, question.question, "large"), options, question.result ? verdictOn(question, options.length) : open);
}
