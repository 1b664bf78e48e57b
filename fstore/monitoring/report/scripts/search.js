// Search over views, features, descriptions and owners: #/search?q=…  With no words it lists the views.
const MOST_FOUND = 200;

const entries = data.views.flatMap((view) => [
  { view, about: view.description, own: `${view.name} ${view.description} ${view.owner ?? ""}`.toLowerCase() },
  ...view.features.map(([feature, , about]) => ({ view, feature, about, own: `${feature} ${about}`.toLowerCase() })),
]);

// As in fstore search, a feature may have some of the words from its view's name.
function found(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return entries.filter((entry) => !entry.feature);
  const matches = ({ view, own }) => words.some((word) => own.includes(word)) && words.every((word) => own.includes(word) || view.name.toLowerCase().includes(word));
  return entries.filter(matches).sort((a, b) => Boolean(a.feature) - Boolean(b.feature));
}

pages.set("search", ({ q = "" }) => {
  const all = found(q);
  const shown = q.trim() ? all.slice(0, MOST_FOUND) : all;
  const rows = shown.map(({ view, feature, about }) => [viewLink(view.name), feature ? featureLink(view, feature) : badge(statusOfView(view)), about, feature ? "" : view.owner]);
  const title = q.trim() ? `${counted(all.length, "result")}${all.length > shown.length ? `, the first ${MOST_FOUND} shown` : ""}` : counted(all.length, "view");
  return [el("section", { id: "results" }, el("h2", { role: "status" }, title), rows.length > 0 && table(["View", "Feature or status", "Description", "Owner"], rows))];
});

function searchBox(text) {
  const oninput = ({ target }) => {
    history[route().page === "search" ? "replaceState" : "pushState"](null, "", link("search", { q: target.value }));
    renderMain(); // and not the header, so that the box keeps the focus
  };
  return el("input", { type: "search", id: "search", placeholder: "Search views and features", "aria-label": "Search", value: text ?? "", oninput });
}
