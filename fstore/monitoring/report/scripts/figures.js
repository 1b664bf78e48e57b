// The charts of a timeline of snapshots, of which the one at `chosen` is shown.
const MOST_RANKED = 14;
const labelsOf = (timeline) => timeline.snapshots.map((snapshot) => snapshot.label);
const share = (value) => `${number(100 * value)}%`;

function distributionChart(reading) {
  if (!reading?.bins?.length) return null;
  const sides = [["reference", BEFORE, reading.before], ["this snapshot", NOW, reading.now]].filter((side) => side[2]);
  return columnChart({
    title: "Distribution",
    labels: reading.bins,
    head: ["Bin", ...sides.map(([name]) => name)],
    cells: reading.bins.map((_, at) => sides.map(([, , shares]) => percent(shares[at]))),
    values: [0, ...sides.flatMap((side) => side[2])],
    format: share,
    legend: sides,
    draw: (x, y, column) =>
      sides.map(([, colour, shares], side) => {
        const width = (0.8 * column) / sides.length;
        return shares.map((value, at) => bar(x(at) - 0.4 * column + side * width, width, y(0), y(value), colour));
      }),
  });
}

function boxChart(timeline, readings, chosen) {
  const whole = (box) => (box?.every((value) => value != null) ? box : null);
  const boxes = [readings[chosen]?.was.box, ...readings.map((reading) => reading?.box)].map(whole);
  if (!boxes.some(Boolean)) return null;
  const format = readings.some((reading) => reading?.is_moment) ? day : number;
  return columnChart({
    title: "Quartiles and range",
    labels: ["reference", ...labelsOf(timeline)],
    head: ["Snapshot", "min", "25%", "median", "75%", "max"],
    cells: boxes.map((box) => box?.map((value) => format(value))),
    values: boxes.filter(Boolean).flat(),
    format,
    chosen,
    offset: 1,
    legend: [["reference", BEFORE]],
    draw: (x, y, column) =>
      boxes.map((box, at) => {
        if (!box) return null;
        const [low, first, median, third, high] = box.map(y);
        const half = Math.min(0.3 * column, 14);
        const path = `M${x(at)} ${low}V${first}M${x(at)} ${third}V${high}M${x(at) - half} ${median}h${2 * half}`;
        const outline = `M${x(at) - half} ${first}V${third}h${2 * half}V${first}z`;
        return svg("path", { d: path + outline, fill: "none", stroke: at ? NOW : BEFORE, "stroke-width": 1.3 });
      }),
  });
}

// `level` is the name and the value of a dashed line.
function trendChart(title, timeline, readings, chosen, metric, format, [levelName, level]) {
  const points = readings.map((reading, at) => ({ at, value: reading?.[metric], reading })).filter(({ value }) => value != null);
  if (!points.length) return null;
  const isFlagged = ({ reading }) => metric === "psi" && reading.status !== "ok";
  return columnChart({
    title,
    labels: labelsOf(timeline),
    head: ["Snapshot", title, "status"],
    cells: readings.map((reading) => (reading?.[metric] == null ? null : [format(reading[metric]), statusOf(reading)])),
    values: [0, level ?? 0, ...points.map(({ value }) => value)],
    format,
    chosen,
    legend: [level != null && [levelName, BEFORE], points.some(isFlagged) && ["has a problem", BAD]].filter(Boolean),
    draw: (x, y, column) => [
      level != null &&
        svg("path", { d: `M${x(-0.5)} ${y(level)}h${column * readings.length}`, stroke: BEFORE, "stroke-dasharray": "4 3" }),
      svg("polyline", { points: points.map(({ at, value }) => `${x(at)},${y(value)}`).join(" "), fill: "none", stroke: NOW }),
      points.map((point) => svg("circle", { cx: x(point.at), cy: y(point.value), r: 3, fill: isFlagged(point) ? BAD : NOW })),
    ],
  });
}

function rowsChart(timeline, chosen) {
  const rows = timeline.snapshots.map((snapshot) => snapshot.rows);
  const draw = (x, y, column) => {
    const width = Math.min(0.7 * column, 40);
    return rows.map((value, at) => bar(x(at) - width / 2, width, y(0), y(value), NOW));
  };
  return columnChart({ title: "Rows", labels: labelsOf(timeline), head: ["Snapshot", "rows"], cells: rows.map((count) => [number(count)]), values: [0, ...rows], format: number, chosen, draw });
}

function driftChart(timeline, chosen) {
  const worst = (readings) => Math.max(...readings.map((reading) => (reading?.judged ? reading.psi : -1)));
  // An output that has its input's name and PSI would only repeat that row.
  const repeatsInput = (key, readings) =>
    key.startsWith("output.") &&
    timeline.features[key.replace("output.", "input.")]?.every((own, at) => Math.abs(own?.psi - readings[at]?.psi) < 0.05 + 0.1 * own?.psi);
  const top = Object.entries(timeline.features)
    .filter(([key, readings]) => worst(readings) >= 0 && !repeatsInput(key, readings))
    .sort((a, b) => worst(b[1]) - worst(a[1]))
    .slice(0, MOST_RANKED);
  if (!top.length) return null;
  const scale = [[4 * data.psi, BAD], [data.psi, "#f6bf6b"], [data.psi / 2, "#fdf0d5"], [0, "#eef2f6"]];
  const labels = labelsOf(timeline);
  const draw = (y, left, right, row) => {
    const column = (right - left) / labels.length;
    const cell = (key, line, reading, at) => {
      const fill = scale.find(([least]) => reading.psi >= least)?.[1];
      const place = { x: left + at * column, y: y(line) - row / 2, width: column * 0.95, height: row - 1 };
      return svg("rect", { ...place, fill, "data-snapshot": at }, tooltip(`${key}, ${labels[at]}: PSI ${number(reading.psi)}`));
    };
    const outline = { x: left + chosen * column, y: y(-0.5), width: column * 0.95, height: row * top.length };
    return [
      top.map(([key, readings], line) => readings.map((reading, at) => reading?.psi != null && cell(key, line, reading, at))),
      svg("rect", { ...outline, class: "chosen", fill: "none", stroke: NOW, "stroke-width": 1.5 }),
      columnLabels(labels, left, right, y(top.length) + 6),
    ];
  };
  const legend = [...scale.map(([least, colour]) => [`≥ ${number(least)}`, colour]).reverse(), [labels[chosen], NOW]];
  const cells = top.map(([, readings]) => readings.map((reading) => number(reading?.psi)));
  return rowChart({ title: "Drift (PSI), furthest first", labels: top.map(([key]) => key), legend, draw, head: ["Feature", ...labels], cells });
}

function effectivenessChart(timeline, chosen) {
  const readings = Object.entries(timeline.features).map(([key, own]) => [key.replace("output.", ""), own[chosen]]);
  const titles = { auc: "AUC", correlation: "Correlation", mutual_information: "Information" };
  const metric = Object.keys(titles).find((name) => readings.some(([, reading]) => reading?.[name] != null));
  if (!metric) return null;
  const chance = metric === "auc" ? 0.5 : 0;
  const strength = ([, reading]) => Math.abs(reading[metric] - chance);
  const top = readings.filter(([, reading]) => reading?.[metric] != null).sort((a, b) => strength(b) - strength(a)).slice(0, MOST_RANKED);
  const levels = ticks([chance, ...top.flatMap(([, reading]) => [reading[metric], reading.was[metric] ?? chance])]);
  const draw = (y, left, right) => {
    const x = (value) => left + 8 + ((value - levels[0]) / (levels.at(-1) - levels[0])) * (right - left - 16);
    const rule = (value, stroke) => svg("line", { x1: x(value), x2: x(value), y1: y(-0.5), y2: y(top.length - 0.5), stroke });
    const dot = (name, value, at, fill) => value != null && svg("circle", { cx: x(value), cy: y(at), r: 4, fill }, tooltip(`${name}: ${number(value)}`));
    return [
      levels.map((level) => [rule(level, "var(--rule)"), svg("text", { x: x(level), y: y(top.length) + 6, "text-anchor": "middle" }, number(level))]),
      rule(chance, "var(--quiet)"),
      top.map(([name, reading], at) => [dot(`${name}, reference`, reading.was[metric], at, BEFORE), dot(name, reading[metric], at, NOW)]),
    ];
  };
  const legend = [["reference", BEFORE], [labelsOf(timeline)[chosen], NOW], ["chance", "var(--quiet)"]];
  const [head, cells] = [["Feature", "reference", labelsOf(timeline)[chosen]], top.map(([, own]) => [number(own.was[metric]), number(own[metric])])];
  return rowChart({ title: `${titles[metric]} with the label`, labels: top.map(([name]) => name), legend, draw, head, cells });
}
