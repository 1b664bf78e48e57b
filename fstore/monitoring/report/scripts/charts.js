// Small SVG charts. They know nothing of features.
const [NOW, BEFORE, BAD, CHOSEN] = ["now", "before", "bad", "chosen"].map((name) => `var(--${name})`);
const LETTER_WIDTH = 6.2;

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const tooltip = (text) => svg("title", {}, text);

// `figures` gives the head and the rows of a table of what is drawn, for those who cannot hover over it.
function figure(title, width, height, marks, legend, figures) {
  const keys = legend.map(([name, colour]) => el("span", {}, el("i", { style: `background: ${colour}` }), name));
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, marks);
  const values = el("details", { class: "values", id: `values-${title}` }, el("summary", { "aria-label": `Values of ${title}` }, "Values"), table(...figures));
  return el("figure", {}, el("figcaption", {}, title), drawing, el("div", { class: "legend" }, keys), values);
}

// Round values that span all of `values`.
function ticks(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max(high - low || Math.abs(high) || 1, Math.abs(high) * 1e-9) / 3;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((times) => times * unit >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, at) => (first + at) * step);
}

// As many labels as fit under equal columns, counted back from the last so that it is always there.
function columnLabels(labels, left, right, y, most = 15) {
  const column = (right - left) / labels.length;
  const texts = labels.map((label) => shortened(label, most));
  const width = Math.max(...texts.map((text) => text.length)) * LETTER_WIDTH;
  const every = Math.ceil((width + 14) / column);
  return texts.map((text, at) => {
    if ((labels.length - 1 - at) % every) return null;
    const x = Math.max(width / 2, Math.min(left + (at + 0.5) * column, right + 10 - width / 2));
    return svg("text", { class: "x-label", x, y, "text-anchor": "middle" }, text);
  });
}

// A chart with a column for each label. `draw(x, y, width)` gives its marks, from a column's middle and a value's height.
// With `chosen`, the columns are snapshots: that one is shaded, and a click on another chooses it.
// `cells` has a row of texts for each column, and `head` names the columns' labels and then those texts.
function columnChart({ title, labels, head, cells, values, format, chosen, offset = 0, legend = [], draw }) {
  const [width, top, bottom, right] = [300, 10, 160, 290];
  const levels = ticks(values);
  const left = 8 + LETTER_WIDTH * Math.max(...levels.map((level) => format(level).length));
  const column = (right - left) / labels.length;
  const x = (at) => left + (at + 0.5) * column;
  const y = (value) => bottom - ((value - levels[0]) / (levels.at(-1) - levels[0])) * (bottom - top);
  const band = (at, more, ...children) =>
    svg("rect", { x: left + at * column, y: top, width: column, height: bottom - top, ...more }, children);
  const hint = (texts) => texts?.map((text, at) => `${head[at + 1]} ${text}`).join(", ");
  const isTimeline = chosen != null;
  const marks = [
    isTimeline && band(chosen + offset, { class: "chosen", fill: CHOSEN }),
    levels.map((level) => [
      svg("line", { x1: left, x2: right, y1: y(level), y2: y(level), stroke: "var(--rule)" }),
      svg("text", { x: left - 4, y: y(level) + 4, "text-anchor": "end" }, format(level)),
    ]),
    draw(x, y, column),
    columnLabels(labels, left, right, bottom + 15),
    labels.map((label, at) => {
      const snapshot = isTimeline && at >= offset ? at - offset : null;
      return band(at, { fill: "transparent", "data-snapshot": snapshot }, tooltip(`${label}: ${hint(cells[at]) || "none"}`));
    }),
  ];
  const rows = labels.map((label, at) => [label, ...(cells[at] ?? [])]);
  return figure(title, width, 182, marks, isTimeline ? [...legend, [labels[chosen + offset], CHOSEN]] : legend, [head, rows]);
}

const bar = (x, width, from, to, fill) => svg("rect", { x, width, y: Math.min(from, to), height: Math.abs(to - from), fill });

// A chart with a row for each label. `draw(y, left, right, height)` gives its marks, from a row's middle.
function rowChart({ title, labels, legend, draw, head, cells }) {
  const [width, right, row] = [380, 370, 15];
  const texts = labels.map((label) => shortened(label, 22));
  const left = 8 + LETTER_WIDTH * Math.max(...texts.map((text) => text.length));
  const y = (at) => 6 + (at + 0.5) * row;
  const names = texts.map((text, at) => svg("text", { x: left - 6, y: y(at) + 4, "text-anchor": "end" }, text, tooltip(labels[at])));
  return figure(title, width, y(labels.length) + 16, [names, draw(y, left, right, row)], legend, [head, labels.map((label, at) => [label, ...cells[at]])]);
}
