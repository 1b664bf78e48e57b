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
const viewOfPage = (page, parameters) => viewNamed({ "": viewsByStatus()[0]?.name, view: parameters.name, feature: parameters.view }[page]);

let fetched; // what the page's fetcher gave
let visits = 0;

function renderMain() {
  const { page, parameters } = route();
  const missing = () => el("section", {}, el("p", {}, "This report has no such page. ", el("a", { href: "#/" }, "Go to its start.")));
  document.querySelector("main").replaceChildren(...(pages.get(page)?.(parameters, fetched) ?? [missing()]).filter(Boolean));
}

function render() {
  document.querySelector("header").replaceChildren(...header(route().parameters));
  renderMain();
}

// A file holds all its pages. The server is asked at each visit, so that a page is never older than that.
async function fetchPage({ page, parameters }, isCurrent) {
  // The status must show when the catalogue is down, too.
  const index = visits > 1 && page !== "status" ? await ask("pages") : {};
  if (!isCurrent()) return;
  Object.assign(data, index);
  const view = viewOfPage(page, parameters);
  const [content, own] = await Promise.all([view && ask(pathTo("pages", view.name)), fetchers.get(page)?.(parameters)]);
  if (!isCurrent()) return;
  Object.assign(view ?? {}, content);
  fetched = own;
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

async function arrive() {
  const [{ page, parameters }, address, visit, main] = [route(), location.hash, ++visits, document.querySelector("main")];
  const isCurrent = () => visit === visits && address === location.hash;
  if (data.routes) {
    main.inert = main.ariaBusy = true;
    const fault = await fetchPage(route(), isCurrent).catch((error) => error);
    if (visit === visits) main.inert = main.ariaBusy = false;
    if (!isCurrent()) return;
    if (fault) {
      document.querySelector("header").replaceChildren(...header(parameters));
      return main.replaceChildren(el("section", {}, el("p", { class: "fault" }, fault.message)));
    }
  }
  render();
  const id = parameters.feature ? `feature-${parameters.feature}` : parameters.at && "snapshots";
  const target = page === "view" && document.getElementById(id);
  if (target) {
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  } else scrollTo(0, 0);
}

document.title = `${data.project}: feature report`;
history.scrollRestoration = "manual";
if (data.start && !location.hash) history.replaceState(null, "", link(data.start));
addEventListener("hashchange", arrive);
// A link to the address that is shown changes no hash.
addEventListener("click", ({ target }) => target.closest("a")?.getAttribute("href") === location.hash && setTimeout(arrive));
arrive();
