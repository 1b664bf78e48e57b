// The first page: what is wrong in all the views, and then the view that is worst.
const MOST_PROBLEMS = 10;
const MOST_IN_HEADER = 12;

const statusOfView = (view) => view.problems[0]?.status ?? (view.has_snapshots ? "ok" : "no snapshot");
const viewsByStatus = () => data.views.toSorted((a, b) => rank(a.problems[0]?.status ?? "ok") - rank(b.problems[0]?.status ?? "ok"));

function problemSection(views) {
  const problems = views
    .flatMap((view) => view.problems.map((problem) => ({ ...problem, view: view.name })))
    .sort((a, b) => rank(a.status) - rank(b.status) || b.severity - a.severity);
  const row = (problem) =>
    el(
      "li",
      { class: "problem" },
      el("span", {}, badge(problem.status)),
      el("span", {}, views.length > 1 && `${problem.view}: `, el("a", { href: link("view", { name: problem.view, ...problem.link }) }, problem.subject)),
      el("span", {}, problem.when && el("b", {}, `${problem.when}: `), problem.message),
    );
  const rest = problems.slice(MOST_PROBLEMS);
  return el(
    "section",
    { id: "wrong" },
    el("h2", {}, problems.length ? counted(problems.length, "problem") : "No problems in the latest snapshots"),
    el("ul", {}, problems.slice(0, MOST_PROBLEMS).map(row)),
    rest.length > 0 && el("details", { id: "more-problems" }, el("summary", {}, `${number(rest.length)} more`), el("ul", {}, rest.map(row))),
  );
}

function header({ name: current, q }) {
  const entry = (view) =>
    el("a", { href: link("view", { name: view.name }), "aria-current": view.name === current && "page" }, view.name, " ", badge(statusOfView(view)));
  return [
    el("h1", {}, el("a", { href: "#/" }, data.project), " ", el("small", {}, `feature report, ${data.made_at}`)),
    el(
      "div",
      { class: "controls" },
      searchBox(q),
      el("a", { href: link("search") }, `All ${counted(data.views.length, "view")}`),
      data.views.length > 0 && el("a", { href: link("graph") }, "Graph"),
      data.routes && [el("a", { href: link("status") }, "Status"), el("a", { href: link("api") }, "Try a request"), el("a", { href: link("push") }, "Push"), el("a", { href: link("routes") }, "Routes")],
    ),
    el("nav", {}, viewsByStatus().slice(0, MOST_IN_HEADER).map(entry)),
  ];
}

pages.set("", (parameters) => {
  const view = viewOfPage("", parameters);
  return view ? [problemSection(data.views), viewSection(view, parameters)] : [el("section", {}, el("p", {}, "No view has been fitted yet. Run fstore materialize."))];
});
