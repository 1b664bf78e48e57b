// Search over views, sources, features, other columns, descriptions and owners: #/search?q=…  With no words it lists the views.
const MOST_FOUND = 200;
const KINDS = ["view", "source", "feature", "label", "input"];

// An entry has its `kind`, the `words` that find it, and its `cells`.
function entriesOf(view) {
  const entry = (kind, words, name, about) => ({ kind, view: view.name, words, cells: () => [viewLink(view.name), name(), about] });
  const inSnapshot = (key, text) => (view.watched.includes(key) ? el("a", { href: link("view", { name: view.name, feature: key }) }, text) : text);
  const about = [view.description, view.owner && el("small", {}, ` Owner: ${view.owner}`)];
  return [
    entry("view", `${view.name} ${view.description} ${view.owner ?? ""}`, () => badge(statusOfView(view)), about),
    ...view.features.map(([name, , about]) => ({ ...entry("feature", `${name} ${about}`, () => featureLink(view, name), about), stage: "output." })),
    ...view.roles.map(([name, role]) => ({ ...entry(role, `${name} ${role === "label" ? role : ""}`, () => inSnapshot(`output.${name}`, name)), stage: "output." })),
    ...view.watched.filter((key) => key.startsWith("input.")).map((key) => entry("input", key, () => inSnapshot(key, key))),
  ];
}

function sourceEntries() {
  const paths = new Map(everyView().flatMap((view) => view.inputs.filter((input) => !input.is_view).map((input) => [input.name, input.path])));
  return [...paths].map(([name, path]) => ({ kind: "source", view: "", words: `${name} ${path ?? ""}`, cells: () => ["", sourceLink(name), path] }));
}

// As in fstore search, an entry may have some of the words from its view's name.
function found(text) {
  const entries = data.views.flatMap(entriesOf);
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return entries.filter((entry) => entry.kind === "view");
  const has = (entry, word) => entry.words.toLowerCase().includes(word) || (word.includes(".") && `${entry.stage}${entry.words}`.toLowerCase().startsWith(word));
  const matches = (entry) => words.some((word) => has(entry, word)) && words.every((word) => has(entry, word) || entry.view.toLowerCase().includes(word));
  const place = ({ kind }) => (KINDS.includes(kind) ? KINDS.indexOf(kind) : KINDS.length);
  return [...entries, ...sourceEntries()].filter(matches).sort((a, b) => place(a) - place(b));
}

pages.set("search", ({ q = "" }) => {
  const all = found(q);
  const shown = q.trim() ? all.slice(0, MOST_FOUND) : all;
  const rows = shown.map((entry) => [entry.kind, ...entry.cells()]);
  const title = q.trim() ? `${counted(all.length, "result")}${all.length > shown.length ? `, the first ${MOST_FOUND} shown` : ""}` : counted(all.length, "view");
  return [el("section", { id: "results" }, el("h2", { role: "status" }, title), rows.length > 0 && table(["Kind", "View", "Name or status", "Description"], rows))];
});

function searchBox(text) {
  const oninput = ({ target }) => {
    history[route().page === "search" ? "replaceState" : "pushState"](null, "", link("search", { q: target.value }));
    renderMain(); // and not the header, so that the box keeps the focus
  };
  return el("input", { type: "search", id: "search", placeholder: "Search views, columns and sources", "aria-label": "Search", value: text ?? "", oninput });
}
