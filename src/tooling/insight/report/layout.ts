// Lays out a series-parallel picture from the top down. Each box has one line in at its top, and one out below.
import { type Content, type Html, html } from "./html.js";

export interface Box {
  width: number;
  height: number;
  /** How far from its left the line runs. */
  axis: number;
  /** Whether the run came this way. */
  reached: boolean;
  draw(x: number, y: number): Content;
}

const GAP = 18;
const SPACE = 12;
const BEND = 14;
const PADDING = 10;
const TITLE = 24;
/** A very wide fork hangs from near its left, where a scrolling box starts. */
const FARTHEST_AXIS = 340;
/** Labels are in a monospace font, so their width is known without a browser. */
const CHARACTER = 7.3;

export function measureText(text: string): number {
  return Math.ceil([...text].reduce((sum, character) => sum + (character > "\u2e7f" ? 2 : 1), 0) * CHARACTER);
}

const findLargest = (numbers: number[]): number => numbers.reduce((a, b) => Math.max(a, b), 0);

function drawLine(path: string, reached: boolean): Html {
  return html`<path class="${reached ? "edge" : "edge idle"}" d="${path}"/>`;
}

function drawArrow(x: number, y: number, reached: boolean): Html {
  return drawLine(`M${x} ${y}v${GAP - 1}m-3.5 -4l3.5 4l3.5 -4`, reached);
}

export function stackBoxes(boxes: Box[], reached = boxes[0]?.reached ?? false): Box {
  const axis = findLargest(boxes.map((box) => box.axis));
  return {
    axis,
    reached,
    width: findLargest(boxes.map((box) => axis - box.axis + box.width)),
    height: Math.max(
      0,
      boxes.reduce((sum, box) => sum + box.height + GAP, -GAP),
    ),
    draw: (x, top) => {
      let y = top;
      return boxes.map((box, at) => {
        const drawn = [at > 0 && drawArrow(x + axis, y - GAP, box.reached), box.draw(x + axis - box.axis, y)];
        y += box.height + GAP;
        return drawn;
      });
    },
  };
}

/** Boxes side by side, with lines that part above them and meet below. */
export function forkBoxes(boxes: Box[]): Box {
  const lefts: number[] = [];
  let width = -SPACE;
  for (const box of boxes) {
    lefts.push(width + SPACE);
    width += SPACE + box.width;
  }
  const axes = boxes.map((box, at) => (lefts[at] as number) + box.axis);
  const axis = Math.round(Math.min(((axes[0] ?? 0) + (axes.at(-1) ?? 0)) / 2, Math.max(FARTHEST_AXIS, axes[0] ?? 0)));
  const height = findLargest(boxes.map((box) => box.height)) + 2 * BEND;
  const draw = (x: number, y: number): Content => {
    const ways = boxes.map((box, at) => {
      const [from, to] = [x + axis, x + (axes[at] as number)];
      const turn = Math.sign(to - from) * Math.min(8, Math.abs(to - from));
      const parting = `M${from} ${y}H${to - turn}q${turn} 0 ${turn} 8V${y + BEND}`;
      const meeting = `M${to} ${y + BEND + box.height}V${y + height - 8}q0 8 ${-turn} 8H${from}`;
      return { box, left: lefts[at] as number, path: drawLine(parting + meeting, box.reached) };
    });
    // The way that was taken is drawn last, over the others.
    const ordered = ways.toSorted((a, b) => Number(a.box.reached) - Number(b.box.reached));
    return [ordered.map(({ path }) => path), ways.map(({ box, left }) => box.draw(x + left, y + BEND))];
  };
  return { width, height, axis, reached: boxes.some((box) => box.reached), draw };
}

export interface Edge {
  from: number;
  /** Absent for an edge that leaves the whole. */
  to?: number;
  isTaken: boolean;
}

/** Boxes in a column, of which the first is entered. Edges that skip ahead run down its right, and those back up its left. */
export function linkBoxes(boxes: Box[], edges: Edge[]): Box {
  const isStraight = ({ from, to = boxes.length }: Edge): boolean => to === from + 1;
  const isBack = ({ from, to = boxes.length }: Edge): boolean => to <= from;
  // Edges to one box share a lane. The nearest boxes get the inner lanes.
  const listLanes = (some: Edge[]): number[] =>
    [...new Set(some.map(({ to = boxes.length }) => to))].sort((a, b) => a - b);
  const back = listLanes(edges.filter(isBack)).reverse();
  const ahead = listLanes(edges.filter((edge) => !isBack(edge) && !isStraight(edge)));
  const left = back.length * SPACE;
  const axis = left + findLargest(boxes.map((box) => box.axis));
  const right = findLargest(boxes.map((box) => axis - box.axis + box.width));
  const tops = [0];
  for (const box of boxes) tops.push((tops.at(-1) as number) + box.height + 2 * GAP);
  const height = (tops.at(-1) as number) - GAP / 2;
  const drawEdge = (edge: Edge, x: number, y: number): Html => {
    const { from, to = boxes.length, isTaken } = edge;
    const [start, top] = [y + (tops[from + 1] as number) - 2 * GAP, y + (tops[to] as number)];
    const [middle, target] = [x + axis, boxes[to]];
    if (isStraight(edge))
      return drawLine(`M${middle} ${start}V${target ? `${top - 1}m-3.5 -4l3.5 4l3.5 -4` : y + height}`, isTaken);
    const lane = x + (isBack(edge) ? left - (back.indexOf(to) + 1) * SPACE : right + (ahead.indexOf(to) + 1) * SPACE);
    const out = `M${middle} ${start}v${GAP / 2}H${lane}`;
    if (!target) return drawLine(`${out}V${y + height - GAP / 2}H${middle}v${GAP / 2}`, isTaken);
    const [side, sign] = isBack(edge) ? [middle - target.axis, -1] : [middle - target.axis + target.width, 1];
    return drawLine(`${out}V${top + TITLE}H${side + sign}m${4 * sign} -3.5l${-4 * sign} 3.5l${4 * sign} 3.5`, isTaken);
  };
  const draw = (x: number, y: number): Content => [
    edges.toSorted((a, b) => Number(a.isTaken) - Number(b.isTaken)).map((edge) => drawEdge(edge, x, y)),
    boxes.map((box, at) => box.draw(x + axis - box.axis, y + (tops[at] as number))),
  ];
  return { width: right + ahead.length * SPACE, height, axis, reached: boxes[0]?.reached ?? false, draw };
}

/** A frame around a loop, headed by `head`. */
export function frameBox(head: Box, body: Box): Box {
  const inner = stackBoxes([head, body]);
  const [width, height] = [inner.width + 2 * PADDING, inner.height + PADDING];
  return {
    ...{ width, height, axis: inner.axis + PADDING, reached: head.reached },
    draw: (x, y) => [
      html`<rect class="frame" x="${x}" y="${y + TITLE / 2}" width="${width}" height="${height - TITLE / 2}" rx="12"/>`,
      drawLine(`M${x + inner.axis + PADDING} ${y + inner.height}v${PADDING}`, body.reached),
      inner.draw(x + PADDING, y),
    ],
  };
}
