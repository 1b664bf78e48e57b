// On the server only: #/api?view=…&ref=… tries a request, #/push?source=… pushes a row, and #/routes lists the routes.
const pathTo = (route, name) => `${route}/${encodeURIComponent(name)}`;
const valuesTable = (row) => table(["Name", "Value"], Object.entries(row).map(([name, value]) => [name, textOf(value)]), { class: "answer" });
const keyText = (key) => Object.entries(key).map(([name, value]) => `${name} = ${textOf(value)}`).join(", ");

// The version that answered, and a word if the form was made for another.
function answeredBy(version, expected, status) {
  const again = el("a", { href: location.hash }, "Load its fields");
  return el("p", {}, "Answered by ", el("b", {}, version), " ", status && badge(status), version !== expected && [` This form was made for ${expected}. `, again]);
}

function stepsPart({ version, steps, not_served, offline_fault }, expected) {
  const differs = steps.some((step) => step.differs);
  const value = (step) => [step.value ?? "NULL", step.differs && [" ", badge("differs")]];
  const offline = (step) => (differs ? [step.differs ? [step.offline ?? "NULL", " ", el("small", {}, step.offline_note)] : "the same"] : []);
  const rows = steps.map((step) => [el("code", {}, step.expression), value(step), ...offline(step), step.note]);
  const verdict = not_served
    ? `These are the offline values, since it cannot be served: ${not_served}`
    : offline_fault
      ? `These are the served values. They could not be compared with offline: ${offline_fault}`
      : differs
        ? "Offline differs from what is served. The sources may hold rows that are not loaded online yet."
        : "These are the served values, and offline gives the same.";
  const head = ["Step", not_served ? "Offline" : "Served", ...(differs ? ["Offline"] : []), "Note"];
  return [answeredBy(version, expected), el("p", { class: "verdict" }, verdict), table(head, rows, { class: "steps stacks" })];
}

function applyForm(view, ref, { version, fields, features }) {
  async function apply(row) {
    const [path, body] = [pathTo("apply", ref), { rows: [row] }];
    const answer = await ask(path, body, parseExactly);
    const lookups = answer.lookups[0].map((own) => [own.version, keyText(own.key), badge(own.status)]);
    return [
      answeredBy(answer.version, version, answer.status[0]),
      answer.rows[0] ? valuesTable(answer.rows[0]) : el("p", {}, "The view drops this row."),
      lookups.length > 0 && table(["Looked up", "Key", "Status"], lookups),
      exchange(path, body, answer),
    ];
  }
  const onchange = ({ target }) => remember({ explained: target.value });
  const options = features.map((name) => el("option", { value: name, selected: name === route().parameters.explained }, name));
  const feature = el("select", { "aria-label": "Feature to explain", onchange }, options);
  const explain = async (row) => stepsPart(await ask(`${pathTo("explain", ref)}?${new URLSearchParams({ feature: feature.value })}`, { rows: [row] }), version);
  return fieldForm({ id: "apply", key: `apply ${view.name}`, fields, buttons: [["Send", apply], ["Explain", explain, feature]] });
}

function lookupForm(view, ref, { version, fields, as_of }) {
  const time = { name: "as_of", type: "time", is_text: true, hint: "now", example: as_of };
  const hasTime = !fields.some((field) => field.name === time.name);
  async function lookUp(row) {
    const key = Object.fromEntries(fields.map(({ name }) => [name, row[name]]));
    const [path, body] = [pathTo("features", ref), { keys: [key], ...(hasTime && row.as_of && { as_of: row.as_of }) }];
    const answer = await ask(path, body, parseExactly);
    return [answeredBy(answer.version, version, answer.status[0]), valuesTable(answer.rows[0]), exchange(path, body, answer)];
  }
  return fieldForm({ id: "lookup", key: `lookup ${view.name}`, fields: hasTime ? [...fields, time] : fields, buttons: [["Look up", lookUp]] });
}

function chooser(id, label, options, chosen, place) {
  const onchange = ({ target }) => (location.hash = place(target.value));
  return el("label", {}, `${label} `, el("select", { id, onchange }, options.map(([value, text]) => el("option", { value, selected: value === chosen }, text ?? value))));
}

function requestSection(title, route, ref, part, form) {
  const heading = el("h2", {}, title, " ", el("small", {}, el("code", {}, `POST /${route}/${ref}`), part.version && ` gives ${part.version}`));
  return el("section", {}, heading, part.fault ? el("p", { class: "fault" }, part.fault) : form());
}

// The view that is tried first is one that nothing reads, as a model's is.
const viewToTry = ({ view }) => (view ? viewNamed(view) : (data.views.find((own) => !readersOf(own.name, true).length) ?? data.views[0]));

if (data.routes) {
  fetchers.set("api", (parameters) => viewToTry(parameters) && ask(pathTo("forms/views", parameters.ref ?? viewToTry(parameters).name)));
  pages.set("api", (parameters, forms) => {
    const view = viewToTry(parameters);
    if (!view) return null;
    const ref = parameters.ref ?? view.name;
    const views = chooser("api-view", "View", data.views.map((own) => [own.name]), view.name, (name) => link("api", { view: name }));
    const refs = chooser("api-ref", "Version", forms.refs, ref, (own) => link("api", { view: view.name, ref: own }));
    return [
      el("section", {}, el("p", { class: "controls" }, views, refs)),
      forms.lookup && requestSection("Look up a key", "features", ref, forms.lookup, () => lookupForm(view, ref, forms.lookup)),
      forms.apply && requestSection("Apply it to a row", "apply", ref, forms.apply, () => applyForm(view, ref, forms.apply)),
    ];
  });

  fetchers.set("push", ({ source = data.pushable[0] }) => source && ask(pathTo("forms/sources", source)));
  pages.set("push", ({ source = data.pushable[0] }, form) => {
    if (!source) return [el("section", {}, el("p", {}, "No source takes pushes. Give one push = true in fstore.toml."))];
    async function push(row) {
      const [path, body] = [pathTo("push", source), { rows: [row] }];
      const answer = await ask(path, body, parseExactly);
      return [valuesTable(answer), exchange(path, body, answer)];
    }
    const sources = chooser("push-source", "Source", data.pushable.map((name) => [name]), source, (name) => link("push", { source: name }));
    const note = el("p", {}, "This is no trial: the row is stored, and counts in training and serving.");
    const fields = () => [note, fieldForm({ id: "push", key: `push ${source}`, fields: form.fields, buttons: [["Push", push]] })];
    return [el("section", {}, el("p", { class: "controls" }, sources)), requestSection("Push a row", "push", source, form, fields)];
  });

  pages.set("routes", () => {
    const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", {}, part) : part));
    const routes = data.routes.map(([method, path, about]) => [el("code", {}, `${method} ${path}`), withCode(about)]);
    return [el("section", { id: "routes" }, el("h2", {}, "Routes"), table(["Route", "Does"], routes))];
  });
}
