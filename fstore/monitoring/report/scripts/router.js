// The address after # holds all that is shown, so that a link, a reload and the back button give the same page.

function route() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

function remember(changes) {
  const { page, parameters } = route();
  history.replaceState(null, "", link(page, { ...parameters, ...changes }));
}

function render() {
  const { page, parameters } = route();
  const missing = () => el("section", {}, el("p", {}, "This report has no such page. ", el("a", { href: "#/" }, "Go to its start.")));
  document.querySelector("header").replaceChildren(...header(parameters.name));
  document.querySelector("main").replaceChildren(...(pages.get(page)?.(parameters) ?? [missing()]));
}

// Draw the same page with other parameters. The element with the id `held` keeps the focus, and its place on the screen.
function change(changes, held) {
  const top = () => document.getElementById(held)?.getBoundingClientRect().top ?? -scrollY;
  const [before, opened] = [top(), [...document.querySelectorAll("details[id][open]")].map((own) => own.id)];
  remember(changes);
  render();
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  scrollBy(0, top() - before);
  document.getElementById(held)?.focus({ preventScroll: true });
}

function arrive() {
  const { page, parameters } = route();
  render();
  const target = page && parameters.feature && document.getElementById(`feature-${parameters.feature}`);
  if (target) {
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  } else scrollTo(0, 0);
}

document.title = `${data.project}: feature report`;
history.scrollRestoration = "manual";
addEventListener("hashchange", arrive);
arrive();
