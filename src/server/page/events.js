import { address, api, changes, facts, fill, make, overlay, tag, when } from "./common.js";

const PAGE = 50;
const words = (event) => event.title ?? (event.verdict === "abstained" ? "Can't tell" : "Nothing found");
// Never 100%: a calibration cannot promise that.
const percent = (claim) => `${Math.min(99, Math.round(100 * claim.probability))}%`;

function tags(event) {
  return make("div", { class: "tags" },
    event.alert ? tag(event.severity === "urgent" ? "urgent" : "alert", event.severity) : tag("logged"),
    event.open && tag("going on", "good"),
    event.label && tag(event.label, event.label === "right" ? "good" : "urgent"),
    event.pinned && tag("pinned"));
}

function card(event) {
  const source = `api/events/${event.id}/thumbnail?${event.revision}`;
  return make("a", { class: "card", href: `#event?id=${event.id}` },
    make("div", { class: "thumbnail" }, make("img", { src: source, alt: "", loading: "lazy", error: ({ target }) => target.remove() })),
    make("div", {},
      make("h3", {}, words(event)),
      make("p", { class: "quiet" }, `${event.camera} · ${when(event.start_time)}`),
      event.description && make("p", {}, event.description),
      tags(event)));
}

export function eventList(root, query, station) {
  const go = (changed) => {
    const next = Object.entries({ ...Object.fromEntries(query), before: "", ...changed }).filter(([, value]) => value);
    return `#events?${new URLSearchParams(next)}`;
  };
  const choice = (name, options) =>
    make("select", { name, "aria-label": name, change: ({ target }) => (location.hash = go({ [name]: target.value })) },
      options.map(([value, text = value]) => make("option", { value, selected: value === (query.get(name) ?? "") }, text)));
  const [list, older, changed] = [make("div", { class: "cards" }), make("p"), changes()];
  fill(root,
    make("div", { class: "row filters" },
      choice("camera", [["", "All cameras"], ...station.camera_names.map((name) => [name])]),
      choice("kind", [["", "All kinds"], ...station.kinds.map((kind) => [kind])]),
      choice("alerts", [["", "All events"], ["true", "Alerts only"]]),
      choice("label", [["", "Any label"], ["none", "No label"], ["right", "Right"], ["wrong", "Wrong"]])),
    list, older);
  // A card that has not changed is kept, so that its picture is not fetched again.
  let cards = new Map();
  return async () => {
    const events = await api(`events?${query}&limit=${PAGE}`);
    if (!changed(events)) return;
    cards = new Map(events.map((event) => JSON.stringify(event)).map((key, at) => [key, cards.get(key) ?? card(events[at])]));
    fill(list, events.length ? [...cards.values()] : make("p", { class: "quiet" }, "No events."));
    fill(older, make("span", { class: "row" },
      events.length === PAGE && make("a", { class: "button", href: go({ before: events.at(-1).number }) }, "Older"),
      events.length > 0 && make("a", { class: "button", href: `api/events.csv?${query}`, download: "events.csv" }, "Download CSV")));
  };
}

function frameWithClaims(id, frame, claims, kept) {
  const boxes = claims.map(({ region: { left, top, right, bottom }, layer, standing }) =>
    make("rect", { x: left, y: top, width: right - left, height: bottom - top, class: `${layer} ${standing}` }));
  const row = (claim, at) => {
    const point = (on) => () => boxes[at].classList.toggle("pointed", on);
    return make("tr", { class: claim.standing, tabindex: 0, pointerenter: point(true), pointerleave: point(false), focus: point(true), blur: point(false) },
      make("td", {}, claim.id, " ", tag(claim.layer, claim.layer), claim.rests_on.length > 0 && make("div", { class: "quiet" }, `rests on ${claim.rests_on.join(", ")}`)),
      make("td", {}, `${percent(claim)} ${claim.standing}`, !claim.calibrated && make("div", { class: "quiet" }, "uncalibrated")));
  };
  const isQuiet = frame.views.some((view) => view.baseline_for != null);
  return make("section", { class: "frame" },
    make("h3", {}, `Frame ${frame.order}, at ${frame.time_s.toFixed(1)} s${isQuiet ? ": the quiet view" : ""}`),
    kept
      ? make("div", { class: "picture" }, make("img", { src: `api/events/${id}/frames/${frame.order}`, alt: `Frame ${frame.order}` }), overlay(boxes))
      : make("p", { class: "quiet" }, "This frame is not kept."),
    claims.length > 0 && make("table", {}, claims.map(row)));
}

function trail(record) {
  const { model, detector, device, looks, tokens, time_ms: time, questions } = record.trail;
  const action = (each) => `${each.action} ${each.rule ?? each.reason ?? each.severity ?? ""} (revision ${each.revision})`;
  return make("section", {}, make("h3", {}, "Trail"),
    facts([
      ["Verdict", [record.verdict, record.reason].filter(Boolean).join(": ")],
      ["Lasted", record.end_s == null ? null : `${(record.end_s - record.start_s).toFixed(1)} s${record.interrupted ? ", when watchpost was stopped" : ""}`],
      ["Actions", record.actions.map(action).join(", ") || null],
      ["Model", `${model.name}, ${model.quantization}, on ${device}`],
      ["Detector", detector?.name],
      ["Work", `${looks} looks, ${tokens.input} tokens, ${time.total} ms`],
      ["Asked", Object.values(questions).join(" · ") || null],
    ]),
    make("details", {}, make("summary", {}, "The whole record"), make("pre", {}, JSON.stringify(record, null, 1))));
}

function clip(id) {
  const video = make("video", { controls: true, muted: true, playsinline: true, loop: true });
  // Fetched whole, since Safari plays nothing from a server that has no ranges.
  fetch(address(`api/events/${id}/clip`)).then((reply) => reply.blob()).then((blob) => {
    const source = (video.src = URL.createObjectURL(blob));
    addEventListener("hashchange", () => URL.revokeObjectURL(source), { once: true });
  });
  return make("section", {}, make("h3", {}, "Clip"), video);
}

export function eventDetail(root, query, station) {
  const id = encodeURIComponent(query.get("id"));
  const [head, frames, film, foot] = [make("div"), make("div", { class: "contents" }), make("div", { class: "contents" }), make("div")];
  const [headChanged, recordChanged] = [changes(), changes()];
  fill(root, head, make("div", { class: "frames" }, frames, film), foot);
  const send = (path, body) => api(`events/${id}/${path}`, "POST", body).then(update);
  const toggle = (text, pressed, marks) => make("button", { "aria-pressed": String(pressed), click: () => send("marks", marks) }, text);

  async function update() {
    const { event, record, confirmed, originals, thumbnail, clip: hasClip } = await api(`events/${id}`);
    const label = (name, text) => toggle(text, event.label === name, { label: event.label === name ? "none" : name });
    const held = record.actions.filter((action) => action.state === "held").map(({ rule }) => confirmed.includes(rule)
      ? tag(`${rule} was confirmed`)
      : make("button", { class: "danger", click: () => confirm(`Run ${rule}? This cannot be undone.`) && send("confirm", { rule }) }, `Run ${rule}`));
    if (headChanged([event, confirmed])) {
      fill(head, make("h2", {}, words(event)), make("p", {}, event.description ?? record.reason),
        make("p", { class: "quiet" }, `${event.camera} · ${when(event.start_time)}`), tags(event), event.note && make("p", {}, event.note),
        station.role === "admin" && make("p", { class: "row" }, label("right", "Right"), label("wrong", "Wrong"), toggle("Pin", event.pinned, { pinned: !event.pinned }), held));
    }
    if (recordChanged([record.revision, originals, thumbnail])) {
      const claimsOf = (frame) => record.claims.filter((claim) => claim.frame === frame.order);
      const weight = (frame) => claimsOf(frame).filter((claim) => claim.standing === "asserted").length;
      fill(frames,
        thumbnail && !originals.length && make("section", {}, make("h3", {}, "Thumbnail"), make("img", { src: `api/events/${id}/thumbnail`, alt: "Thumbnail" })),
        record.trail.frames.toSorted((a, b) => weight(b) - weight(a)).map((frame) => frameWithClaims(id, frame, claimsOf(frame), originals.includes(frame.sha256))));
      fill(foot, trail(record));
    }
    if (hasClip && !film.firstChild) fill(film, clip(id));
  }
  return update;
}
