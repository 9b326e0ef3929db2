// The page around the pad. biokey sends each step to show, and the page sends back the answer.
"use strict";

const $ = (id) => document.getElementById(id);
const pad = new BiokeyPad($("pad"));
let step = null; // The step that awaits an answer, if any.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function show(next) {
  const { submit, cancel, ...others } = next.actions ?? {};
  const [current, total] = next.progress ?? [1, 1];
  step = next.last ? null : next;
  pad.clear();
  if (next.reason) $("reason").textContent = next.reason;
  for (const id of ["title", "hint", "note"]) $(id).textContent = next[id] ?? "";
  document.title = `${next.title} · biokey`;
  $("main").dataset.step = next.number;
  if (next.last) $("main").dataset.outcome = next.outcome;

  $("count").textContent = `${next.counting} ${current} of ${total}`;
  $("dots").replaceChildren(
    ...Array.from({ length: total <= 12 ? total : 0 }, (_, i) =>
      element("i", { className: i + 1 < current ? "past" : i + 1 === current ? "now" : "" }),
    ),
  );
  $("facts").replaceChildren(
    ...(next.facts ?? []).map(([term, value]) =>
      element("div", {}, element("dt", {}, term), element("dd", {}, value)),
    ),
  );
  $("others").replaceChildren(
    ...Object.entries(others).map(([id, label]) =>
      element("button", { id, className: "quiet", onclick: () => answer(id) }, label),
    ),
  );
  $("submit").textContent = submit ?? "";

  $("progress").hidden = total < 2;
  $("facts").hidden = !next.facts?.length;
  $("sheet").hidden = $("tools").hidden = $("keys").hidden = !next.ink;
  $("controls").hidden = $("cancel").hidden = !step;
  $("main").setAttribute("aria-busy", false);
  refresh();
  $(next.ink ? "pad" : "submit").focus({ preventScroll: true });
}

function refresh() {
  pad.enabled = Boolean(step);
  for (const button of document.querySelectorAll("button")) button.disabled = !step;
  if (step?.ink && pad.empty) $("submit").disabled = $("undo").disabled = $("clear").disabled = true;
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
  refresh();
  const response = await fetch(`${asked.number}/${action}`, { method: "POST", body }).catch(() => null);
  if (!response?.ok && $("main").dataset.step === String(asked.number)) {
    show({ ...asked, note: "That could not be sent. A sample can hold at most 10 MB." });
  }
}

function lose() {
  const hint = "biokey is no longer listening to this tab. You can close it.";
  show({ title: "Stopped", hint, outcome: "stopped", last: true });
}

async function connect() {
  const response = await fetch("open", { method: "POST" });
  if (!response.ok) return lose();
  // The first address is now dead. Keeping the new one in the address bar lets a reload work.
  history.replaceState(null, "", `/${await response.text()}/`);
  const steps = new EventSource("steps");
  steps.onmessage = ({ data }) => {
    const next = JSON.parse(data);
    if (next.last) steps.close();
    show(next);
  };
  // Never reconnect: once biokey has gone, another program could take its port.
  steps.onerror = () => {
    steps.close();
    lose();
  };
  addEventListener("pagehide", steps.onerror);
}

$("submit").onclick = () => answer("submit");
$("cancel").onclick = () => answer("cancel");
$("undo").onclick = () => pad.undo();
$("clear").onclick = () => pad.clear();
$("fade").onclick = () => {
  pad.fade = !pad.fade;
  $("fade").setAttribute("aria-pressed", pad.fade);
};

pad.addEventListener("change", () => {
  refresh();
  if (pad.empty) return;
  $("note").textContent = "";
  $("pad").focus({ preventScroll: true }); // So that Enter goes on, whichever button was used last.
});

// A palm that brushes a button while the pen is near must not press it.
let penSeen = -Infinity;
addEventListener("pointermove", (event) => {
  if (event.pointerType === "pen") penSeen = event.timeStamp;
});
addEventListener("click", (event) => {
  const gap = Math.abs(event.timeStamp - penSeen);
  if (event.pointerType === "touch" && gap < 300) event.stopPropagation();
}, { capture: true });

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.repeat && key === "enter") return event.preventDefault();
  if (event.altKey || (key === "enter" && event.target.matches("button:enabled"))) return;
  const plain = { enter: "submit", escape: "cancel", u: "undo", backspace: "undo", c: "clear", f: "fade" };
  const id = (event.ctrlKey || event.metaKey ? { z: "undo" } : plain)[key];
  if (!id) return;
  event.preventDefault();
  $(id).click();
});

connect().catch(lose);
