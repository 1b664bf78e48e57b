// What a view's page says of it beside its snapshots: its definition, neighbours, audit, versions and runs.
const viewNamed = (name) => data.views.find((own) => own.name.toLowerCase() === name?.toLowerCase());
const viewLink = (name) => (viewNamed(name) ? el("a", { href: link("view", { name }) }, name) : name);
const sourceLink = (name) => el("a", { href: link("source", { name }) }, name);
const inputLink = (input) => (input.is_view ? viewLink(input.name) : sourceLink(input.name));
const featureLink = (view, name) => el("a", { href: link("feature", { view: view.name, name }) }, name);
const readersOf = (name, isView) =>
  data.views.filter((view) => view.inputs.some((input) => input.name === name && input.is_view === isView));

function table(head, rows) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el("div", { class: "scrolls" }, el("table", {}, el("thead", {}, line("th", head)), el("tbody", {}, rows.map((row) => line("td", row)))));
}

function auditPart(view, findings) {
  const row = (own) => el("li", { class: "problem" }, el("span", {}, badge("leak")), el("span", {}, `${own.finding} `, own.feature && featureLink(view, own.feature)), el("span", {}, own.message));
  const note = view.fault ?? `${findings.length ? "" : "No findings in the definition. "}fstore audit also looks at the rows.`;
  return el("div", { class: "audit" }, el("h3", {}, "Audit"), el("ul", {}, findings.map(row)), el("small", {}, note));
}

function diffPart(version) {
  const kind = (line) => (/^(\+\+\+|---|@@)/.test(line) ? "quiet" : { "+": "added", "-": "removed" }[line[0]]);
  return [
    version.changes && el("ul", {}, version.changes.map(([subject, change]) => el("li", {}, el("b", {}, `${subject}: `), change))),
    version.diff ? el("pre", { class: "diff" }, version.diff.split("\n").map((line) => el("span", { class: kind(line) }, `${line}\n`))) : el("pre", {}, version.sql),
  ];
}

function historyPart(view) {
  const version = (own) => {
    const marks = (own.is_current ? ["current", ...own.aliases] : own.aliases).map((mark) => [" ", el("code", {}, mark)]);
    return el("details", { class: "version" }, el("summary", {}, own.ref, " ", el("small", {}, own.created_at), marks), diffPart(own));
  };
  const run = (own) => {
    const facts = own.rows == null ? own.finished_at : `${own.finished_at}, ${counted(own.rows, "row")}`;
    return el("li", { title: own.message }, badge(own.status), ` ${own.kind} @${own.version} `, el("small", {}, facts));
  };
  const readers = readersOf(view.name, true);
  return el(
    "div",
    { class: "history" },
    el("div", {}, el("h3", {}, "Versions"), view.versions.map(version)),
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
    view.owner && el("p", {}, el("small", {}, "Owner: "), view.owner),
    el("details", { id: "sql" }, el("summary", {}, "SQL"), el("pre", {}, view.sql)),
    el("details", { id: "all-features", ontoggle }, el("summary", {}, counted(view.features.length, "feature"))),
  ];
}

pages.set("source", ({ name }) => {
  const readers = readersOf(name, false);
  const path = readers[0]?.inputs.find((input) => input.name === name).path;
  const list = el("ul", {}, readers.map((own) => el("li", {}, viewLink(own.name), " ", el("small", {}, own.description))));
  return readers.length ? [el("section", {}, el("h2", {}, name, " ", el("small", {}, path ?? "a table")), el("h3", {}, "Read by"), list)] : null;
});
