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

function driftPart(view, name, parameters) {
  const key = `output.${name}`;
  const shown = view.timelines.length > 0 && whatIsShown(view, parameters);
  if (!shown?.timeline?.features[key]) return [el("h3", {}, "Drift"), el("p", {}, "No snapshot has it yet.")];
  const onclick = ({ target }) => target.dataset.snapshot && change({ at: shown.timeline.snapshots[target.dataset.snapshot].at });
  const status = statusOf(shown.timeline.features[key][shown.chosen]);
  return el("div", { onclick }, el("h3", {}, "Drift ", badge(status)), view.timelines.length > 1 && timelineSelect(view, shown), featurePanel(shown, key), glossary());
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
      sourcesPart(view, name),
      statePart(view, name),
      driftPart(view, name, parameters),
    ),
  ];
});
