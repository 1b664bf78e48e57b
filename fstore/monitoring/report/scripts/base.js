// What every page uses. Names and values enter the page only as text nodes and attributes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);

// By the first part of a link: a function from the link's parameters to the page's elements.
const pages = new Map();
// For a page that needs more from the server: a function from its parameters to that, which the page gets next to them.
const fetchers = new Map();

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}

const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function link(page, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  return `#/${page}?${query}`;
}

function table(head, rows, attributes = {}) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell, at) => el(tag, { "data-label": head[at] }, cell)));
  const body = el("table", attributes, el("thead", {}, line("th", head)), el("tbody", {}, rows.map((row) => line("td", row))));
  return el("div", { class: "scrolls" }, body);
}

const rank = (status) => data.statuses.indexOf(status);
const badge = (status) => el("span", { class: `badge ${status.replace(/[ _]/g, "-")}` }, status);

function number(value) {
  if (value == null) return "";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(1);
  return value.toLocaleString("en-US", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
}

function percent(value) {
  if (value == null) return "";
  return value > 0 && value < 0.0005 ? "<0.1%" : `${(100 * value).toFixed(1)}%`;
}

const day = (seconds) => (seconds == null ? "" : (new Date(seconds * 1000).toJSON()?.split("T")[0] ?? number(seconds)));
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
