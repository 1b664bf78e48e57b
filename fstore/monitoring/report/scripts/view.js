// The page of one view: #/view?name=…&by=period&at=2024-05&feature=input.age&filter=…
// Every figure on it is of the one snapshot that `by` and `at` name.

function snapshotSelect({ timeline, chosen }, id) {
  const onchange = ({ target }) => change({ at: timeline.snapshots[target.selectedIndex].at }, id);
  const options = timeline.snapshots.map((snapshot, at) => el("option", { selected: at === chosen }, snapshot.label));
  return el("select", { id, "aria-label": "Snapshot", onchange }, options);
}

function timelineSelect(view, { timeline }) {
  const onchange = ({ target }) => change({ by: target.value, at: null }, "timeline");
  const options = view.timelines.map((own) => el("option", { value: own.by, selected: own === timeline }, `By ${own.by}`));
  return el("select", { id: "timeline", "aria-label": "Time axis", onchange }, options);
}

// What a link leaves open is taken from the first of the places of some problems, or else is the latest.
function whatIsShown(view, given, places) {
  const timeline = view.timelines.find((own) => own.by === (given.by ?? places[0]?.by)) ?? view.timelines[0];
  const worst = places.find((place) => place.by === timeline.by);
  const found = timeline.snapshots.findIndex((snapshot) => snapshot.at === (given.at ?? worst?.at));
  const chosen = found < 0 ? timeline.snapshots.length - 1 : found;
  const feature = given.feature ?? worst?.feature ?? worstFirst(timeline, chosen)[0];
  return { timeline, chosen, parameters: { ...given, feature } };
}

function glossary() {
  const terms = {
    Reference: "What a snapshot is compared with: the rows that the version was fitted on, unless a file was named.",
    PSI: "The population stability index: how far the shares of rows in the reference's bins have moved. 0 is no change, and under 0.1 is small.",
    drifted: `PSI is at least ${data.psi}, and p, the chance of so large a change between two samples of one population, is below ${data.p_value}.`,
    "not judged": "Keys, times and kept columns are meant to change, so they are never called drifted, whatever their PSI.",
    "unseen, out of range": "The share of rows with a category, or a number beyond the limits, that the fit did not see.",
    "AUC or r": "How well the feature alone predicts the label: AUC for two classes (0.5 is chance), or else the correlation.",
    weaker: "It has lost over half of that strength.",
    leakage: "It predicts the label so well that it is probably made from it.",
    "failed, degraded": "A @check failed, without or with a @fallback.",
    "vanished, retyped, stale": "An input is gone, or holds another kind of value; or the newest row was older than the @ttl.",
  };
  const entries = Object.entries(terms).map(([term, meaning]) => [el("dt", {}, term), el("dd", {}, meaning)]);
  return el("details", { id: "glossary" }, el("summary", {}, "What PSI, the reference and the statuses mean"), el("dl", {}, entries));
}

function snapshotControls(view, shown) {
  const { rows, version, reference, taken_at, kind } = shown.timeline.snapshots[shown.chosen];
  const facts = `${counted(rows, "row")} of version ${version} against ${reference}, ${taken_at} (${kind})`;
  return el("p", { class: "controls" }, view.timelines.length > 1 && timelineSelect(view, shown), snapshotSelect(shown, "snapshot"), el("small", {}, facts));
}

// Where a view's problems are, worst first, but before them that of the feature that is asked for.
const placesOf = (view, feature) => [Object.hasOwn(view.worst, feature) && view.worst[feature], ...view.problems.map((problem) => problem.link)].filter(Boolean);

function snapshotPart(view, parameters) {
  if (!view.timelines.length) return el("p", {}, "No snapshot yet. Run fstore materialize or fstore monitor.");
  const shown = whatIsShown(view, parameters, placesOf(view, parameters.feature));
  const { timeline, chosen } = shown;
  const snapshot = timeline.snapshots[chosen];
  remember({ name: view.name, by: timeline.by, at: snapshot.at, feature: shown.parameters.feature });
  const onclick = ({ target }) => target.dataset.snapshot && change({ at: timeline.snapshots[target.dataset.snapshot].at });
  return el(
    "div",
    { id: "snapshots", onclick },
    snapshotControls(view, shown),
    el("div", { class: "charts overview" }, driftChart(timeline, chosen), effectivenessChart(timeline, chosen), rowsChart(timeline, chosen)),
    glossary(),
    featureTable(shown, view),
  );
}

const viewSection = (view, parameters) =>
  el("section", { class: "view" }, el("h2", {}, view.name), definitionPart(view), snapshotPart(view, parameters), auditPart(view, view.audit), historyPart(view));

pages.set("view", (parameters) => {
  const view = viewNamed(parameters.name);
  return view && [problemSection([view]), viewSection(view, parameters)];
});
