// Redraws docs/speed.svg from the first table of docs/performance.md.
import { readFileSync, writeFileSync } from "node:fs";

const doc = (name) => new URL(`../docs/${name}`, import.meta.url);
const [table] = readFileSync(doc("performance.md"), "utf8").match(/(^\|.*\n)+/m);
const rows = table
  .trim()
  .split("\n")
  .slice(2)
  .map((line) => line.split("|").map((cell) => cell.trim().replaceAll("`", "")));

const [ROW, UNIT, TOP] = [28, 72, 64];
const bottom = TOP + ROW * rows.length;
const PANELS = [
  { name: "Prefill", column: 5, left: 230, colour: "#1f6f5c" },
  { name: "Decode", column: 8, left: 510, colour: "#b3611a" },
];
const text = (x, y, words, more = "") => `<text x="${x}" y="${y}"${more}>${words}</text>`;

const panel = ({ name, column, left, colour }) => [
  text(left, TOP - 10, name, ' font-weight="bold"'),
  ...rows.flatMap((cells, index) => {
    const [width, y] = [Math.round(UNIT * cells[column]), TOP + ROW * index];
    const bar = `<rect x="${left}" y="${y + 4}" width="${width}" height="${ROW - 8}" fill="${colour}"/>`;
    return [bar, text(left + width + 6, y + 19, `${cells[column]}×`)];
  }),
  `<path d="M${left + UNIT} ${TOP}V${bottom + 6}" stroke="#222" stroke-dasharray="3"/>`,
  text(left + UNIT, bottom + 20, "llama.cpp", ' text-anchor="middle"'),
];

const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="${bottom + 36}" font-family="sans-serif" font-size="13" fill="#222">`,
  "<title>Speed as a multiple of llama.cpp's</title>",
  '<rect width="100%" height="100%" fill="#fff"/>',
  text(16, 26, "Speed as a multiple of llama.cpp's, with hashing and signing on", ' font-size="15"'),
  ...rows.map(([, model, recipe], index) => text(16, TOP + ROW * index + 19, `${model} ${recipe}`)),
  ...PANELS.flatMap(panel),
  "</svg>\n",
];
writeFileSync(doc("speed.svg"), svg.join("\n"));
