// Fields by steps. A long run is split into tables, each with only the fields that its steps touch.

import {
  computeLifetimes,
  findGate,
  isDroppable,
  isKept,
  type Lifetimes,
  type Live,
} from "../../../core/flow/lifetimes.js";
import { findCallPrefix } from "../../../core/flow/paths.js";
import { listNodes, listWorkflows, nameInPath, traitsOf } from "../../../core/flow/spec.js";
import { findState } from "../../../core/flow/states.js";
import { BUILT_IN_READS } from "../../../core/state/field.js";
import { counted } from "../../../core/text/wording.js";
import type { Scope, Visit } from "../../../durable/audit/scope.js";
import { type Html, html, number, renderScroller, renderSection } from "./html.js";
import type { View } from "./view.js";

const COLUMNS = 26;
/** With no more fields than this, every table has them all. */
const FEW_FIELDS = 40;
const ROWS = 2500;
const SIGNS: Record<Mark, string> = { written: "W", read: "R", reference: "→", withheld: "·", dropped: "×" };
const MEANINGS: Record<Mark, string> = {
  written: "written",
  read: "read",
  reference: "passed as a reference",
  withheld: "withheld: in the state, and not passed",
  dropped: "dropped from the state; the audit keeps it",
};

const renderSign = (mark: Mark): Html => html`<i class="${mark}" title="${mark}">${SIGNS[mark]}</i>`;

/** Neighbours that are alike and hold no event share one cell. */
function renderCells(row: Mark[][]): Html[] {
  const runs: { marks: Mark[]; span: number }[] = [];
  for (const marks of row) {
    const last = runs.at(-1);
    const isQuiet = marks.every((mark) => mark === "withheld");
    if (isQuiet && last?.marks.join() === marks.join()) last.span += 1;
    else runs.push({ marks, span: 1 });
  }
  return runs.map(({ marks, span }) => html`<td${span > 1 && html` colspan="${span}"`}>${marks.map(renderSign)}</td>`);
}

function renderHead(visit: Visit, { link }: View): Html {
  if (visit.node.type === "step") return html`<th scope="col"><div>${link(visit.path)}</div></th>`;
  return html`<th scope="col" class="control"><div>${visit.node.type === "parallel" ? "join" : visit.path}</div></th>`;
}

/** A row is a field's qualified name, and a column marks only the fields of its own workflow. */
function markRows(prefix: string, markField: (field: string) => Mark[]): (row: string) => Mark[] {
  return (row) => (row.startsWith(prefix) ? markField(row.slice(prefix.length)) : []);
}

function renderTable(view: View, visits: Visit[], lifetimes: Lifetimes, isFirst: boolean, most: number): Html {
  const { spec, input } = view.trace;
  const columns = visits.map((visit) => markRows(findCallPrefix(visit.path), findMarks(visit, lifetimes)));
  const atStart = (field: string): Mark[] => {
    if (!Object.hasOwn(input, field)) return [];
    return isDroppable(spec, field) && !lifetimes.start.has(field) ? ["written", "dropped"] : ["written"];
  };
  if (isFirst) columns.unshift(atStart);
  const specs = new Map(
    listWorkflows(spec).flatMap(([prefix, { fields }]) =>
      Object.entries(fields).map(([name, field]) => [prefix + name, field]),
    ),
  );
  const declared = [...specs.keys()];
  const touched = visits.flatMap((visit) =>
    [...listReads(visit), ...Object.keys(visit.output)].map((field) => findCallPrefix(visit.path) + field),
  );
  const fields = [
    ...new Set([...Object.keys(isFirst ? input : {}), ...touched, ...(declared.length <= FEW_FIELDS ? declared : [])]),
  ];
  const rows = fields.slice(0, most).map((field) => {
    const { layer, sensitive } = specs.get(field) ?? {
      layer: BUILT_IN_READS.includes(nameInPath(field)) && "built in",
      sensitive: false,
    };
    const cells = renderCells(columns.map((markField) => markField(field)));
    return html`<tr><th scope="row">${field} <small>${layer}${sensitive && ", sensitive"}</small></th>${cells}</tr>`;
  });
  const head = html`<thead><tr><td></td>${isFirst && html`<th scope="col" class="control"><div>input</div></th>`}${visits.map((visit) => renderHead(visit, view))}</tr></thead>`;
  const untouched = declared.filter((field) => !fields.includes(field)).length;
  return html`${renderScroller("Fields by steps", html`<table class="grid">${head}${rows}</table>`)}
    ${untouched > 0 && html`<p class="cut">These steps neither read nor write the ${counted(untouched, "other field")}.</p>`}
    ${fields.length > most && html`<p class="cut">They touch ${counted(fields.length - most, "more field")} than there is room for; <code>baton check</code> lists them.</p>`}`;
}

/** For the nodes of all the workflows that the visits ran in: those that are called, and those from before a deploy. */
function joinLifetimes({ trace }: View): Lifetimes {
  const specs = new Set([
    ...listWorkflows(trace.spec).map(([, spec]) => spec),
    ...trace.visits.map(({ spec }) => spec),
  ]);
  const owners = new Map(
    [...specs].flatMap((spec) => {
      const own = computeLifetimes(spec);
      return listNodes(spec.flow).map((node) => [node, own] as const);
    }),
  );
  const root = computeLifetimes(trace.spec);
  const of: Lifetimes["of"] = (node) => (owners.get(node) ?? root).of(node);
  return { start: root.start, of, entering: ([first], after) => (first ? of(first).before : after) };
}

export function renderGrid(view: View): Html {
  const { visits } = view;
  const lifetimes = joinLifetimes(view);
  const count = Math.max(1, Math.ceil(visits.length / COLUMNS));
  const size = Math.ceil(visits.length / count);
  const most = Math.max(2 * COLUMNS, Math.floor(ROWS / count));
  const tables = Array.from({ length: count }, (_, page) => {
    const some = visits.slice(page * size, (page + 1) * size);
    const drawn = renderTable(view, some, lifetimes, page === 0, most);
    const title = html`${number(page + 1)} of ${number(count)}: <span class="name">${some[0]?.path}</span> to <span class="name">${some.at(-1)?.path}</span>`;
    return count === 1
      ? drawn
      : html`<details${page === 0 && html` open`}><summary>${title}</summary>${drawn}</details>`;
  });
  const legend = (Object.keys(SIGNS) as Mark[]).map((mark) => html`<span>${renderSign(mark)} ${MEANINGS[mark]}</span>`);
  return renderSection("fields", "Fields by steps", false, [html`<p class="legend signs">${legend}</p>`, tables]);
}

// What became of a field at one visit.

export type Mark = "read" | "reference" | "written" | "withheld" | "dropped";

function findLiveAround({ node, choice, state, to }: Visit, lifetimes: Lifetimes): [before: Live, after: Live] {
  const { before, after, gate } = lifetimes.of(node);
  if (node.type === "machine") {
    const [lifetime, next] = [lifetimes.of(node), findState(node, to)];
    return [findGate(lifetime, state), next ? lifetimes.entering(next.flow, findGate(lifetime, to)) : after];
  }
  if (node.type === "repeat") return [gate as Live, choice === "again" ? before : after];
  return [before, "cases" in node ? lifetimes.entering(node.cases[choice ?? ""] ?? [], after) : after];
}

/** The fields that a visit took. One that has not ended has only its contract to show. */
export function listReads({ node, input, result, choice, scope, index }: Visit): string[] {
  if (node.type === "forEach") return [node.over.name];
  if (node.type === "parallel" || result || choice !== undefined) return Object.keys(input);
  return traitsOf(node)
    .reads(node)
    .flatMap(({ name }) => (Object.hasOwn(input, name) || scope.get(name, index) ? [name] : []));
}

export function findMarks(visit: Visit, lifetimes: Lifetimes): (field: string) => Mark[] {
  const { node, spec, scope, index, output, result, choice } = visit;
  const [before, after] = findLiveAround(visit, lifetimes);
  const reads = new Set(listReads(visit));
  const hasEnded = !!result || choice !== undefined || node.type === "parallel";

  /** A value from outside a branch or an item stays in the state until their join. */
  function isInState(field: string, within: Scope | undefined, live: Live): boolean {
    if (!within) return false;
    if (within.own(field, index)) return !isDroppable(spec, field) || isKept(live, field);
    return !!within.node && !!within.around && isInState(field, within.around, lifetimes.of(within.node).before);
  }

  return (field) => {
    const written = Object.hasOwn(output, field);
    const marks: Mark[] = [];
    if (reads.has(field)) marks.push(result?.refs && Object.hasOwn(result.refs, field) ? "reference" : "read");
    if (written) marks.push("written");
    const isHere = written || (!!scope.own(field, index) && isKept(before, field));
    if (hasEnded && isHere && isDroppable(spec, field) && !isKept(after, field)) marks.push("dropped");
    const passesBy = node.type === "parallel" && !!scope.own(field, index) && isKept(after, field);
    return marks.length === 0 && (passesBy || isInState(field, scope, before)) ? ["withheld"] : marks;
  };
}
