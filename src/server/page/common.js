// Every element is made here, and text only ever becomes a text node.

const SVG = new Set(["svg", "rect", "polygon", "line"]);

export function make(tag, attributes = {}, ...children) {
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, (event) => attempt(() => value(event)));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

export function showProblem(message) {
  const problem = document.getElementById("problem");
  problem.textContent = message;
  problem.hidden = !message;
}

/** Shows what goes wrong, and says whether nothing did. */
export async function attempt(work) {
  try {
    await work();
    return true;
  } catch (error) {
    showProblem(error instanceof TypeError ? "watchpost does not answer, so this may be out of date." : error.message);
    return false;
  }
}

/** Without any login in the page's own address, which fetch would refuse. */
export const address = (path) => location.origin + location.pathname + path;

export async function api(path, method = "GET", body) {
  const headers = { "content-type": "application/json" };
  const reply = await fetch(address(`api/${path}`), { method, headers, body: JSON.stringify(body) });
  const text = await reply.text();
  if (reply.ok) return JSON.parse(text);
  throw new Error(text.startsWith("{") ? JSON.parse(text).error.message : text);
}

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const tag = (text, kind = "") => make("span", { class: `tag ${kind}` }, text);
export const overlay = (...shapes) => make("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, shapes);

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return make("dl", {}, known.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

/** Gives a function that says whether its argument differs from the last one. */
export function changes() {
  let last;
  return (value) => last !== (last = JSON.stringify(value));
}
