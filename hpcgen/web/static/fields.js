// One field of a form: its label, its control, its help, and the place for its error.

import { button, element, fill, note, say, size } from "./dom.js";
import { readyFiles } from "./files.js";
import { isCompanion } from "./guessing.js";

class Field {
  constructor(keyword, definition, onChange) {
    this.keyword = keyword;
    this.definition = definition;
    this.id = `field-${keyword}`;
    this.isTouched = false; // by the user, whose choice no guess may then replace
    this.error = element("p", { class: "error", id: `${this.id}-error`, role: "alert", hidden: true });
    this.help = element("p", { class: "note", id: `${this.id}-help` }, definition.help);
    this.attributes = { id: this.id, "aria-describedby": `${this.id}-help ${this.id}-error` };
    this.onChange = () => {
      this.isTouched = true;
      onChange(this);
    };
  }

  /** Put the field together around its control. */
  build(...control) {
    const label = element("label", { for: this.id }, this.definition.label);
    this.element = element("div", { class: "field" }, label, this.help, ...control, this.error);
  }

  get control() {
    return this.element.querySelector("input, select");
  }

  showError(text) {
    say(this.error, text);
    this.control?.setAttribute("aria-invalid", Boolean(text));
  }
}

class TextField extends Field {
  constructor(...given) {
    super(...given);
    this.build(element("input", { type: "text", ...this.attributes, oninput: this.onChange }));
  }

  get value() {
    return this.control.value.trim() || null;
  }

  set value(value) {
    this.control.value = value ?? "";
  }
}

class ChoiceField extends TextField {
  build() {
    const choices = this.definition.choices.map((choice) => new Option(choice));
    const attributes = { ...this.attributes, onchange: this.onChange };
    super.build(element("select", attributes, new Option("Default", ""), choices));
  }
}

class FlagField extends Field {
  constructor(...given) {
    super(...given);
    const box = element("input", { type: "checkbox", ...this.attributes, onchange: this.onChange });
    const label = element("label", {}, box, " ", this.definition.label);
    this.element = element("div", { class: "field" }, label, this.help, this.error);
  }

  get value() {
    return this.control.checked || null;
  }

  set value(value) {
    this.control.checked = Boolean(value);
  }
}

/** Boxes to tick. Those of a table's columns are known only once the server has looked at it. */
class TicksField extends Field {
  #ticked = new Set();
  #choices = null; // while they are not known

  constructor(...given) {
    super(...given);
    this.list = element("div", { class: "ticks" });
    const legend = element("legend", {}, this.definition.label);
    this.element = element("fieldset", { class: "field", ...this.attributes }, legend, this.help, this.list, this.error);
    this.element.hidden = true;
    const { choices } = this.definition;
    if (choices) this.offer(Object.entries(choices).map(([name, label]) => ({ name, label })));
  }

  /** Let the names be typed, since the table could not be looked at. */
  offerTyping() {
    this.#choices = null;
    this.element.hidden = false;
    const oninput = ({ target }) => {
      this.#ticked = new Set(target.value.trim() ? [target.value.trim()] : []);
      this.onChange();
    };
    const attributes = { type: "text", value: [...this.#ticked].join(","), "aria-label": this.definition.label, oninput };
    this.list.replaceChildren(note("The columns are not known. Type the headings, with commas between."), element("input", attributes));
  }

  /** Show some choices, each with a name and a label, and perhaps a remark or a problem. */
  offer(choices) {
    this.#choices = choices;
    this.element.hidden = !choices.length;
    const boxes = choices.map(({ name, label, remark, problem }) => {
      const onchange = ({ target }) => {
        target.checked ? this.#ticked.add(name) : this.#ticked.delete(name);
        this.onChange();
      };
      const box = element("input", { type: "checkbox", checked: this.#ticked.has(name), onchange });
      return element("label", { title: problem }, box, ` ${label} `, note(problem ? "cannot be a trait as it is" : remark));
    });
    this.list.replaceChildren(...boxes);
  }

  get value() {
    const names = this.#choices?.map(({ name }) => name).filter((name) => this.#ticked.has(name)) ?? [...this.#ticked];
    return names.length ? names : null;
  }

  set value(names) {
    this.#ticked = new Set(typeof names === "string" ? names.split(",") : names);
    if (this.#choices) this.offer(this.#choices);
  }
}

/** A list to choose a file from, and as many more as are asked for if the option may repeat. */
class FileField extends Field {
  #chosen = [""]; // references, as JSON
  #chosenAt = Date.now();

  constructor(...given) {
    super(...given);
    this.lists = element("div");
    this.build(this.lists);
    this.update();
  }

  /** Offer the files that there are now. A file that has been added again replaces the one that was chosen. */
  update() {
    const files = readyFiles().filter((file) => !isCompanion(file));
    const keys = files.map((file) => JSON.stringify(file.reference));
    this.#chosen = this.#chosen.map((key) => {
      const name = files[keys.indexOf(key)]?.name;
      const [latest] = files
        .filter((it) => it.name === name && it.reference.upload && it.addedAt > this.#chosenAt)
        .sort((a, b) => b.addedAt - a.addedAt);
      return latest ? JSON.stringify(latest.reference) : key;
    });
    const lists = this.#chosen.map((chosen, place) => {
      const options = files.map((file, k) =>
        element("option", { value: keys[k], selected: keys[k] === chosen }, `${file.label} (${size(file.size)})`),
      );
      // It stays chosen, so that the server refuses it and no analysis goes on without it.
      if (chosen && !keys.includes(chosen)) options.push(element("option", { value: chosen, selected: true }, "A file that has been deleted"));
      const onchange = ({ target }) => {
        this.#chosen[place] = target.value;
        this.#chosenAt = Date.now();
        this.update();
        this.onChange();
      };
      const further = { id: `${this.id}-${place}`, "aria-label": `${this.definition.label}, file ${place + 1}` };
      return element("select", { ...this.attributes, ...(place && further), onchange }, new Option("None", ""), options);
    });
    const addOne = () => {
      this.#chosen.push("");
      this.update();
      [...this.lists.querySelectorAll("select")].at(-1).focus();
    };
    const mayAdd = this.definition.may_repeat && this.keyword !== "matrix" && this.#chosen.at(-1);
    fill(this.lists, lists, mayAdd && button("Add another file", addOne, { class: "quiet" }));
  }

  get value() {
    const references = this.#chosen.filter(Boolean).map((key) => JSON.parse(key));
    return references.length ? references : null;
  }

  /** The server finds the companions for itself. */
  set value(references) {
    const companions = readyFiles().filter(isCompanion).map((file) => JSON.stringify(file.reference));
    const keys = [references ?? []].flat().map((it) => JSON.stringify(it)).filter((key) => !companions.includes(key));
    this.#chosen = keys.length ? keys : [""];
    this.#chosenAt = Date.now();
    this.update();
  }
}

const KINDS = { text: TextField, choice: ChoiceField, flag: FlagField, ticks: TicksField, columns: TicksField, file: FileField };

/** Return the field for an option. onChange is given it whenever the user changes it. */
export const makeField = (keyword, definition, onChange) => new KINDS[definition.kind](keyword, definition, onChange);
