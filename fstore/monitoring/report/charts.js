// Charts are drawn as they come into sight, so that a view of hundreds of features opens at once.
const data = JSON.parse(document.getElementById("data").textContent);
const [NOW, BEFORE, BAD] = ["#2a6fc9", "#aab4bf", "#d64545"];
const MOST_RANKED = 14;

// Plotly reads tags in its text, and would make a link of a category.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text, most) => plain(text.length > most ? text.slice(0, most - 1) + "…" : text);
const places = (items) => items.map((_, at) => at);
const colour = (reading) => (reading && reading.status !== "ok" ? BAD : NOW);

function named(labels, most = 12, length = 18) {
  const shown = places(labels).filter((at) => at % Math.ceil(labels.length / most) === 0);
  const ticktext = shown.map((at) => short(labels[at], length));
  return { tickvals: shown, ticktext, range: [-0.5, labels.length - 0.5], showgrid: false, zeroline: false };
}

function chart(title, traces, xaxis, yaxis, more = {}) {
  const axis = { automargin: true, fixedrange: true, gridcolor: "#edf0f3", zerolinecolor: "#cbd2d9" };
  const layout = {
    title: { text: title, x: 0.01, y: 0.97, font: { size: 13 } },
    font: { family: "system-ui, sans-serif", size: 11, color: "#3e4c59" },
    margin: { l: 8, r: 8, t: 34, b: 8 },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    showlegend: traces.some((trace) => trace.showlegend),
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  return { data: traces, layout: { ...layout, ...more }, config: { displayModeBar: false, responsive: true } };
}

function draw(holder, height, charts) {
  for (const old of holder.children) Plotly.purge(old);
  const wanted = charts.filter(Boolean);
  holder.replaceChildren(...wanted.map(() => document.createElement("div")));
  wanted.forEach((one, at) => Plotly.newPlot(holder.children[at], { ...one, layout: { ...one.layout, height } }));
}

function distribution(reading) {
  if (!reading?.bins?.length) return null;
  const bars = (name, y, color) =>
    y && { type: "bar", name, y, marker: { color }, hovertext: reading.bins.map(plain), hoverinfo: "text+y", showlegend: true };
  const traces = [bars("reference", reading.before, BEFORE), bars("now", reading.now, NOW)].filter(Boolean);
  return chart("Distribution", traces, named(reading.bins, 16, 16), { tickformat: ".0%", hoverformat: ".2%" });
}

function boxes(timeline, readings, chosen) {
  const all = [chosen?.was.box, ...readings.map((reading) => reading?.box)];
  if (!all.some(Boolean)) return null;
  const value = (number) => (chosen?.moment ? number * 1000 : number);
  const trace = (x, color) => {
    const [lowerfence, q1, median, q3, upperfence] = [0, 1, 2, 3, 4].map((part) => x.map((at) => value(all[at][part])));
    return { type: "box", x, lowerfence, q1, median, q3, upperfence, width: 0.6, name: "", line: { color, width: 1.2 } };
  };
  const known = places(all).filter((at) => all[at]);
  const traces = [trace(known.filter((at) => !at), BEFORE), trace(known.filter((at) => at), NOW)];
  const yaxis = chosen?.moment ? { type: "date" } : {};
  return chart("Quartiles and range", traces, named(["reference", ...timeline.labels], 7), yaxis);
}

function course(title, timeline, readings, metric, level, yaxis) {
  const y = readings.map((reading) => reading?.[metric] ?? null);
  if (y.every((value) => value === null)) return null;
  const line = { x: places(y), y, mode: "lines+markers", line: { color: NOW, width: 1.5 }, marker: { color: readings.map(colour), size: 7 } };
  const traces = [{ ...line, hovertext: timeline.labels.map(plain), hoverinfo: "text+y", cliponaxis: false }];
  if (level.value != null) {
    const dashed = { color: BEFORE, dash: "dash", width: 1.5 };
    traces.unshift({ x: [-0.5, y.length - 0.5], y: [level.value, level.value], mode: "lines", line: dashed, name: level.name, showlegend: true });
    traces[1].showlegend = false;
  }
  return chart(title, traces, named(timeline.labels, 6), { rangemode: "tozero", ...yaxis });
}

function driftMap(timeline) {
  const worst = (readings) => Math.max(...readings.map((reading) => (reading?.judged ? reading.psi : -1)));
  const ranked = Object.entries(timeline.features).filter(([, readings]) => worst(readings) >= 0);
  const top = ranked.sort((a, b) => worst(b[1]) - worst(a[1])).slice(0, MOST_RANKED).reverse();
  if (!top.length) return null;
  const trace = {
    type: "heatmap", z: top.map(([, readings]) => readings.map((reading) => reading?.psi ?? null)),
    text: top.map(([key]) => timeline.labels.map((label) => plain(key + ", " + label))), hoverinfo: "text+z",
    zmin: 0, zmax: 4 * data.psi, zhoverformat: ".3f", xgap: 1, ygap: 1, colorbar: { thickness: 8, outlinewidth: 0 },
    colorscale: [[0, "#eef2f6"], [0.125, "#fdf0d5"], [0.25, "#f6bf6b"], [1, BAD]],
  };
  return chart("Drift (PSI), furthest first", [trace], named(timeline.labels, 6), named(top.map(([key]) => key), MOST_RANKED, 24));
}

function effectiveness(timeline) {
  const last = places(timeline.labels).findLast((at) => Object.values(timeline.features).some((own) => own[at]?.mutual_information != null));
  const scored = Object.entries(timeline.features).map(([key, own]) => [key.replace("output.", ""), own[last]]).filter(([, r]) => r?.mutual_information != null);
  if (!scored.length) return null;
  const metric = ["auc", "correlation", "mutual_information"].find((name) => scored.some(([, r]) => r[name] != null));
  const base = metric === "auc" ? 0.5 : 0;
  const size = ([, reading]) => Math.abs((reading[metric] ?? base) - base);
  const top = scored.sort((a, b) => size(b) - size(a)).slice(0, MOST_RANKED).reverse();
  const dots = (name, color, x) => ({ name, x, y: places(top), mode: "markers", marker: { color, size: 8 }, hoverinfo: "x+name", showlegend: true });
  const traces = [dots("reference", BEFORE, top.map(([, r]) => r.was[metric])), dots("now", NOW, top.map(([, r]) => r[metric]))];
  const title = { auc: "AUC", correlation: "Correlation", mutual_information: "Information" }[metric];
  const chance = { type: "line", x0: base, x1: base, yref: "paper", y0: 0, y1: 1, layer: "below", line: { color: "#66727f", width: 1 } };
  const yaxis = { ...named(top.map(([key]) => key), MOST_RANKED, 22), showgrid: true };
  return chart(title + " with the label", traces, {}, yaxis, { shapes: [chance] });
}

function rows(timeline) {
  const trace = { type: "bar", y: timeline.rows, width: Math.min(0.7, timeline.rows.length / 6), marker: { color: NOW }, hovertext: timeline.labels.map(plain), hoverinfo: "text+y" };
  return chart("Rows", [trace], named(timeline.labels, 6), {});
}

function setUp(section) {
  const [overview, axis] = [section.querySelector(".overview"), section.querySelector(".timeline")];
  const features = [...section.querySelectorAll(".feature")];
  const timeline = () => data.views[section.id][axis?.selectedIndex ?? 0];
  const readingsOf = (feature) => timeline().features[JSON.parse(feature.dataset.key)] ?? [];

  function drawFeature(feature) {
    const [readings, own] = [readingsOf(feature), timeline()];
    const chosen = readings[feature.querySelector("select").selectedIndex];
    draw(feature.querySelector(".charts"), 240, [
      distribution(chosen),
      boxes(own, readings, chosen),
      course("Missing", own, readings, "missing_rate", { name: "reference", value: chosen?.was.missing_rate }, { tickformat: ".1~%" }),
      course("Drift (PSI)", own, readings, "psi", { name: "threshold", value: data.psi }, { hoverformat: ".3f" }),
    ]);
  }

  function open(feature) {
    const [select, readings] = [feature.querySelector("select"), readingsOf(feature)];
    const flagged = readings.findLastIndex((reading) => reading && reading.status !== "ok");
    select.replaceChildren(...timeline().labels.map((label, at) => new Option(label + " against " + timeline().references[at])));
    select.selectedIndex = flagged >= 0 && timeline().periodic ? flagged : readings.findLastIndex(Boolean);
    drawFeature(feature);
  }

  function drawAll() {
    draw(overview, 300, [driftMap(timeline()), effectiveness(timeline()), rows(timeline())]);
    features.filter((feature) => feature.open).forEach(open);
  }

  let isSeen = false;
  const see = () => isSeen || ((isSeen = true), drawAll());
  new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && see(), { rootMargin: "400px" }).observe(section);
  addEventListener("beforeprint", see);
  axis?.addEventListener("change", drawAll);
  for (const feature of features) {
    feature.addEventListener("toggle", () => isSeen && feature.open && open(feature));
    feature.querySelector("select").addEventListener("change", () => drawFeature(feature));
  }
  section.querySelector("input").addEventListener("input", (event) => {
    const wanted = event.target.value.toLowerCase();
    for (const feature of features) feature.hidden = !feature.firstElementChild.textContent.toLowerCase().includes(wanted);
  });
}

for (const overview of document.querySelectorAll(".overview")) setUp(overview.parentElement);
for (const link of document.querySelectorAll("#wrong a")) {
  link.addEventListener("click", () => Object.assign(document.querySelector(link.hash), { open: true, hidden: false }));
}
