// The address after # holds all that is shown, so that a link, a reload and the back button give the same page.

function route() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

function remember(changes) {
  const { page, parameters } = route();
  history.replaceState(null, "", link(page, { ...parameters, ...changes }));
}

// The view whose whole content a page needs, if any.
function viewOfPage(page, parameters) {
  const name = { "": viewsByStatus()[0]?.name, view: parameters.name, feature: parameters.view, api: parameters.view ?? data.views.at(-1)?.name }[page];
  return viewNamed(name);
}

function renderMain() {
  const { page, parameters } = route();
  const missing = () => el("section", {}, el("p", {}, "This report has no such page. ", el("a", { href: "#/" }, "Go to its start.")));
  document.querySelector("main").replaceChildren(...(pages.get(page)?.(parameters) ?? [missing()]));
}

function render() {
  document.querySelector("header").replaceChildren(...header(route().parameters));
  renderMain();
}

// A file holds every view's content. The server sends one when it is first wanted.
async function fetchContent(view) {
  const response = await ask(`pages/${encodeURIComponent(view.name)}`);
  const content = await response.json();
  if (!response.ok) throw new Error(content.detail);
  Object.assign(view, content);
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
  const view = viewOfPage(page, parameters);
  if (view && !view.versions) {
    const failed = (error) => document.querySelector("main").replaceChildren(el("section", {}, el("p", {}, `${view.name} could not be read: ${error.message}`)));
    return fetchContent(view).then(arrive, failed);
  }
  render();
  const target = page && parameters.feature && document.getElementById(`feature-${parameters.feature}`);
  if (target) {
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  } else scrollTo(0, 0);
}

document.title = `${data.project}: feature report`;
history.scrollRestoration = "manual";
if (data.start && !location.hash) history.replaceState(null, "", link(data.start));
addEventListener("hashchange", arrive);
arrive();
