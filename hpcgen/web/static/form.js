// The later steps: choosing an analysis, filling in its form, and checking and starting it.

import { ask } from "./api.js";
import { byId, commandLine, counted, element, fill, note, say } from "./dom.js";
import { makeField } from "./fields.js";
import { borrow, readyFiles, server } from "./files.js";
import { guess } from "./guessing.js";

const INSPECTION_DELAY = 250; // milliseconds, for the user to finish typing
const CARRIED = ["genotypes", "pheno", "pheno_name", "covar", "covar_name", "data", "label"]; // to the next form

let catalogue;
let form = null; // the chosen analysis, from catalogue.forms
let fields = {}; // by keyword
let inspection = { options: null, stopper: null };
let check = null; // the AbortController of the latest request for a forecast
const recognised = element("p", { class: "found", id: "recognised", role: "status", hidden: true });

export async function start() {
  catalogue = await ask("GET", "forms");
  const choices = catalogue.forms.map((it) => {
    const radio = element("input", { type: "radio", name: "analysis", onchange: () => choose(it) });
    return element("label", {}, radio, " ", element("strong", {}, it.title), note(it.description));
  });
  fill(byId("analyses"), choices);
  byId("form").onsubmit = (event) => {
    event.preventDefault();
    forecast();
  };
  byId("start").onclick = submit;
  addEventListener("files", followFiles);
}

/** Return the page's name for a job's command. */
export function titleOf(command) {
  return command === "similarity" ? "Network" : catalogue.forms.find((it) => it.command === command).title;
}

/** Fill the form with an earlier job's options, and show any error that it ended with. */
export function reopen({ command, options, advice }) {
  const given = { ...options };
  for (const format of ["bfile", "pfile", "file", "tfile", "vcf", "h5"]) given.genotypes ??= options[format];
  for (const reference of Object.values(given).flat()) {
    if (reference?.path || reference?.job) borrow(reference.file ?? reference.path.split("/").pop(), 0, reference);
  }
  const ofCommand = catalogue.forms.filter((it) => it.command === command);
  const chosen = ofCommand.find((it) => given[it.plain[0]]) ?? ofCommand[0];
  byId("analyses").querySelectorAll("input")[catalogue.forms.indexOf(chosen)].checked = true;
  choose(chosen, given);
  if (advice) showError(advice.text, advice.field);
}

function choose(chosen, given) {
  const isForNewRows = chosen.command === "smurf predict";
  const carried = CARRIED.filter((keyword) => !isForNewRows && chosen.plain.includes(keyword) && fields[keyword]?.isTouched);
  const values = given ?? { ...chosen.values, ...Object.fromEntries(carried.map((it) => [it, fields[it].value])) };
  form = chosen;
  fields = {};
  for (const [keyword, definition] of Object.entries(catalogue.fields[form.command])) {
    fields[keyword] = makeField(keyword, definition, changed);
    fields[keyword].value = values[keyword];
    fields[keyword].isTouched = Boolean(given) || keyword in values;
  }

  const plain = form.plain.map((keyword) => fields[keyword].element);
  byId("plain").replaceChildren(plain[0], recognised, ...plain.slice(1));
  const others = Object.values(fields).filter((field) => !form.plain.includes(field.keyword));
  const sections = [...Map.groupBy(others, (field) => field.definition.section)];
  byId("folded").replaceChildren(
    ...sections.flatMap(([title, members]) => [element("h3", {}, title), ...members.map((it) => it.element)]),
  );
  byId("more").open = Boolean(given) && others.some((field) => field.value !== null);
  byId("settings").hidden = false;
  inspection.options = null;
  forgetCheck();
  followFiles();
}

function options() {
  const entries = Object.values(fields).map((field) => [field.keyword, field.value]);
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

/** Bring the lists of files up to date, and guess those that the user has not chosen. */
function followFiles() {
  if (!form) return;
  const before = JSON.stringify(options());
  const guessed = guess(readyFiles());
  for (const field of Object.values(fields).filter((it) => it.definition.kind === "file")) {
    if (!field.isTouched && form.plain.includes(field.keyword)) field.value = guessed[field.keyword]?.reference;
    field.update();
  }
  if (JSON.stringify(options()) !== before) forgetCheck();
  inspectSoon();
}

function changed(field) {
  if (field.keyword === "pheno_name") fields.pheno.isTouched = true; // so that no later guess replaces the table
  field.showError(null);
  forgetCheck();
  inspectSoon();
}

function forgetCheck() {
  check?.abort();
  fill(byId("forecast"));
  say(byId("form-error"), null);
  byId("check").hidden = false;
  byId("start").hidden = true;
}

function clearErrors() {
  say(byId("form-error"), null);
  for (const field of Object.values(fields)) field.showError(null);
}

/** Show an error beside its field, or else by the buttons. */
function showError(text, keyword, takesFocus = true) {
  const field = fields[keyword];
  if (!field || field.element.hidden) {
    say(byId("form-error"), text);
    if (takesFocus) byId("form-error").focus();
    return;
  }
  field.showError(text);
  if (!form.plain.includes(keyword)) byId("more").open = true;
  if (takesFocus) {
    field.control.focus();
    field.element.scrollIntoView({ block: "center" });
  }
}

/** Ask what is in the files, if the options that decide that have changed. */
function inspectSoon() {
  const isInspected = ([keyword]) => fields[keyword].definition.is_inspected && fields[keyword].definition.kind !== "columns";
  const wanted = Object.fromEntries(Object.entries(options()).filter(isInspected));
  if (JSON.stringify(wanted) === inspection.options) return;
  inspection.stopper?.abort();
  inspection = { options: JSON.stringify(wanted), stopper: new AbortController() };
  const { signal } = inspection.stopper;
  clearErrors();

  // KMC's tables are codes with no names, in which there is nothing to recognise.
  const hasInput = wanted.genotypes || (wanted.matrix && form.command !== "kinship");
  say(recognised, hasInput ? "Looking at the files…" : null);
  if (!hasInput) return;
  inspection.done = new Promise((resolve) => setTimeout(resolve, INSPECTION_DELAY))
    .then(() => ask("POST", "inspect", { command: form.command, options: wanted }, signal))
    .then(showRecognised, (error) => {
      if (signal.aborted) return;
      say(recognised, null);
      if (error.isPassing || error.status === 504) {
        say(recognised, error.status === 504 ? error.message : null);
        if (wanted.pheno) fields.pheno_name?.offerTyping();
        if (wanted.covar) fields.covar_name?.offerTyping();
        if (error.isPassing) inspection.options = null;
      } else {
        inspection.fault = [error.message, error.field ?? form.plain[0]];
        showError(...inspection.fault, false);
      }
    });
}

function showRecognised(found) {
  const [noun, count] = "n_rows" in found ? ["row", found.n_rows] : ["variant", found.n_variants];
  const rows = count === null ? `Its ${noun}s will be counted when the job runs.` : "";
  const sizes = counted(found.n_samples, "sample") + (count === null ? "" : ` and ${counted(count, noun)}`);
  const names = found.first_samples.length ? `The first samples are ${found.first_samples.join(", ")}.` : "";
  const remark = (trait) => `${trait.kind}, in ${counted(trait.n_samples, "sample")}`;
  const traits = found.traits ?? [];
  const own = fields.pheno && traits.find((trait) => trait.name === null);
  say(recognised, `Recognised ${sizes}. ${rows} ${names} ${own ? `It has a trait of its own: ${remark(own)}.` : ""}`);
  if (!fields.pheno) return;

  const columns = traits.filter((trait) => trait.name !== null);
  fields.pheno_name.offer(columns.map((trait) => ({ ...trait, label: trait.name, remark: remark(trait) })));
  const sound = columns.filter((trait) => !trait.problem);
  if (sound.length === 1 && !fields.pheno_name.value) fields.pheno_name.value = [sound[0].name];
  fields.covar_name.offer((found.covariates ?? []).map((name) => ({ name, label: name })));
}

/** Return what the user has yet to choose, as an error and its field, or nothing. */
function unanswered(given) {
  const [input] = form.plain;
  if (!given[input] && !given.genotypes && !given.matrix && !given.comet) return ["Add a file above, and choose it here.", input];
  const lacksTrait = given.pheno && !given.pheno_name && !given.all_traits;
  if (lacksTrait) return inspection.fault ?? ["Say which trait to analyse.", "pheno_name"];
  if (given.covar && !given.covar_name) return inspection.fault ?? ["Say which columns are covariates.", "covar_name"];
}

async function forecast() {
  forgetCheck();
  const { signal } = (check = new AbortController());
  fill(byId("forecast"), note("Checking the files and options…"));
  await inspection.done;
  if (signal.aborted) return;
  clearErrors();
  const given = options();
  const question = unanswered(given);
  if (question) {
    forgetCheck();
    showError(...question);
    return;
  }
  try {
    showForecast(await ask("POST", "forecast", { command: form.command, options: given }, signal));
  } catch (error) {
    if (signal.aborted) return;
    forgetCheck();
    // A cluster's nodes may have the memory and the GPUs that the server's own machine lacks.
    const mayRunElsewhere = server.scheduler !== "local" && /“(Memory|Device)”/.test(error.message);
    if (error.status === 504 || mayRunElsewhere) {
      fill(byId("forecast"), element("p", { class: "warning" }, `There is no forecast. ${error.message}`));
      offerStart();
    } else {
      showError(error.message, error.field);
    }
  }
}

function showForecast({ forecast: { Time, Memory, Tests, Output }, warnings, command_line }) {
  const where = server.scheduler === "local" ? "" : " on the server's own machine; the cluster may differ";
  const time = Time.replace(/about 0\.\d s/, "a few seconds").replace(", launched like this", where);
  const lines = { Time: time, Memory: Memory.replace(" per rank", ""), Tests, Output };
  const list = Object.entries(lines).flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
  fill(
    byId("forecast"),
    warnings.map((text) => element("p", { class: "warning" }, text)),
    element("dl", { class: "found" }, list),
    commandLine(command_line),
  );
  offerStart();
}

function offerStart() {
  byId("check").hidden = true;
  byId("start").hidden = false;
  byId("start").focus();
}

async function submit({ target }) {
  target.disabled = true;
  try {
    const { id } = await ask("POST", "jobs", { command: form.command, options: options() });
    forgetCheck();
    location.hash = `#/jobs/${id}`;
  } catch (error) {
    showError(error.message, error.field);
  } finally {
    target.disabled = false;
  }
}
