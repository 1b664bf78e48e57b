// The first page: what is wrong in all the views, and then the view that is worst.
const MOST_PROBLEMS = 10;

const statusOfView = (view) => view.problems[0]?.status ?? (view.timelines.length ? "ok" : "no snapshot");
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

function header(current) {
  const entry = (view) =>
    el("a", { href: link("view", { name: view.name }), "aria-current": view.name === current && "page" }, view.name, " ", badge(statusOfView(view)));
  return [
    el("h1", {}, el("a", { href: "#/" }, data.project), " ", el("small", {}, `feature report, ${data.made_at}`)),
    el("nav", {}, viewsByStatus().map(entry)),
  ];
}

pages.set("", (parameters) => [problemSection(data.views), viewSection(viewsByStatus()[0], parameters)]);
