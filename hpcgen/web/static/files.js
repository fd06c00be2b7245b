// The first step: the files that a form can choose from, and how they get there.

import { ask } from "./api.js";
import { button, byId, counted, day, element, fill, note, say, size } from "./dom.js";
import { keyOf, tus, upload } from "./tus.js";

const POLL_MILLISECONDS = 2000;

export const server = { uploads: [] }; // as it last described itself
const transfers = new Map(); // this page's uploads under way, by their keys
const borrowed = new Map(); // the files on the server that were chosen, by their references as JSON
const addedHere = new Map(); // when this page added each upload, by its ID
let lastTransfer = Promise.resolve();

/** Return the files that are ready, the newest first. addedAt is 0 for those that this page has not added. */
export function readyFiles() {
  const uploaded = server.uploads
    .filter((it) => it.state === "ready" && !it.is_slice)
    .map((it) => ({ name: it.name, label: labelOf(it), size: it.size, reference: { upload: it.id }, addedAt: addedHere.get(it.id) ?? 0 }));
  return [...[...borrowed.values()].reverse(), ...uploaded];
}

/** Return an upload's name, with what tells it from any others of that name. */
function labelOf(upload) {
  const namesakes = server.uploads.filter((it) => it.name === upload.name && !it.is_slice);
  if (namesakes.length < 2) return upload.name;
  const age = namesakes.findIndex((it) => it.id === upload.id);
  return `${upload.name}, ${age ? `older version ${namesakes.length - age}` : "newest version"}`;
}

/** Offer a file that is already on the server. */
export function borrow(name, size, reference) {
  borrowed.set(JSON.stringify(reference), { name, label: name, size, reference, addedAt: Date.now() });
  show();
}

export async function refresh() {
  Object.assign(server, await ask("GET", "files"));
  show();
}

export function start() {
  const picker = byId("picker");
  byId("choose").onclick = () => picker.click();
  picker.onchange = () => {
    send([...picker.files]);
    picker.value = "";
  };
  byId("example").onclick = addExample;
  byId("data").ontoggle = (event) => event.target.open && browse([]);

  // A file that misses the box must not make the browser leave the page.
  const page = byId("new");
  addEventListener("dragover", (event) => {
    event.preventDefault();
    byId("drop").classList.add("over");
  });
  addEventListener("dragleave", () => byId("drop").classList.remove("over"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    byId("drop").classList.remove("over");
    if (!page.hidden) send([...event.dataTransfer.files]);
  });
  addEventListener("beforeunload", (event) => transfers.size && event.preventDefault());
  setInterval(() => page.hidden || document.hidden || refresh().catch(() => {}), POLL_MILLISECONDS);
}

/** Do something that may fail, and then show its error and the files as they are. */
async function reporting(work) {
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") say(byId("file-error"), error.message);
  }
  await refresh().catch(show);
}

function send(files) {
  say(byId("file-error"), null);
  for (const { id, metadata } of server.uploads) if (metadata.batch === "example") addedHere.delete(id);
  const addedAt = Date.now();
  const batch = `${addedAt} ${Math.random()}`;
  for (const file of files.filter((it) => !transfers.has(keyOf(it)))) {
    const key = keyOf(file);
    const transfer = { name: file.name, total: file.size, sent: 0, stopper: new AbortController() };
    transfers.set(key, transfer);
    const onProgress = (sent) => {
      transfer.sent = sent;
      show();
    };
    // One file at a time, since each already takes several connections.
    lastTransfer = lastTransfer.then(() =>
      reporting(async () => {
        try {
          requireRoom(file);
          addedHere.set(await upload(file, batch, onProgress, transfer.stopper.signal), addedAt);
        } finally {
          transfers.delete(key);
        }
      }),
    );
  }
  show();
}

function requireRoom(file) {
  if (!file.size) throw new Error(`${file.name} is empty, or is a folder.`);
  const kept = server.uploads.filter((it) => it.metadata.key === keyOf(file));
  if (file.size > kept.reduce((room, it) => room + it.size, server.room)) {
    throw new Error(
      `${file.name} has ${size(file.size)}, and there is room for ${size(server.room)}. ` +
        "Delete some files or finished jobs, or compress it.",
    );
  }
}

async function addExample(event) {
  const clicked = event.target;
  const label = clicked.textContent;
  clicked.textContent = "Making the example…";
  say(byId("file-error"), null);
  await reporting(async () => {
    const ids = await ask("POST", "example");
    addedHere.clear();
    const addedAt = Date.now();
    for (const id of ids) addedHere.set(id, addedAt);
  });
  clicked.textContent = label;
}

function show() {
  if (server.keep_days) {
    const quota = server.quota ? `, of a quota of ${size(server.quota)} for all uploads and results` : "";
    const kept = counted(server.keep_days, "day");
    say(byId("limits"), `There is room for ${size(server.room)}${quota}. A file is deleted ${kept} after its last use, and a job ${kept} after it ends.`);
  }
  byId("data").hidden = !server.has_data_folders;
  fill(byId("files"), [...transfers].map(transferRow), interruptedRows(), [...borrowed].map(borrowedRow), uploadRows());
  dispatchEvent(new Event("files"));
}

function row(name, id, status, action, onclick) {
  const attributes = { id: `remove ${id}`, "aria-label": `${action} ${name}` };
  return element("li", {}, element("span", {}, name), status, button(action, onclick, attributes));
}

function transferRow([key, { name, total, sent, stopper }]) {
  const bar = element("progress", { max: total, value: sent, "aria-label": `Upload of ${name}` });
  const status = sent === total ? "Checking" : `${size(sent)} of ${size(total)}`;
  return row(name, key, element("span", {}, bar, note(status)), "Pause", () => stopper.abort());
}

/** Return a row for each file of which some slices are there, and that this page is not sending. */
function interruptedRows() {
  const slices = server.uploads.filter((it) => it.is_slice && !transfers.has(it.metadata.key));
  const files = Map.groupBy(slices, (it) => it.metadata.key ?? it.id);
  return [...files].map(([key, parts]) => {
    const sent = parts.reduce((sum, it) => sum + it.offset, 0);
    const total = size(Number(parts[0].metadata.total ?? parts[0].size));
    const status = note(`${size(sent)} of ${total} has arrived. Add the same file again to go on.`);
    return row(parts[0].name, key, status, "Delete", () => remove(parts));
  });
}

function borrowedRow([key, file]) {
  return row(file.name, key, note(`${size(file.size)}, read in place`), "Remove", () => {
    borrowed.delete(key);
    show();
  });
}

function uploadRows() {
  const wholes = server.uploads.filter((it) => !it.is_slice && !transfers.has(it.metadata.key));
  return wholes.map((it) => {
    const status = {
      ready: `${size(it.size)}, kept until ${day(it.expires)}`,
      receiving: `${size(it.offset)} of ${size(it.size)} has arrived`,
      checking: "Checking",
    }[it.state];
    const shown = it.error ? element("span", { class: "error" }, it.error) : note(status);
    return row(labelOf(it), it.id, shown, "Delete", () => remove([it]));
  });
}

function remove(uploads) {
  if (!confirm(`Delete ${uploads[0].is_slice ? uploads[0].name : labelOf(uploads[0])} from the server?`)) return;
  say(byId("file-error"), null);
  reporting(async () => {
    for (const { id } of uploads) await tus("DELETE", id);
  });
}

/** Show the last of a chain of data folders, or with none, the data folders themselves. */
function browse(chain) {
  const go = async (next) => {
    await browse(next);
    byId("folder").querySelector("button")?.focus();
  };
  return reporting(async () => {
    const query = chain.length ? `?folder=${encodeURIComponent(chain.at(-1))}` : "";
    const { entries, is_cut_short } = await ask("GET", `data${query}`);
    const rows = entries.map(({ name, path, size: bytes }) => {
      const [action, onclick] =
        bytes === null ? ["Open", () => go([...chain, path])] : ["Use", () => borrow(name, bytes, { path })];
      const kind = note(bytes === null ? "Folder" : size(bytes));
      return element("li", {}, element("span", {}, name), kind, button(action, onclick, { "aria-label": `${action} ${name}` }));
    });
    fill(
      byId("folder"),
      chain.length && element("p", {}, button("Back", () => go(chain.slice(0, -1))), chain.at(-1)),
      element("ul", { class: "rows" }, rows),
      is_cut_short && note("This folder has more entries than are shown."),
    );
  });
}
