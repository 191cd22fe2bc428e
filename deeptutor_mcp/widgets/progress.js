// A subject at a glance.

const STATES = ["assessed", "observed", "weak", "untouched"];
let progress, drawnNames;

function begin(result, drawn) {
  [progress, drawnNames] = [result, drawn?.names ?? {}];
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

function pace({ status, points_ahead, points_left }) {
  const look = status === "behind" ? "missed" : "free";
  const verdict = el("strong", {}, say(status, Math.abs(points_ahead)));
  return el("p", { className: `verdict ${look}` }, verdict, points_left && ` · ${say("points_left", points_left)}`);
}

function outlook({ expected, low, high }) {
  return el("p", {}, say("outlook", ...[expected, low, high].map((share) => Math.round(100 * share))));
}

function draw() {
  const { subject, due, streak_days, days_left } = progress;
  if (progress.is_unknown) return show(el("h1", {}, subject), el("p", {}, words.unknown_subject));
  const deadline = days_left !== null && el("span", {}, days_left < 0 ? words.deadline_passed : say("days_left", days_left));
  const tiles = [tile(due.reviews + due.mistakes + (due.last_review ?? 0) + (due.course_questions ?? 0), words.due_now), tile(due.new_cards_today ?? due.new_cards, words.new_cards), tile(streak_days, words.streak)];
  show(
    el("header", {}, el("h1", {}, subject), deadline),
    el("div", { className: "three" }, tiles),
    progress.outlook && outlook(progress.outlook),
    progress.missing && el("p", { className: "quiet" }, words.readiness_missing),
    progress.pace && days_left >= 0 && pace(progress.pace),
    progress.readiness && readiness(progress.readiness),
  );
}
