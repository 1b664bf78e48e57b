// On the server only: what fstore status says. #/status
if (data.routes) {
  fetchers.set("status", () => ask("status"));
  pages.set("status", (_, { problems, sections }) => {
    const part = ([title, rows]) => [el("h3", {}, title), table([], rows)];
    const again = el("small", {}, `as of ${new Date().toJSON().slice(11, 19)} UTC. `, el("a", { href: location.hash }, "Check again"));
    return [
      el(
        "section",
        { id: "status" },
        el("h2", {}, problems.length ? "To act on " : "Nothing to act on ", again),
        el("ul", {}, problems.map((problem) => el("li", { class: "fault" }, problem))),
        Object.entries(sections).map(part),
      ),
    ];
  });
}
