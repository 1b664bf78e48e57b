// On the server only: asking it, and a form with a box for each field of a request.

// A number stays as it was written, since JavaScript's own would round a whole number past 2^53.
const parseExactly = (text) => JSON.parse(text, (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value));
const textOf = (value) => (value == null ? "NULL" : typeof value === "string" ? value : JSON.stringify(value));

// Gives the reply's body. Throws an Error with the server's words, and under `fields` those for each field.
async function ask(path, body, parse = JSON.parse) {
  const token = sessionStorage.getItem("fstore token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, body == null ? { headers } : { method: "POST", headers, body: JSON.stringify(body) }).catch((error) => {
    throw new Error(`The server did not answer: ${error.message}`);
  });
  const text = await response.text();
  if (response.ok) return parse(text);
  const { detail, fields } = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : { detail: text };
  throw Object.assign(new Error(`Refused with status ${response.status}: ${detail}`), { fields });
}

// An empty box is NULL. What is typed for a number or a list goes as JSON, or else as text, for the server to judge.
function valueOf(text, { is_text }) {
  if (text === "") return null;
  try {
    return is_text ? text : parseExactly(text);
  } catch {
    return text;
  }
}

// The last reply of each form, so that it is there again after a visit to another page.
const replies = new Map();

// `fields` have a `name`, a `type`, `is_text` and an `example`. What is typed is kept for the tab under `key`.
function fieldForm({ id, key, fields, buttons }) {
  const typed = JSON.parse(sessionStorage.getItem(`fstore ${key}`) ?? "{}");
  const keep = (name, text) => sessionStorage.setItem(`fstore ${key}`, JSON.stringify(Object.assign(typed, { [name]: text })));
  const rows = fields.map((field, at) => {
    const [box, note] = [`${id}-${at}`, `${id}-${at}-fault`];
    const value = Object.hasOwn(typed, field.name) ? typed[field.name] : (field.example ?? "");
    const oninput = ({ target }) => keep(field.name, target.value);
    const input = el("input", { id: box, name: field.name, value, placeholder: field.hint ?? "NULL", "aria-describedby": note, autocomplete: "off", spellcheck: "false", oninput });
    return { field, input, label: el("label", { for: box }, field.name, " ", el("small", {}, field.type)), fault: el("span", { id: note, class: "fault" }) };
  });
  const reply = replies.get(key) ?? replies.set(key, el("div", { class: "reply", role: "status" })).get(key);

  function showFaults(faults) {
    for (const { field, input, fault } of rows) {
      fault.textContent = Object.hasOwn(faults, field.name) ? faults[field.name] : "";
      input.ariaInvalid = String(Boolean(fault.textContent));
    }
    return rows.some(({ fault }) => fault.textContent);
  }

  // `work` takes the row and gives elements. Only the newest request of a form may show its reply.
  async function send(work) {
    const waiting = el("p", {}, "Waiting for the server…");
    reply.replaceChildren(waiting);
    showFaults({});
    const row = Object.fromEntries(rows.map(({ field, input }) => [field.name, valueOf(input.value, field)]));
    const shown = await work(row).catch((error) => {
      const isBesideFields = waiting.parentNode && showFaults(error.fields ?? {});
      return el("p", { class: "fault" }, isBesideFields ? "Refused. Correct the marked fields." : error.message);
    });
    waiting.replaceWith(el("div", {}, shown));
  }

  const [[name, work], ...others] = buttons;
  const onsubmit = (event) => {
    event.preventDefault();
    send(work);
  };
  const more = others.map(([name, work, before]) => el("span", {}, before, " ", el("button", { type: "button", onclick: () => send(work) }, name)));
  return el(
    "form",
    { id, onsubmit },
    el("div", { class: "fields" }, rows.map(({ label, input, fault }) => [label, input, fault])),
    el("p", { class: "controls" }, el("button", {}, name), more),
    reply,
  );
}

// The request and its reply as they were sent, to copy into a client.
function exchange(path, body, answer) {
  const text = `POST /${path}\n${JSON.stringify(body)}\n\n${JSON.stringify(answer, null, 2)}`;
  return el("details", {}, el("summary", {}, "As JSON"), el("pre", {}, text));
}
