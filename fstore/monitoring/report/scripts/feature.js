// The page of one feature: #/feature?view=…&name=…

function sourcesPart(view, name) {
  const { rows, count } = view.sources[name] ?? { rows: [], count: 0 };
  const cells = rows.map(([source, column, role, operators]) => [sourceLink(source), column, role, operators.join(" → ")]);
  const roles = "A value is computed into the feature, rows are chosen by it, and state was learned from it.";
  return [
    el("h3", {}, "Lineage"),
    count ? table(["Source", "Column", "Role", "Operators, innermost first"], cells) : el("p", {}, view.fault ?? "It reads no column."),
    el("small", {}, count > rows.length && `The first ${rows.length} of ${number(count)}. `, roles),
  ];
}

function statePart(view, name) {
  const calls = (view.calls_of[name] ?? []).map((at) => view.calls[at]);
  const state = (call) => call.state + (call.groups ? `; and its own for each of ${counted(call.groups, "group")}` : "");
  const rows = calls.map((call) => [el("code", {}, call.call), viewLink(call.view), state(call)]);
  return [el("h3", {}, "Learned state"), rows.length ? table(["Call", "In", "State"], rows) : el("p", {}, "Nothing is learned for it.")];
}

// The feature and the inputs that it is made from, in the snapshot where they are worst.
function driftPart(view, name, parameters) {
  const keys = [`output.${name}`, ...(view.made_from[name] ?? []).map((own) => `input.${own}`)];
  const [worst] = keys.filter((key) => view.worst[key]).sort((a, b) => rank(view.worst[a].status) - rank(view.worst[b].status));
  const shown = view.timelines.length > 0 && whatIsShown(view, { feature: worst ?? keys[0], ...parameters }, worst ? [view.worst[worst]] : []);
  if (!shown || !shown.timeline.features[keys[0]]) return [el("h3", {}, "Drift"), el("p", {}, "No snapshot has it yet.")];
  const { timeline, chosen } = shown;
  const onclick = ({ target }) => target.dataset.snapshot && change({ at: timeline.snapshots[target.dataset.snapshot].at });
  const rows = [...keys.slice(1), keys[0]].filter((key) => timeline.features[key]).map((key) => featureRow(shown, key));
  const status = statusOf(timeline.features[keys[0]][chosen]);
  return el(
    "div",
    { onclick },
    el("h3", { id: "drift" }, `Drift in ${timeline.snapshots[chosen].label} `, badge(status)),
    snapshotControls(view, shown),
    el("div", { class: "features" }, featureHead(timeline.snapshots[chosen].label), rows),
    glossary(),
  );
}

pages.set("feature", (parameters) => {
  const view = viewNamed(parameters.view);
  const [name, type, about] = view?.features.find(([own]) => own === parameters.name) ?? [];
  if (name == null) return null;
  const findings = view.audit.filter((own) => own.feature === name);
  return [
    el(
      "section",
      { class: "feature-page" },
      el("h2", {}, viewLink(view.name), `.${name} `, el("small", {}, type)),
      about && el("p", { class: "description" }, about),
      findings.length > 0 && auditPart(view, findings),
      driftPart(view, name, parameters),
      sourcesPart(view, name),
      statePart(view, name),
    ),
  ];
});
