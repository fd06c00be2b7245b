// The list of jobs, and the page of one.

import { ask } from "./api.js";
import { button, byId, commandLine, day, element, fill, moment, note, say, size } from "./dom.js";
import { borrow } from "./files.js";
import { reopen, titleOf } from "./form.js";

const LISTED_AT_ONCE = 50;
const REPORT = "result.html";
const REUSABLE = ["result.h5", "result.tsv"];

let nListed = LISTED_AT_ONCE;

const nameOf = (job) => `${titleOf(job.command)}: ${job.input}`;
const isActive = (job) => ["queued", "running"].includes(job.state);

function stateOf(job) {
  const words = {
    queued: `Waiting, number ${job.place} in the queue`,
    running: "Running",
    done: "Done",
    failed: "Failed",
    cancelled: job.is_stopping ? "Stopping" : "Cancelled",
  };
  return element("span", { class: `state ${job.state}` }, words[job.state]);
}

function progressOf(job) {
  if (job.state !== "running") return null;
  const bar = element("progress", { value: job.progress_text && job.progress, "aria-label": "Progress" });
  return element("div", { class: "whole-line" }, bar, " ", note(job.progress_text ?? "Reading and preparing"));
}

export async function showList() {
  const jobs = await ask("GET", `jobs?limit=${nListed + 1}`);
  const rows = jobs.slice(0, nListed).map((job) => {
    const link = element("a", { href: `#/jobs/${job.id}`, id: `job ${job.id}` }, nameOf(job));
    const finding = job.finding && element("span", { class: "note whole-line" }, job.finding);
    return element("li", {}, link, note(moment(job.created)), stateOf(job), progressOf(job), finding);
  });
  fill(byId("job-list"), rows.length ? rows : element("li", {}, "There are no jobs yet."));
  byId("older").hidden = jobs.length <= nListed;
  byId("older").onclick = () => {
    nListed += LISTED_AT_ONCE;
    showList();
  };
}

/** Empty the page of a job, before another is shown there. */
export function clearJob() {
  for (const id of ["job-state", "job-progress", "job-details"]) fill(byId(id));
  say(byId("job-error"), null);
}

export async function showJob(id) {
  const heading = byId("job").querySelector("h1");
  let job;
  try {
    job = await ask("GET", `jobs/${encodeURIComponent(id)}`);
  } catch (error) {
    if (error.status !== 404) throw error;
    clearJob();
    say(heading, error.message);
    return;
  }
  if (location.hash !== `#/jobs/${id}`) return;

  say(heading, nameOf(job));
  const kept = job.expires ? ` It is kept until ${day(job.expires)}.` : "";
  fill(
    byId("job-state"),
    element("p", {}, stateOf(job), " ", note(`Submitted on ${moment(job.created)}.${kept}`)),
    job.advice && element("p", { class: "error" }, job.advice.text),
    job.finding && element("p", { class: "found" }, job.finding),
  );
  fill(byId("job-progress"), progressOf(job));
  fill(
    byId("job-details"),
    job.warnings.map((text) => element("p", { class: "warning" }, text)),
    element("p", {}, actionsOf(job)),
    isActive(job) ? [] : resultsOf(job),
    commandLine(job.command_line),
  );
}

function actionsOf(job) {
  const act = async (method, path) => {
    try {
      say(byId("job-error"), null);
      const { state } = await ask(method, `jobs/${job.id}${path}`);
      if (state === "deleted") location.hash = "#/jobs";
      else await showJob(job.id);
    } catch (error) {
      say(byId("job-error"), error.message);
    }
  };
  // The job may have ended since the page was drawn, and a cancel must not then delete it.
  if (isActive(job)) return [button("Cancel", () => act("POST", "/cancel"), { id: "act" })];

  const change = () => {
    addEventListener("hashchange", () => reopen(job), { once: true });
    location.hash = "#/";
  };
  const remove = () => confirm("Delete this job and its results?") && act("DELETE", "");
  const resuming = { id: "act", class: "primary", disabled: job.is_stopping };
  return [
    job.state === "done"
      ? element("a", { class: "button primary", href: addressOf(job, "archive") }, "Download all")
      : button(job.state === "failed" ? "Try again" : "Resume", () => act("POST", "/resume"), resuming),
    button("Change the options", change, { id: "change" }),
    button("Delete", remove, { id: "delete" }),
  ];
}

const addressOf = (job, path) => `api/jobs/${job.id}/${path}?key=${job.key}`;

function resultsOf(job) {
  const link = (name) => addressOf(job, `files/${encodeURIComponent(name)}`);
  const rows = job.files.map((name) => {
    const reuse = () => {
      borrow(`${name} of ${nameOf(job)}`, job.sizes[name], { job: job.id, file: name });
      location.hash = "#/";
    };
    const mayReuse = job.state === "done" && REUSABLE.includes(name);
    const download = element("a", { href: link(name), download: name }, name);
    return element("li", {}, download, mayReuse && button("Use in a new analysis", reuse), note(size(job.sizes[name])));
  });
  const fit = ({ target }) => {
    target.style.height = `${target.contentDocument.documentElement.scrollHeight + 4}px`;
  };
  const report = job.files.includes(REPORT)
    ? [element("iframe", { src: link(REPORT), title: "The report", sandbox: "allow-same-origin", onload: fit })]
    : [];
  return [...report, rows.length && element("h2", {}, "Files"), element("ul", { class: "rows" }, rows)];
}
