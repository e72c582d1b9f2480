// Chooses a view by the address. A view draws itself, and gives a function that brings it up to date.

import { api, attempt, fill, make, showProblem } from "./common.js";
import { cameraEditor, cameraList } from "./cameras.js";
import { eventDetail, eventList } from "./events.js";

const VIEWS = { events: eventList, event: eventDetail, cameras: cameraList, camera: cameraEditor };
const REFRESH_MS = 2000;
let refresh = open;
let failed = false;

async function open() {
  const [name, query] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(VIEWS, name) ? name : "events";
  const root = make("div", { class: view });
  fill(document.querySelector("main"), root);
  for (const link of document.querySelectorAll("nav a")) link.classList.toggle("current", link.hash.startsWith(`#${view}`));
  showProblem("");
  refresh = open;
  const station = await api("station");
  document.title = document.getElementById("name").textContent = station.name;
  const update = VIEWS[view](root, new URLSearchParams(query), station);
  // The address may have changed meanwhile.
  if (root.isConnected) refresh = update;
  await update();
}

async function tick() {
  if (!document.hidden) {
    const worked = await attempt(refresh);
    if (worked && failed) showProblem("");
    failed = !worked;
  }
  setTimeout(tick, REFRESH_MS);
}

addEventListener("hashchange", () => attempt(open));
tick();
