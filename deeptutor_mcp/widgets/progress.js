// A subject at a glance.

const STATES = ["assessed", "observed", "weak", "untouched"];
let progress, drawnNames, summaries;

function begin(result, drawn) {
  progress = result;
  drawnNames = drawn?.names ?? {};
  summaries = drawn?.summaries ?? {};
}

function tile(number, label) {
  return el("div", { className: "tile" }, el("b", {}, `${number}`), label);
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

function draw() {
  const { subject, due, streak_days, days_left } = progress;
  if (progress.is_unknown) return show(el("h1", {}, subject), el("p", {}, words.unknown_subject));
  const deadline = days_left !== null && el("span", {}, days_left < 0 ? words.deadline_passed : say("days_left", days_left));
  const tiles = [tile(due.reviews + due.mistakes + (due.last_review ?? 0) + (due.course_questions ?? 0), words.due_now), tile(due.new_cards_today ?? due.new_cards, words.new_cards), tile(streak_days, words.streak)];
  show(
    el("header", {}, el("h1", {}, subject), deadline),
    el("div", { className: "three" }, tiles),
    progress.readiness && summary(progress),
    progress.missing && el("p", { className: "quiet" }, words.readiness_missing),
    progress.readiness && readiness(progress.readiness),
  );
}
