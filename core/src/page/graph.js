// @ts-check
// Draws a control-flow graph in rows, each block below all that lead to it by a forward edge.

/** @typedef {{name: string, isCold: boolean, targets: string[], row: number, x: number}} Block */

const [ROW, HEIGHT, LETTER, GAP, MARGIN] = [40, 20, 7.5, 14, 60];

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, String(value)));
  element.append(...children);
  return element;
}

/** @type {(text: string) => Map<string, Block>} */
function readGraph(text) {
  const lines = text.split("\n").filter(Boolean).map((line) => line.split(" "));
  return new Map(lines.map(([name, heat, ...targets]) => [name, { name, isCold: heat === "cold", targets, row: 0, x: 0 }]));
}

/** @type {(blocks: Map<string, Block>, block: Block) => Block[]} */
const successors = (blocks, block) => [...new Set(block.targets)].flatMap((name) => blocks.get(name) ?? []);

/** The blocks that the entry reaches. @type {(blocks: Map<string, Block>) => Block[]} */
function reversePostorder(blocks) {
  const stack = [...blocks.values()].slice(0, 1).map((block) => ({ block, rest: successors(blocks, block) }));
  const seen = new Set(stack.map((it) => it.block));
  /** @type {Block[]} */
  const order = [];
  for (let top = stack.at(-1); top; top = stack.at(-1)) {
    const block = top.rest.pop();
    if (!block) {
      order.push(top.block);
      stack.pop();
    } else if (!seen.has(block)) {
      seen.add(block);
      stack.push({ block, rest: successors(blocks, block) });
    }
  }
  return order.reverse();
}

/** @type {(block: Block) => number} */
const widthOf = (block) => block.name.length * LETTER + GAP;

/** Returns the width of the widest row. @type {(blocks: Map<string, Block>, order: Block[]) => number} */
function placeBlocks(blocks, order) {
  /** @type {number[]} */
  const widths = [];
  const placed = new Set();
  for (const block of order) {
    placed.add(block);
    block.x = (widths[block.row] ?? 0) + (widthOf(block) + GAP) / 2;
    widths[block.row] = block.x + (widthOf(block) + GAP) / 2;
    successors(blocks, block).filter((it) => !placed.has(it)).forEach((it) => (it.row = Math.max(it.row, block.row + 1)));
  }
  const widest = widths.reduce((most, width) => Math.max(most, width), 0);
  order.forEach((block) => (block.x += MARGIN + (widest - widths[block.row]) / 2));
  return widest;
}

/** An edge that skips rows bends to the left of them, and a back edge to the right. @type {(from: Block, to: Block) => Element} */
function drawEdge(from, to) {
  const [rows, top, bottom] = [to.row - from.row, from.row * ROW, to.row * ROW];
  const bend = Math.min(MARGIN, 24 + 6 * Math.abs(rows));
  if (rows <= 0) {
    const [start, end] = [from.x + widthOf(from) / 2, to.x + widthOf(to) / 2];
    const side = Math.max(start, end) + bend;
    return shape("path", { class: "back", d: `M${start} ${top + 14}C${side} ${top + 24} ${side} ${bottom} ${end} ${bottom + 6}m5 -5l-5 5l7 2` });
  }
  const side = Math.min(from.x, to.x) - bend;
  const curve = rows > 1 ? `C${side} ${top + ROW} ${side} ${bottom - HEIGHT} ` : "L";
  return shape("path", { d: `M${from.x} ${top + HEIGHT}${curve}${to.x} ${bottom}` });
}

/** @type {(block: Block) => Element} */
function drawBlock(block) {
  const [width, y] = [widthOf(block), block.row * ROW];
  const box = shape("rect", { x: block.x - width / 2, y, width, height: HEIGHT, rx: 4 });
  const label = shape("text", { x: block.x, y: y + HEIGHT / 2 }, block.name);
  return shape("g", { "data-name": block.name, class: block.isCold ? "cold" : "" }, box, label);
}

/** @type {(text: string) => Element} */
function drawGraph(text) {
  const blocks = readGraph(text);
  const order = reversePostorder(blocks);
  const width = placeBlocks(blocks, order) + 2 * MARGIN;
  const height = order.reduce((most, block) => Math.max(most, block.row + 1), 0) * ROW;
  const picture = shape("svg", { width, height, viewBox: `0 -2 ${width} ${height}` });
  order.forEach((block) => successors(blocks, block).forEach((to) => picture.append(drawEdge(block, to))));
  order.forEach((block) => picture.append(drawBlock(block)));
  return picture;
}
