// Sources and views, each to the right of what it reads: #/graph, or #/graph?name=… for one view's neighbourhood.
const NODE = { width: 170, height: 26, across: 230, down: 36, letters: 24 };

function graphNodes() {
  const nodes = new Map();
  function node(name, isView) {
    const key = `${isView ? "view" : "source"} ${name}`;
    if (!nodes.has(key)) {
      const own = { name, isView, inputs: [], readers: [], depth: 0 };
      nodes.set(key, own);
      own.inputs = (isView ? (viewNamed(name)?.inputs ?? []) : []).map((input) => node(input.name, input.is_view));
      for (const input of own.inputs) input.readers.push(own);
      own.depth = Math.max(0, ...own.inputs.map((input) => input.depth + 1));
    }
    return nodes.get(key);
  }
  for (const view of data.views) node(view.name, true);
  return [...nodes.values()];
}

function reached(start, direction) {
  const seen = new Set([start]);
  for (const node of seen) for (const next of node[direction]) seen.add(next);
  return seen;
}

// Within a column, a node stands near the middle of what it reads, so that few lines cross.
function placed(nodes) {
  const columns = Map.groupBy(nodes, (node) => node.depth);
  for (const depth of [...columns.keys()].sort((a, b) => a - b)) {
    const middle = (node) => node.inputs.reduce((sum, input) => sum + (input.y ?? 0), 0) / (node.inputs.length || 1);
    const column = columns.get(depth).sort((a, b) => middle(a) - middle(b));
    column.forEach((node, at) => Object.assign(node, { x: depth * NODE.across + 1, y: at * NODE.down + 1 }));
  }
  return nodes;
}

function drawnGraph(nodes, chosen) {
  const shown = new Set(nodes);
  const edge = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x, to.y + NODE.height / 2];
    return svg("path", { class: "edge", d: `M${x1},${y1} C${x1 + 40},${y1} ${x2 - 40},${y2} ${x2},${y2}` });
  };
  const box = (node) =>
    svg(
      "a",
      { href: link(node.isView ? "view" : "source", { name: node.name }), class: `${node.isView ? "of-view" : "of-source"} ${node === chosen ? "chosen" : ""}` },
      svg("title", {}, node.name),
      svg("rect", { x: node.x, y: node.y, width: NODE.width, height: NODE.height, rx: node.isView ? 13 : 2 }),
      svg("text", { x: node.x + 10, y: node.y + 17 }, node.name.length > NODE.letters ? `${node.name.slice(0, NODE.letters - 1)}…` : node.name),
    );
  const [width, height] = [Math.max(...nodes.map((n) => n.x)) + NODE.width + 2, Math.max(...nodes.map((n) => n.y)) + NODE.height + 2];
  const edges = nodes.flatMap((node) => node.inputs.filter((input) => shown.has(input)).map((input) => edge(input, node)));
  return el("div", { class: "scrolls" }, svg("svg", { class: "graph", width, height }, edges, nodes.map(box)));
}

pages.set("graph", ({ name }) => {
  const all = graphNodes();
  const chosen = all.find((node) => node.isView && node.name === name);
  const nodes = chosen ? [...new Set([...reached(chosen, "inputs"), ...reached(chosen, "readers")])] : all;
  const title = chosen ? [`What ${name} reads, and what reads it `, el("small", {}, el("a", { href: link("graph") }, "show all"))] : "Sources and views";
  return [el("section", {}, el("h2", {}, title), el("p", {}, el("small", {}, "Square boxes are sources, and round ones views. Rows flow to the right.")), drawnGraph(placed(nodes), chosen))];
});
