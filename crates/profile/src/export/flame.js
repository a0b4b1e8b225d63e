// @ts-check
// Zoom and search for a flame graph. Names are only ever read and written as text.
"use strict";

/** @typedef {{element: Element, name: string, start: number, end: number, y: number}} Frame */

/** @param {string} id @returns {Element} */
const byId = (id) => /** @type {Element} */ (document.getElementById(id));
/** @param {Element} element @param {string} name @returns {number} */
const numberOf = (element, name) => parseFloat(element.getAttribute(name) ?? "");
// Positions are rounded in the file.
const SLACK = 0.0001;

/** @type {Frame[]} Depth first. */
const flames = Array.from(byId("frames").children, (element) => ({
    element,
    name: element.lastChild?.textContent ?? "",
    start: numberOf(element, "x"),
    end: numberOf(element, "x") + numberOf(element, "width"),
    y: numberOf(element, "y"),
}));
let matched = "";

/** @param {Frame | null} target Null shows all. */
function zoom(target) {
    const {start, end, y} = target ?? {start: 0, end: 100, y: Infinity};
    const scale = 100 / (end - start);
    for (const frame of flames) {
        const isAbove = frame.y > y;
        frame.element.classList.toggle("hidden", frame.end < start + SLACK || frame.start > end - SLACK);
        frame.element.classList.toggle("above", isAbove);
        frame.element.setAttribute("x", (isAbove ? 0 : (frame.start - start) * scale) + "%");
        frame.element.setAttribute("width", (isAbove ? 100 : (frame.end - frame.start) * scale) + "%");
    }
    byId("reset").textContent = target ? "Reset zoom" : "";
}

/** @param {string} text A part of a name, or a regular expression, in any letter case. */
function search(text) {
    /** @type {RegExp | null} */
    let pattern = null;
    try {
        pattern = new RegExp(text, "i");
    } catch {
        // C++ names are full of brackets, and are then found as plain text.
    }
    let covered = 0;
    let coveredTo = 0;
    for (const frame of flames) {
        const isMatch = text !== "" && (frame.name.includes(text) || (pattern?.test(frame.name) ?? false));
        frame.element.classList.toggle("match", isMatch);
        // A match within another adds nothing.
        if (isMatch && frame.start > coveredTo - SLACK) {
            covered += frame.end - frame.start;
            coveredTo = frame.end;
        }
    }
    matched = text === "" ? "" : `Matched: ${covered.toFixed(1)}%`;
    byId("status").textContent = matched;
}

for (const frame of flames) {
    frame.element.addEventListener("click", () => zoom(frame));
    frame.element.addEventListener("mouseenter", () => {
        byId("status").textContent = frame.element.firstChild?.textContent ?? "";
    });
    frame.element.addEventListener("mouseleave", () => (byId("status").textContent = matched));
}
byId("reset").addEventListener("click", () => zoom(null));
document.addEventListener("keydown", (event) => event.key === "Escape" && zoom(null));

const box = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
for (const [name, value] of Object.entries({x: "81%", y: "8", width: "18%", height: "26"})) {
    box.setAttribute(name, value);
}
const input = /** @type {HTMLInputElement} */ (document.createElementNS("http://www.w3.org/1999/xhtml", "input"));
input.placeholder = "Search";
input.addEventListener("input", () => search(input.value.trim()));
box.append(input);
document.documentElement.append(box);
