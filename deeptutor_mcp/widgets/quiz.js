// A check, one question at a time. It has no key: each verdict comes from answer_check.

let check, questions, score;
let place = 0;
let typed = "";
let hadHelp = false;
let isSending = false;
let problem = null;

function begin(result, drawn) {
  check = result;
  questions = drawn ? drawn.questions.map((html) => ({ id: html.id, html })) : check.questions.map((each) => ({ ...each, html: {} }));
}

async function send(answer) {
  if (isSending) return;
  const question = questions[place];
  const answers = [{ question_id: question.id, answer, with_help: hadHelp }];
  isSending = true;
  main.ariaBusy = "true";
  try {
    const [reply, drawn] = await callTool("answer_check", { check_id: check.check_id, answers, confirm: true });
    question.result = { ...reply.results[0], html: drawn?.result ?? {} };
    [score, problem] = [reply.score, null];
    const done = questions.filter((each) => each.result).map((each) => `${each.id}: ${each.result.verdict}`);
    tellModel(`Answered and saved already: ${done.join(", ")}. answer_check with only check_id ${check.check_id} has the details.`);
  } catch (error) {
    problem = failure(error, () => send(answer));
  }
  isSending = false;
  main.ariaBusy = "false";
  draw();
}

function next() {
  [place, typed, hadHelp] = [place + 1, "", false];
  draw();
}

function optionsOf(question) {
  const { result, html } = question;
  return Object.entries(html.options ?? question.options ?? {}).map(([label, option], number) => {
    const mark = label === result?.correct_label ? "free" : label === result?.answer_label ? "missed" : "";
    const sign = el("b", {}, { free: "✓", missed: "✗" }[mark] ?? label);
    const choice = button([sign, text(html.options && option, option)], () => send(label), `option ${mark}`);
    choice.disabled = Boolean(result);
    choice.classList.toggle("first", !result && !problem && number === 0);
    return choice;
  });
}

function answerBox() {
  const box = el("textarea", { rows: 2, maxLength: 4000, value: typed, ariaLabel: words.your_answer, className: "first" });
  const submit = () => typed.trim() && send(typed);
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
  return el("div", { className: "spread" }, el("label", {}, help, words.had_help), button(words.give_up, () => send(""), "small"));
}

function verdictOn({ result }, isChoice) {
  const look = { correct: "free", incorrect: "missed" }[result.verdict] ?? "with_help";
  const percent = (standing) => `${Math.round(standing.mastery * 100)}%`;
  const { before, after, html } = result;
  const change = after && [...new Set([before, after].map(percent))].join(" → ");
  const standing = after?.assessed_mastered ? words.mastered : say("mastery", change);
  const parts = [
    el("strong", {}, words[result.verdict]),
    !isChoice && result.answer && el("p", { className: "quiet plain" }, `${words.your_answer}: ${result.answer}`),
    !isChoice && result.verdict !== "correct" && text(html.correct_answer, result.correct_answer, "key"),
    result.explanation && text(html.explanation, result.explanation),
    result.feedback && text(html.feedback, result.feedback),
    result.repeat && el("p", { className: "quiet" }, words.first_stands),
    result.kept_as && el("p", { className: "quiet" }, `${result.point} · ${result.kept_as === "assessed" ? standing : words[result.kept_as]}`),
  ];
  const onwards = button(place + 1 < questions.length ? words.next : words.see_score, next, "main");
  return [el("div", { className: `verdict ${look}`, role: "status" }, parts), onwards];
}

function summary() {
  const correct = score?.correct ?? questions.filter((each) => each.result.verdict === "correct").length;
  const rows = (score?.points ?? []).map((each) => {
    const mastered = each.standing?.assessed_mastered && el("span", { className: "badge free" }, words.mastered);
    return el("li", { className: "spread" }, el("span", {}, each.point, " ", mastered), el("b", {}, `${each.correct} / ${each.of}`));
  });
  return [
    el("p", { className: "score first", tabIndex: -1 }, `${correct} / ${questions.length}`),
    el("ul", { className: "list" }, rows),
    score?.with_help && el("p", { className: "quiet" }, say("helped", score.with_help)),
    score?.unjudged && el("p", { className: "quiet" }, say("to_judge", score.unjudged)),
    !score && el("p", { className: "quiet" }, words.graded_later),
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
