// The page around the pad. biokey sends each step to show, and the page sends back the answer.
"use strict";

const $ = (id) => document.getElementById(id);
const pad = new BiokeyPad($("pad"));
let step = null; // The step that awaits an answer, if any.
let readyAt = 0; // When the guard takes the next try, by performance.now().
let countdown = 0;

// Runs of characters that print nothing, pass for a space, or reorder the text around them.
const UNSEEN = /((?:(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;
// Past this many samples, a dot for each would not fit.
const MAX_DOTS = 12;
// A touch this many milliseconds from a move of the pen is a palm.
const PALM_MS = 300;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function spell(character) {
  const hex = character.codePointAt(0).toString(16);
  const code = hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`;
  return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character] ?? code;
}

// All text from biokey goes through here. It never becomes markup, and nothing in it can hide.
function visible(text = "") {
  return text.split(UNSEEN).map((part, i) => {
    if (i % 2 === 0) return part;
    const className = part.includes("\n") ? "break" : "";
    return element("mark", { className, dir: "ltr" }, Array.from(part, spell).join(""));
  }).filter(Boolean);
}

function show(next) {
  const { submit, cancel, ...others } = next.actions ?? {};
  const [current, total] = next.progress ?? [1, 1];
  step = cancel ? next : null;
  pad.clear();
  $("sure").close();
  if (next.reason) $("reason").replaceChildren(...visible(next.reason));
  for (const id of ["title", "hint", "footnote"]) $(id).replaceChildren(...visible(next[id]));
  $("note").replaceChildren(...visible(`${next.note ?? ""} ${next.limit ?? ""}`.trim()));
  document.title = `${$("title").textContent} · biokey`;
  $("main").dataset.step = next.number;
  if (next.outcome) $("main").dataset.outcome = next.outcome;

  $("count").textContent = `${next.counting} ${current} of ${total}`;
  $("dots").replaceChildren(
    ...Array.from({ length: total <= MAX_DOTS ? total : 0 }, (_, i) =>
      element("i", { className: i + 1 < current ? "past" : i + 1 === current ? "now" : "" }),
    ),
  );
  $("facts").replaceChildren(
    ...(next.facts ?? []).map(([label, text]) =>
      element("div", {}, element("dt", {}, ...visible(label)), element("dd", {}, ...visible(text))),
    ),
  );
  $("others").replaceChildren(
    ...Object.entries(others).map(([id, label]) =>
      element("button", { id, onclick: () => choose(id) }, ...visible(label)),
    ),
  );

  $("progress").hidden = total < 2;
  $("facts").hidden = !next.facts?.length;
  $("sheet").hidden = $("tools").hidden = $("keys").hidden = !next.ink;
  $("controls").hidden = $("cancel").hidden = !step;
  $("main").className = next.ink ? "writing" : step ? "choosing" : "telling";
  $("main").setAttribute("aria-busy", false);
  refresh();
  $(next.ink ? "pad" : "submit").focus({ preventScroll: true });
  // The first screen starts at the top, so that what is being signed is passed on the way down.
  const wanted = next.note && next.ink ? ["sheet", "note"] : ["title"];
  if (next.number > 1) for (const id of wanted) $(id).scrollIntoView({ block: "nearest" });
}

function refresh() {
  pad.enabled = Boolean(step);
  const idle = step?.ink && pad.empty ? ["submit", "undo", "clear"] : [];
  const wait = step ? Math.ceil((readyAt - performance.now()) / 1000) : 0;
  if (step) $("submit").textContent = wait > 0 ? `Wait ${wait} s` : step.actions.submit;
  clearTimeout(countdown);
  if (wait > 0) {
    idle.push("submit", "retype");
    countdown = setTimeout(refresh, 250);
  }
  for (const button of $("main").querySelectorAll("button")) {
    button.disabled = !step || idle.includes(button.id);
  }
}

// A button that would throw writing away asks first.
function choose(action) {
  const lost = step.held + (pad.empty ? 0 : 1);
  if (!lost || !["cancel", "restart"].includes(action)) return answer(action);
  const what = lost === 1 ? "what" : `the ${lost} samples that`;
  const then = action === "cancel" ? "stop" : "start over";
  $("question").textContent = `Discard ${what} you have written, and ${then}?`;
  $("discard").onclick = () => {
    $("sure").close();
    answer(action);
  };
  $("sure").showModal();
}

async function answer(action) {
  const asked = step;
  const inked = action === "submit" && asked.ink;
  // biokey would refuse it too, but only after the seconds that it takes to encode and send.
  if (inked && pad.pointCount > asked.maxPoints) {
    const limit = `${asked.maxPoints.toLocaleString("en")} points, the limit for one sample`;
    return show({ ...asked, note: `The ink has more than ${limit}. Please write it again.` });
  }
  const body = inked ? JSON.stringify(pad) : "";
  step = null;
  $("main").setAttribute("aria-busy", true);
  pad.clear(); // The command may now work for a while, and the ink must not stay in view.
  const response = await fetch(`${asked.number}/${action}`, { method: "POST", body }).catch(() => null);
  if (!response?.ok && $("main").dataset.step === String(asked.number)) {
    show({ ...asked, note: "That could not be sent. A sample can hold at most 10 MB." });
  }
}

function lose() {
  const hint = "biokey is no longer listening to this tab. Look where you started to see how it ended.";
  show({ title: "Disconnected", hint, outcome: "unknown" });
}

async function connect() {
  const response = await fetch("open", { method: "POST" });
  if (!response.ok) return lose();
  // The printed address is about to die. Keeping the new one in the address bar lets a reload work.
  history.replaceState(null, "", `/${await response.text()}/`);
  const steps = new EventSource("steps");
  steps.onmessage = ({ data }) => {
    const next = JSON.parse(data);
    if (next.outcome) steps.close();
    readyAt = performance.now() + 1000 * next.wait;
    show(next);
  };
  // Never reconnect unasked: once biokey has gone, another program could take its port.
  steps.onerror = () => {
    steps.close();
    lose();
  };
  addEventListener("pagehide", () => steps.close());
}

// The Back button may bring the page back as it was left, without its connection.
addEventListener("pageshow", (event) => event.persisted && location.reload());

$("submit").onclick = () => choose("submit");
$("cancel").onclick = () => choose("cancel");
$("undo").onclick = () => pad.undo();
$("clear").onclick = () => pad.clear();
$("fade").onclick = () => {
  pad.fade = !pad.fade;
  $("fade").setAttribute("aria-pressed", pad.fade);
};
pad.addEventListener("change", refresh);

// Writing takes the focus, so that Enter then goes on. Undo and Clear leave it where it is.
$("pad").addEventListener("pointermove", (event) => {
  if (event.buttons || event.shiftKey) $("pad").focus({ preventScroll: true });
});
$("pad").addEventListener("pointerdown", () => $("pad").focus({ preventScroll: true }));

// A palm that brushes a button while the pen is near must not press it.
let penSeen = -Infinity;
let palm = false;
addEventListener("pointermove", (event) => {
  if (event.pointerType === "pen") penSeen = event.timeStamp;
});
addEventListener("pointerdown", (event) => {
  palm = event.pointerType === "touch" && Math.abs(event.timeStamp - penSeen) < PALM_MS;
});
addEventListener("click", (event) => {
  if (palm && event.detail) event.stopPropagation(); // A click by the keyboard has no detail.
}, { capture: true });

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.repeat && ["enter", "escape"].includes(key)) return event.preventDefault();
  if ($("sure").open || event.altKey) return;
  if (key === "enter" && event.target.matches("button")) return;
  const plain = { enter: "submit", escape: "cancel", u: "undo", backspace: "undo", c: "clear", f: "fade" };
  const id = (event.ctrlKey || event.metaKey ? { z: "undo" } : plain)[key];
  if (!id) return;
  event.preventDefault();
  $(id).click();
});

connect().catch(lose);
