// A subject at a glance, or all of them.

const STATES = ["assessed", "observed", "weak", "untouched"];
let progress, drawnNames, summaries;

function begin(result, drawn) {
  progress = result;
  drawnNames = drawn?.names ?? {};
  summaries = drawn?.summaries ?? {};
}

function tile(number, label) {
  return el("div", { className: "tile" }, el("b", {}, `${number ?? "–"}`), label);
}

function readiness({ counts, to_repair, to_check, to_learn }) {
  const present = STATES.filter((state) => counts[state]);
  const parts = present.map((state) => el("span", { className: state }));
  parts.forEach((part, number) => (part.style.flexGrow = counts[present[number]]));
  const legend = STATES.map((state) => el("li", {}, el("i", { className: state }), `${words.states[state]} ${counts[state]}`));
  const steps = Object.entries({ to_repair, to_check, to_learn }).filter(([, names]) => names);
  return [
    el("div", { className: "bar", ariaHidden: "true" }, parts),
    el("ul", { className: "legend" }, legend),
    el("dl", {}, steps.flatMap(([step, names]) => [el("dt", {}, words[step]), el("dd", {}, names.slice(0, 3).map((name) => text(drawnNames[name], name)))])),
  ];
}

function summary({ readiness, pace }) {
  const look = { behind: "missed", ahead: "free", on_pace: "free", done: "free" }[pace?.status];
  return text(summaries[words.lang.slice(0, 2)], readiness.summary, look && `verdict ${look}`);
}

function deadline({ days_left }) {
  return Number.isInteger(days_left) && el("span", {}, days_left < 0 ? words.deadline_passed : say("days_left", days_left));
}

function subjectLine(line, number) {
  return [
    el("header", {}, el("b", {}, line.subject), deadline(line)),
    el("p", { className: "quiet" }, `${words.due_now} ${line.to_review} · ${words.new_cards} ${line.new_today}`),
    line.summary && text(summaries[number]?.[words.lang.slice(0, 2)], line.summary),
  ];
}

function draw() {
  if (progress.is_unknown) return show(el("h1", {}, progress.subject), el("p", {}, words.unknown_subject));
  const tiles = [tile(progress.to_review, words.due_now), tile(progress.new_today, words.new_cards), tile(progress.streak_days, words.streak)];
  show(
    el("header", {}, el("h1", {}, progress.subject ?? words.all_subjects), deadline(progress)),
    el("div", { className: "three" }, tiles),
    progress.readiness && summary(progress),
    progress.missing && el("p", { className: "quiet" }, words.readiness_missing),
    progress.readiness && readiness(progress.readiness),
    progress.subjects?.flatMap(subjectLine),
  );
}
