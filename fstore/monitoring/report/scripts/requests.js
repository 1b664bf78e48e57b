// On the server only: its routes, each view's fields, and a form that sends a request. #/api?view=…

async function ask(path, body) {
  const token = sessionStorage.getItem("fstore token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  return fetch(path, body == null ? { headers } : { method: "POST", headers, body });
}

function exampleValue(type) {
  if (/^(TIMESTAMP|DATE)/.test(type)) return new Date().toJSON().slice(0, type === "DATE" ? 10 : undefined);
  if (/\]$|^(STRUCT|MAP|BLOB|UUID|ENUM|INTERVAL|TIME)/.test(type)) return null;
  return type === "VARCHAR" ? "text" : type === "BOOLEAN" ? true : 1;
}

function requestForm(view, id, path, field, columns, extra) {
  const example = { [field]: [Object.fromEntries(columns.map(([name, type]) => [name, exampleValue(type)]))] };
  const body = el("textarea", { rows: Math.min(16, columns.length + 6), "aria-label": "Request body", spellcheck: "false" }, JSON.stringify(example, null, 2));
  const reply = el("div", { class: "reply", role: "status" });
  async function send(to, show = (answer) => el("pre", {}, JSON.stringify(answer, null, 2))) {
    try {
      const response = await ask(to, body.value);
      const answer = await response.json();
      reply.replaceChildren(el("p", {}, `Status ${response.status}`), response.ok ? show(answer) : el("pre", {}, answer.detail));
    } catch (error) {
      reply.replaceChildren(el("p", {}, `The server did not answer: ${error.message}`));
    }
  }
  const url = `${path}/${encodeURIComponent(view.name)}`;
  return el(
    "div",
    { id },
    el("h3", {}, el("code", {}, `POST /${path}/${view.name}`)),
    table(["Field", "Type"], columns),
    body,
    el("p", { class: "controls" }, el("button", { onclick: () => send(url) }, "Send"), extra?.(send)),
    reply,
  );
}

function explainControls(view) {
  return (send) => {
    const feature = el("select", { "aria-label": "Feature to explain" }, view.features.map(([name]) => el("option", { value: name }, name)));
    const steps = ({ steps }) => table(["Row", "Step", "Expression", "Value", "Note"], steps.map((s) => [String(s.row), String(s.step), s.expression, s.value ?? "NULL", s.note]));
    const onclick = () => send(`explain/${encodeURIComponent(view.name)}?${new URLSearchParams({ feature: feature.value })}`, steps);
    return el("span", {}, feature, " ", el("button", { onclick }, "Explain"));
  };
}

if (data.routes) {
  pages.set("api", (parameters) => {
    const view = viewOfPage("api", parameters);
    const onchange = ({ target }) => (location.hash = link("api", { view: target.value }));
    const options = data.views.map((own) => el("option", { value: own.name, selected: own === view }, own.name));
    const routes = data.routes.map(([method, path, about]) => [el("code", {}, `${method} ${path}`), about]);
    return [
      el("section", { id: "routes" }, el("h2", {}, "Routes"), table(["Route", "Does"], routes)),
      view &&
        el(
          "section",
          {},
          el("h2", {}, "Try a request ", el("select", { id: "api-view", "aria-label": "View", onchange }, options)),
          view.fields ? requestForm(view, "apply", "apply", "rows", view.fields, explainControls(view)) : el("p", {}, view.not_served),
          view.keys.length > 0 && requestForm(view, "lookup", "features", "keys", view.keys),
        ),
    ].filter(Boolean);
  });
}
