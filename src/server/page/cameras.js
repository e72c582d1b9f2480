import { api, changes, facts, fill, make, overlay, showProblem, tag } from "./common.js";

const CONDITIONS = { watching: "good", blind: "notice", frozen: "notice", offline: "urgent" };
const named = (name) => new URLSearchParams({ name });
const size = (bytes) => (bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB` : `${Math.round(bytes / 1e6)} MB`);

/** An image that stays hidden while its camera has no picture, and a function that renews it. */
function livePicture(name) {
  const image = make("img", { alt: name, load: () => (image.hidden = false), error: () => (image.hidden = true) });
  return [image, () => image.complete && (image.src = `api/camera/picture?${named(name)}&at=${Date.now()}`)];
}

export function cameraList(root, _, station) {
  const board = make("section");
  const panels = station.cameras.map(({ name }) => ({ picture: livePicture(name), state: make("div"), counts: make("p", { class: "quiet" }), changed: changes() }));
  fill(root,
    make("div", { class: "frames" }, panels.map(({ picture, state, counts }, at) => make("section", {}, make("h3", {}, station.cameras[at].name), picture[0], state, counts))),
    !panels.length && make("p", { class: "quiet" }, "No camera is being watched."), board);

  async function update() {
    const { cameras, board: now, model, role, editable } = await api("station");
    cameras.forEach(({ name, condition, fault, armed, counts }, at) => {
      const panel = panels[at];
      panel.picture[1]();
      fill(panel.counts, `Frames: ${counts.frames} · Events: ${counts.events} · Alerts: ${counts.alerts} · Times lost: ${counts.losses}`);
      if (!panel.changed([condition, fault, armed])) return;
      fill(panel.state, make("p", { class: "row" }, tag(condition, CONDITIONS[condition]), tag(armed ? "armed" : "disarmed", armed ? "" : "notice"),
        role === "admin" && make("button", { click: () => api(`camera/armed?${named(name)}`, "PUT", !armed).then(update) }, armed ? "Disarm" : "Arm"),
        role === "admin" && editable && make("a", { class: "button", href: `#camera?${named(name)}` }, "Zones and masks")),
        fault && make("p", {}, fault));
    });
    fill(board, make("h3", {}, "This box"), facts([
      ["Model", model],
      ["Running", now.running_s == null ? null : `${Math.floor(now.running_s / 3600)} h ${Math.floor(now.running_s / 60) % 60} min`],
      ["Load", now.load.toFixed(2)],
      ["Memory", `${size(now.memory_available)} free of ${size(now.memory_total)}`],
      ["Disk", `${size(now.disk.free)} free, with ${size(now.disk.media)} of pictures and clips`],
    ]));
  }
  return update;
}

export function cameraEditor(root, query, station) {
  const camera = station.cameras.find(({ name }) => name === query.get("name"));
  if (!camera) throw new Error("There is no such camera.");
  // A mask has no name.
  const shapes = [...camera.shapes.masks.map((points) => ({ points })), ...Object.entries(camera.shapes.zones).map(([name, points]) => ({ name, points }))];
  let [chosen, dragged] = [shapes[0], null];
  const [image, renew] = livePicture(camera.name);
  const [drawing, list, saved] = [overlay(), make("div"), make("span", { class: "quiet", role: "status" })];

  function draw() {
    const corner = ([x, y]) => make("line", { x1: x, y1: y, x2: x, y2: y, class: "corner" });
    fill(drawing, shapes.map((shape) => make("polygon", { points: shape.points.join(" "), class: `${"name" in shape ? "zone" : "mask"} ${shape === chosen ? "pointed" : ""}` })), chosen?.points.map(corner));
    fill(saved);
  }
  function choose(shape) {
    chosen = shape;
    fill(list, shapes.map((shape) => make("p", { class: "row" },
      make("button", { "aria-pressed": String(shape === chosen), click: () => choose(shape) }, "name" in shape ? "Zone" : "Mask"),
      "name" in shape && make("input", { value: shape.name, "aria-label": "The zone's name", input: ({ target }) => (shape.name = target.value.trim()) }),
      make("button", { click: () => choose(shapes.splice(shapes.indexOf(shape), 1) && shapes[0]) }, "Delete"))));
    draw();
  }
  function place({ clientX, clientY }) {
    const { left, top, width, height } = drawing.getBoundingClientRect();
    // Near an edge means on it, so that no strip is left beside a mask.
    const share = (value) => (value < 0.02 ? 0 : value > 0.98 ? 1 : Math.round(value * 1000) / 1000);
    return { point: [share((clientX - left) / width), share((clientY - top) / height)], width, height };
  }
  function press(event) {
    if (!chosen) return;
    const { point, width, height } = place(event);
    dragged = chosen.points.findIndex(([x, y]) => Math.hypot((x - point[0]) * width, (y - point[1]) * height) < 22);
    if (dragged < 0) dragged = chosen.points.push(point) - 1;
    event.currentTarget.setPointerCapture(event.pointerId);
    draw();
  }
  function move(event) {
    if (dragged == null) return;
    chosen.points[dragged] = place(event).point;
    draw();
  }
  async function save() {
    const zones = shapes.filter((shape) => "name" in shape);
    if (shapes.some((shape) => shape.points.length < 3)) throw new Error("Each shape needs at least three corners.");
    if (zones.some(({ name }) => !name) || new Set(zones.map(({ name }) => name)).size < zones.length) throw new Error("Each zone needs a name of its own.");
    const masks = shapes.filter((shape) => !zones.includes(shape)).map(({ points }) => points);
    await api(`camera/shapes?${named(camera.name)}`, "PUT", { masks, zones: Object.fromEntries(zones.map(({ name, points }) => [name, points])) });
    showProblem("");
    fill(saved, "Saved, and in force.");
  }
  const add = (shape) => () => choose(shapes[shapes.push({ ...shape, points: [] }) - 1]);
  const release = () => (dragged = null);
  fill(root, make("h2", {}, camera.name),
    make("p", { class: "quiet" }, "Add a shape, and tap its corners in turn. Drag a corner to move it. What a mask covers is never seen, stored or sent."),
    make("div", { class: "picture editor", pointerdown: press, pointermove: move, pointerup: release, pointercancel: release }, image, drawing),
    make("p", { class: "row" }, make("button", { click: add({}) }, "Add mask"), make("button", { click: add({ name: "" }) }, "Add zone"),
      make("button", { click: () => (chosen?.points.pop(), draw()) }, "Undo corner"), make("button", { class: "primary", click: save }, "Save"), saved),
    list);
  choose(chosen);
  return renew;
}
