// The page's scripts are joined into one module, in the order that html.py names them.

const byId = (id) => document.getElementById(id);
const TONES = { passed: "good", failed: "bad", lost: "warn", unknown: "warn", "not run": "quiet" };

// Strings only ever become text nodes, so nothing that a model or a tool wrote is parsed as HTML.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

function link(href, ...children) {
  return Object.assign(element("a", "", ...children), { href });
}

function fragment(view, values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return given.length ? `#${view}?${new URLSearchParams(given)}` : `#${view}`;
}

const grouped = (number) => number.toLocaleString("en-US");
const statusOf = (side) => side.status && element("span", TONES[side.status], side.status);

