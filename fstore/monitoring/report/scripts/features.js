// The table of a view's features in one snapshot. Only the open row has charts, so that thousands of rows are quick.
const FIGURES = [
  ["Missing", "missing_rate", (reading) => percent(reading.missing_rate)],
  ["Mean", "mean", (reading) => (reading.is_moment ? day : number)(reading.mean)],
  ["PSI", "psi", (reading) => number(reading.psi)],
  ["Unseen", "unseen_rate", (reading) => percent(reading.unseen_rate)],
  ["Out of range", "out_of_range_rate", (reading) => percent(reading.out_of_range_rate)],
  ["AUC or r", "strength", (reading) => number(reading.auc ?? reading.correlation)],
];

function statusOf(reading) {
  if (!reading) return "no snapshot";
  return reading.status === "ok" && !reading.judged ? "not judged" : reading.status;
}

function explanation(reading) {
  if (!reading) return "This snapshot does not have it.";
  if (reading.message) return reading.message;
  if (reading.judged) return `No problem found. PSI is ${number(reading.psi)}, and p is ${number(reading.p_value)}.`;
  if (reading.psi == null) return "Not judged for drift: there is nothing to compare it with.";
  return "Not judged for drift: keys, times and kept columns are meant to change.";
}

function featurePanel(shown, key, more) {
  const { timeline, chosen } = shown;
  const readings = timeline.features[key];
  const reading = readings[chosen];
  const signals = Object.entries(reading?.signals ?? {}).map(([name, rate]) => [" ", el("code", {}, `${name} ${percent(rate)}`)]);
  const charts = [
    distributionChart(reading),
    boxChart(timeline, readings, chosen),
    trendChart("Missing", timeline, readings, chosen, "missing_rate", share, ["reference", reading?.was.missing_rate]),
    trendChart("Drift (PSI)", timeline, readings, chosen, "psi", number, ["threshold", data.psi]),
  ];
  return el(
    "div",
    { class: "panel" },
    el("p", {}, snapshotSelect(shown, "feature-snapshot"), " ", el("span", { class: "message" }, explanation(reading)), signals, " ", more),
    el("div", { class: "charts" }, charts),
  );
}

function lineageLink(view, key) {
  const [name] = view.features.find(([own]) => `output.${own}` === key) ?? [];
  return name != null && el("a", { href: link("feature", { view: view.name, name }) }, "Its lineage and state");
}

function featureRow(shown, key, more) {
  const reading = shown.timeline.features[key][shown.chosen];
  const isOpen = key === shown.parameters.feature;
  const toggle = (event) => {
    event.preventDefault();
    change({ feature: isOpen ? "" : key }, event.currentTarget.id);
  };
  const summary = el(
    "summary",
    { class: "line", id: `feature-${key}`, onclick: toggle },
    el("span", { class: "name" }, key),
    el("span", {}, badge(statusOf(reading)), reading?.leakage && badge("leakage")),
    FIGURES.map(([label, metric, text]) => el("span", { "data-label": label, "data-metric": metric }, (reading && text(reading)) || null)),
  );
  const words = `${key} ${statusOf(reading)} ${reading?.leakage ? "leakage" : ""} ${findingsIn(reading)}`.toLowerCase();
  return el("details", { class: "feature", open: isOpen, "data-words": words }, summary, isOpen && featurePanel(shown, key, more));
}

// A reading's status is only its worst finding, and the filter should find the others too.
const findingsIn = (reading) => reading?.findings?.join(" ") ?? "";

function worstFirst(timeline, chosen) {
  const order = (key) => {
    const reading = timeline.features[key][chosen];
    return reading ? [rank(reading.status), reading.judged ? -reading.psi : 1] : [Infinity, 0];
  };
  return Object.keys(timeline.features).sort((a, b) => order(a)[0] - order(b)[0] || order(a)[1] - order(b)[1]);
}

const featureHead = (label) =>
  el("div", { class: "line head" }, [`Feature, in ${label}`, "Status", ...FIGURES.map(([name]) => name)].map((name) => el("span", {}, name)));

function featureTable(shown, view) {
  const rows = worstFirst(shown.timeline, shown.chosen).map((key) => featureRow(shown, key, key === shown.parameters.feature && lineageLink(view, key)));
  const count = el("small", { role: "status" });
  function filter(text) {
    const words = text.toLowerCase().split(/\s+/);
    for (const row of rows) row.hidden = !words.every((word) => row.dataset.words.includes(word));
    const left = rows.filter((row) => !row.hidden).length;
    count.textContent = left < rows.length ? `${number(left)} of ${number(rows.length)} match` : "";
  }
  const oninput = ({ target }) => {
    remember({ filter: target.value });
    filter(target.value);
  };
  const value = shown.parameters.filter ?? "";
  filter(value);
  const input = el("input", { type: "search", id: "filter", placeholder: "Name or status", "aria-label": "Filter", value, oninput });
  const { label, reference } = shown.timeline.snapshots[shown.chosen];
  return [
    el("div", { class: "controls" }, el("h3", {}, `Inputs and outputs in ${label}, against ${reference}`), input, count),
    el("div", { class: "features" }, featureHead(label), rows),
  ];
}
