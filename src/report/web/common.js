// Elements, numbers and colours.

/** Colours that stay apart for the colour-blind (Okabe and Ito). */
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

/** An element. A string among its children becomes text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

function box(className, ...children) {
  return element("div", { className }, ...children);
}

/** The numbers that some Base64 holds. */
function unpack(text, ArrayType) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = letters.charCodeAt(k);
  return new ArrayType(bytes.buffer);
}

/** A number for a person, with an exponent only if it is very large or small. Counts keep all their digits. */
function formatted(value, digits = 5) {
  if (Number.isInteger(value) && Math.abs(value) < 1e9) return String(value);
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size >= 1e-3 && size < 1e7 ? String(rounded) : rounded.toExponential().replace("e+", "e");
}

/** The largest of 1, 2 or 5 times a power of ten that is at most `value`. */
function roundedDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}

function clamped(value, low, high) {
  return Math.min(Math.max(value, low), high);
}
