// Takes the token from the link, and shows the page that the address names.

import { token } from "./api.js";
import { byId } from "./dom.js";
import * as files from "./files.js";
import * as form from "./form.js";
import * as jobs from "./jobs.js";

const POLL_MILLISECONDS = 1000;

let isStarted = false;
let isRefused = false;
let isUpdating = false;

/** Keep the token of a link, and return whether it has one. */
function takeToken(link) {
  const found = link.match(/[#?]token=([^&#]+)/);
  if (found) token.set(decodeURIComponent(found[1]));
  return Boolean(found);
}

const jobId = () => location.hash.match(/^#\/jobs\/(\w+)$/)?.[1];

function currentPage() {
  if (isRefused || !token.get()) return "login";
  if (jobId()) return "job";
  return location.hash === "#/jobs" ? "jobs" : "new";
}

/** Fetch what the page shows. A failure is shown by api.js, and the next turn tries again. */
async function update() {
  if (isUpdating || currentPage() === "login") return;
  isUpdating = true;
  try {
    if (!isStarted) {
      await files.refresh();
      await form.start();
      files.start();
      isStarted = true;
    }
    if (currentPage() === "jobs") await jobs.showList();
    if (currentPage() === "job") await jobs.showJob(jobId());
  } catch (error) {
    if (!("status" in error)) throw error;
  } finally {
    isUpdating = false;
  }
}

function navigate() {
  if (takeToken(location.href)) {
    isRefused = false;
    history.replaceState(null, "", `${location.pathname}#/`); // so that it is not in the history
  }
  const page = currentPage();
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== page;
  const [toNew, toJobs] = document.querySelectorAll("nav a");
  toNew.ariaCurrent = page === "new" ? "page" : null;
  toJobs.ariaCurrent = page === "jobs" ? "page" : null;
  jobs.clearJob();
  byId(page).querySelector("h1").focus();
  update();
}

byId("login").querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("token").value.trim();
  if (!takeToken(typed)) token.set(typed);
  byId("token").value = "";
  isRefused = false;
  navigate();
};
addEventListener("unauthorised", () => {
  isRefused = true;
  navigate();
});
addEventListener("hashchange", navigate);
setInterval(() => document.hidden || update(), POLL_MILLISECONDS);
navigate();
