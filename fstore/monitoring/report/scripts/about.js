// What a view's page says of it beside its snapshots: its definition, neighbours, audit, versions and runs.
const viewNamed = (name) => data.views.find((own) => own.name.toLowerCase() === name?.toLowerCase());
const viewLink = (name) => (viewNamed(name) ? el("a", { href: link("view", { name }) }, name) : [name, " ", el("small", {}, "(not in this report)")]);
const everyView = () => [...data.views, ...data.others];
const readersOf = (name, isView) =>
  everyView().filter((view) => view.inputs.some((input) => input.name === name && input.is_view === isView));
// An older version of an upstream view may read a source that no current one does.
const sourceLink = (name) => (readersOf(name, false).length ? el("a", { href: link("source", { name }) }, name) : name);
const inputLink = (input) => (input.is_view ? viewLink(input.name) : sourceLink(input.name));

function featureLink(view, name) {
  const isFeature = view.features.some(([own]) => own === name);
  return isFeature ? el("a", { href: link("feature", { view: view.name, name }) }, name) : name;
}

function auditPart(view, findings) {
  const row = (own) => el("li", { class: "problem" }, el("span", {}, badge("leak")), el("span", {}, `${own.finding} `, own.feature && featureLink(view, own.feature)), el("span", {}, own.message));
  const note = view.fault ?? `${findings.length ? "" : "No findings in the definition. "}fstore audit also looks at the rows.`;
  return el("div", { class: "audit" }, el("h3", {}, "Audit"), el("ul", {}, findings.map(row)), el("small", {}, note));
}

function diffLines(diff) {
  const kind = (line, at) => (at < 2 || line.startsWith("@@") ? "quiet" : { "+": "added", "-": "removed" }[line[0]]);
  return el("pre", { class: "diff" }, diff.split("\n").map((line, at) => el("span", { class: kind(line, at) }, `${line}\n`)));
}

function diffPart(version) {
  const diffs = Object.values(version.diffs ?? {}).filter(Boolean);
  return [
    version.changes?.length > 0 && table(["What", "Change"], version.changes.map(([subject, change]) => [el("code", {}, subject), change]), { class: "changes" }),
    diffs.length ? diffs.map(diffLines) : el("pre", {}, version.sql),
  ];
}

function sqlPart({ ref, sql, edits }) {
  const note = edits?.version
    ? `The view is now written as it was in ${edits.version}:`
    : "These edits are in no version, so nothing on this page comes from them. Run fstore materialize to store them.";
  const summary = el("summary", {}, `SQL of ${ref} `, edits && badge("edited since"));
  return el("details", { id: "sql" }, summary, el("pre", {}, sql), edits && [el("p", {}, note), diffLines(edits.diff)]);
}

function historyPart(view) {
  const version = (own) => {
    const marks = (own.is_current ? ["current", ...own.aliases] : own.aliases).map((mark) => [" ", el("code", {}, mark)]);
    return el("details", { class: "version" }, el("summary", {}, own.ref, " ", el("small", {}, own.created_at), marks), diffPart(own));
  };
  const run = (own) => {
    const facts = own.rows == null ? own.finished_at : `${own.finished_at}, ${counted(own.rows, "row")}`;
    return el("li", {}, badge(own.status), ` ${own.kind} @${own.version} `, el("small", {}, facts, own.message && `. ${own.message}`));
  };
  const readers = readersOf(view.name, true);
  return el(
    "div",
    { class: "history" },
    el("div", { class: "versions" }, el("h3", {}, "Versions"), view.versions.map(version)),
    el("div", {}, el("h3", {}, "Runs"), el("ul", { class: "runs" }, view.runs.map(run))),
    el(
      "div",
      { class: "lineage" },
      el("h3", {}, "Reads"),
      el("ul", {}, view.inputs.map((input) => el("li", {}, inputLink(input), " ", el("small", {}, input.path)))),
      el("h3", {}, "Read by"),
      readers.length ? el("ul", {}, readers.map((own) => el("li", {}, viewLink(own.name)))) : el("small", {}, "No other view"),
      el("p", {}, el("a", { href: link("graph", { name: view.name }) }, "See it in the graph")),
    ),
  );
}

function definitionPart(view) {
  const features = () => table(["Feature", "Type", "Description"], view.features.map(([name, type, about]) => [featureLink(view, name), type, about]));
  const ontoggle = ({ target }) => target.children.length === 1 && target.append(features());
  return [
    view.description && el("p", { class: "description" }, view.description),
    view.roles.length > 0 && el("p", { class: "roles" }, view.roles.map(([name, role]) => [el("small", {}, `${role} `), el("code", {}, name), " "])),
    view.owner && el("p", {}, el("small", {}, "Owner: "), view.owner),
    sqlPart(view),
    el("details", { id: "all-features", ontoggle }, el("summary", {}, counted(view.features.length, "feature"))),
  ];
}

pages.set("source", ({ name }) => {
  const readers = readersOf(name, false);
  const path = readers[0]?.inputs.find((input) => input.name === name && !input.is_view).path;
  const list = el("ul", {}, readers.map((own) => el("li", {}, viewLink(own.name), " ", el("small", {}, own.description))));
  return readers.length ? [el("section", {}, el("h2", {}, name, " ", el("small", {}, path ?? "a table")), el("h3", {}, "Read by"), list)] : null;
});
