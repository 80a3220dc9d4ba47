"use strict";
// The page is complete without this. It only shows, hides and copies what is already there.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const unitsOf = (element) => element.dataset.units.split(" ").filter(Boolean);

function whatIf(region) {
  const boxes = all(".tick input");
  const trials = all("[data-trial]", region);
  const asked = trials.find((trial) => trial.dataset.trial === region.dataset.asked);

  function show() {
    const ticked = boxes.filter((box) => box.checked);
    const key = [...new Set(ticked.flatMap(unitsOf))].sort((a, b) => a - b).join(" ");
    const match = [asked, ...trials].find((trial) => trial?.dataset.units === key);
    const names = ticked.map((box) => box.dataset.name);
    const flags = ticked.map((box) => box.dataset.flag);
    const more = names.length > 4 ? ` and ${names.length - 4} more` : "";
    one(".panel", region).hidden = !ticked.length;
    one("#left-out").textContent = names.slice(0, 4).join(", ") + more;
    for (const trial of trials) trial.hidden = trial !== match;
    one("#unrecorded").hidden = Boolean(match) || !flags.every(Boolean);
    one("#untypable").hidden = Boolean(match) || flags.every(Boolean);
    one("#unrecorded code").textContent = [region.dataset.command, ...flags].join(" ");
  }

  // Largest first, so that a whole list is ticked rather than each of its items.
  const wanted = new Set(asked ? unitsOf(asked) : []);
  for (const box of [...boxes].sort((a, b) => b.dataset.units.length - a.dataset.units.length)) {
    const units = unitsOf(box);
    box.checked = units.length > 0 && units.every((unit) => wanted.has(unit));
    if (box.checked) units.forEach((unit) => wanted.delete(unit));
    box.addEventListener("change", show);
  }
  one("#restore").addEventListener("click", () => {
    boxes.find((box) => box.checked).focus();
    for (const box of boxes) box.checked = false;
    show();
  });
  show();
}

function scrubber(section) {
  const range = one("input", section);
  const list = one(".steps", section);
  const steps = [...list.children];

  function show(number) {
    range.value = number;
    const at = range.valueAsNumber - 1;
    const step = steps[at];
    steps.forEach((each, index) => {
      each.classList.toggle("ahead", index > at);
      each.ariaCurrent = index === at ? "step" : null;
    });
    range.ariaValueText = `${at + 1} of ${steps.length}: ${one(".what", step).textContent}`;
    one("#stage").replaceChildren(...step.cloneNode(true).children);
    list.scrollTop = step.offsetTop - (list.clientHeight - step.offsetHeight) / 2;
  }

  range.addEventListener("input", () => show(range.value));
  for (const button of all("[data-move]", section)) {
    button.addEventListener("click", () => show(range.valueAsNumber + Number(button.dataset.move)));
  }
  steps.forEach((step, index) => step.addEventListener("click", () => show(index + 1)));
  section.classList.add("scrubbing");
  show(1);
}

function unfold(id) {
  for (let at = document.getElementById(id); at; at = at.parentElement) {
    if (at.tagName === "DETAILS") at.open = true;
  }
}

for (const element of all(".scripted")) element.hidden = false;
for (const link of all('a[href^="#"]')) {
  link.addEventListener("click", () => unfold(link.hash.slice(1)));
}
unfold(location.hash.slice(1));
if (one(".tick")) whatIf(one("#what-if"));
scrubber(one("#steps"));
