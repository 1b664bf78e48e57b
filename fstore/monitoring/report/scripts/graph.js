// Sources and views, each to the right of what it reads: #/graph, or #/graph?name=… for one view's neighbourhood.
const NODE = { width: 170, height: 26, across: 230, down: 36, letters: 24 };

function graphNodes() {
  const nodes = new Map();
  function node(name, isView) {
    const key = `${isView ? "view" : "source"} ${name}`;
    if (!nodes.has(key)) {
      const own = { name, isView, inputs: [], readers: [], depth: 0 };
      nodes.set(key, own);
      own.inputs = (isView ? (everyView().find((view) => view.name === name)?.inputs ?? []) : []).map((input) => node(input.name, input.is_view));
      for (const input of own.inputs) input.readers.push(own);
      own.depth = Math.max(0, ...own.inputs.map((input) => input.depth + 1));
    }
    return nodes.get(key);
  }
  for (const view of everyView()) node(view.name, true);
  return [...nodes.values()];
}

function reached(start, direction) {
  const seen = new Set([start]);
  for (const node of seen) for (const next of node[direction]) seen.add(next);
  return seen;
}

// Within a column, a node stands near the middle of what it reads, so that few lines cross.
// A line that passes a column has a place of its own there, and so runs behind no box.
function placed(nodes) {
  const shown = new Set(nodes);
  const gaps = new Map();
  function before(input, depth) {
    if (depth === input.depth) return input;
    const own = gaps.get(input) ?? gaps.set(input, []).get(input);
    return (own[depth] ??= { depth, from: [before(input, depth - 1)], isGap: true });
  }
  for (const node of nodes) node.from = node.inputs.filter((input) => shown.has(input)).map((input) => before(input, node.depth - 1));
  const all = [...nodes, ...[...gaps.values()].flat()];
  const columns = Map.groupBy(all, (node) => node.depth);
  for (const depth of [...columns.keys()].sort((a, b) => a - b)) {
    const middle = (node) => node.from.reduce((sum, input) => sum + input.y, 0) / (node.from.length || 1);
    const column = columns.get(depth).sort((a, b) => middle(a) - middle(b));
    column.forEach((node, at) => Object.assign(node, { x: depth * NODE.across + 1, y: at * NODE.down + 1 }));
  }
  return all;
}

function drawnGraph(nodes, chosen) {
  const edge = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x, to.y + NODE.height / 2];
    return svg("path", { class: "edge", d: `M${x1},${y1} C${x1 + 40},${y1} ${x2 - 40},${y2} ${x2},${y2}${to.isGap ? `h${NODE.width}` : ""}` });
  };
  const hasPage = (node) => !node.isView || Boolean(viewNamed(node.name));
  const box = (node) =>
    svg(
      "a",
      { href: hasPage(node) && link(node.isView ? "view" : "source", { name: node.name }), class: `${node.isView ? "of-view" : "of-source"} ${node === chosen ? "chosen" : ""}` },
      svg("title", {}, node.name, !hasPage(node) && " (not in this report)"),
      svg("rect", { x: node.x, y: node.y, width: NODE.width, height: NODE.height, rx: node.isView ? 13 : 2 }),
      svg("text", { x: node.x + 10, y: node.y + 17 }, node.name.length > NODE.letters ? `${node.name.slice(0, NODE.letters - 1)}…` : node.name),
    );
  const [width, height] = [Math.max(...nodes.map((n) => n.x)) + NODE.width + 2, Math.max(...nodes.map((n) => n.y)) + NODE.height + 2];
  const edges = nodes.flatMap((node) => node.from.map((input) => edge(input, node)));
  return el("div", { class: "scrolls" }, svg("svg", { class: "graph", width, height }, edges, nodes.filter((node) => !node.isGap).map(box)));
}

pages.set("graph", ({ name }) => {
  const all = graphNodes();
  const chosen = all.find((node) => node.isView && node.name === name);
  const nodes = chosen ? [...new Set([...reached(chosen, "inputs"), ...reached(chosen, "readers")])] : all;
  const title = chosen ? [`What ${name} reads, and what reads it `, el("small", {}, el("a", { href: link("graph") }, "show all"))] : "Sources and views";
  return [el("section", {}, el("h2", {}, title), el("p", {}, el("small", {}, "Square boxes are sources, and round ones views. Rows flow to the right.", data.others.length > 0 && " A dashed view is not in this report.")), drawnGraph(placed(nodes), chosen))];
});
