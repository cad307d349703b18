// The flow as a picture. A step in a loop is drawn once, with a count of how its executions ended.

import { findCallPrefix } from "../../../core/flow/paths.js";
import type { FlowSpec, MachineSpec, NodeSpec } from "../../../core/flow/spec.js";
import { listParts, listQualifiedNodes, listSubAgents, traitsOf } from "../../../core/flow/spec.js";
import { END, listStates } from "../../../core/flow/states.js";
import { counted } from "../../../core/text/wording.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import { joinFacts } from "../../../durable/audit/entry-kinds.js";
import type { Visit } from "../../../durable/audit/scope.js";
import { type Html, html, renderScroller, renderSection, shortened } from "./html.js";
import { type Box, forkBoxes, frameBox, linkBoxes, measureText, stackBoxes } from "./layout.js";
import { renderBadge, STATUSES, type Status } from "./status.js";
import { formatAnchor, type View } from "./view.js";

const LONGEST_LABEL = 30;
const LONGEST_DETAIL = 36;
const MARGIN = 4;
/** A picture up to this wide shrinks to fit; a wider one scrolls. */
const SHRINKS = 640;

function buildCard(name: string, detail: string, status: Status, round: boolean, anchor?: string): Box {
  const label = shortened(name, LONGEST_LABEL);
  const half = Math.ceil(Math.max(measureText(label), measureText(detail) * 0.85) / 2) + 21;
  const [width, height] = [half * 2, 38];
  const draw = (x: number, y: number): Html => {
    const drawn = html`<g class="node ${status}" transform="translate(${x} ${y})">
      <title>${name}: ${STATUSES[status].word}</title><rect width="${width}" height="${height}" rx="${round ? 19 : 7}"/>
      <text class="mark" x="16" y="24">${STATUSES[status].mark}</text><text x="29" y="17">${label}</text>
      <text class="detail" x="29" y="30">${detail}</text></g>`;
    return anchor ? html`<a href="#${anchor}">${drawn}</a>` : drawn;
  };
  return { width, height, axis: half, reached: status !== "pending" && status !== "skipped", draw };
}

function buildCaption(text: string, reached: boolean): Box {
  const label = shortened(text, LONGEST_LABEL);
  const axis = Math.ceil(measureText(label) * 0.45) + 4;
  const draw = (x: number, y: number): Html =>
    html`<text class="${reached ? "case taken" : "case"}" x="${x + axis}" y="${y + 11}">${label}</text>`;
  return { width: axis * 2, height: 16, axis, reached, draw };
}

/** What the picture needs of a run. */
type Progress = Pick<View, "findStatus"> & { run: Pick<View["run"], "status">; trace: Pick<View["trace"], "visits"> };

class Painter {
  readonly used = new Set<Status>();
  readonly #view: Progress;
  readonly #visits = new Map<NodeSpec, Visit[]>();

  constructor(view: Progress, flow: FlowSpec) {
    this.#view = view;
    // A round from before a deploy ran other nodes, which count for those of the same name today.
    const identify = (path: string, { node }: NodeSpec): string => findCallPrefix(path) + node;
    const nodes = new Map(listQualifiedNodes(flow).map(([name, node]) => [identify(name, node), node]));
    for (const visit of view.trace.visits) {
      const node = nodes.get(identify(visit.path, visit.node)) ?? visit.node;
      if (!this.#visits.get(node)?.push(visit)) this.#visits.set(node, [visit]);
    }
  }

  #card(node: NodeSpec, detail: string, otherwise: Status): Box {
    const visits = this.#visits.get(node) ?? [];
    const statuses = visits.map(this.#view.findStatus);
    // A wait that races has no visit until it has won.
    if (otherwise === "waiting") statuses.push(otherwise);
    const status = (Object.keys(STATUSES) as Status[]).find((known) => statuses.includes(known)) ?? otherwise;
    this.used.add(status);
    if (node.type !== "step") return buildCard(node.name, detail, status, true);
    const alike = statuses.filter((other) => other === status).length;
    const times = alike < statuses.length ? ` · ${alike} of ${statuses.length} ${status}` : ` × ${statuses.length}`;
    const shown = visits[statuses.indexOf(status)];
    return buildCard(
      node.name,
      detail + (statuses.length > 1 ? times : ""),
      status,
      false,
      shown && formatAnchor(shown),
    );
  }

  #node(node: NodeSpec, idle: Status): Box {
    const visits = this.#visits.get(node) ?? [];
    const { runs, label } = traitsOf(node);
    switch (runs) {
      case "alone": {
        const card = this.#card(node, label(node), idle);
        const hasEnded = visits.length > 0 && visits.every(({ result }) => result);
        const subAgents = listSubAgents(node).map(({ tool, workflow }) => {
          const body = this.flow(workflow.flow, hasEnded ? "skipped" : idle);
          return stackBoxes([buildCaption(tool, body.reached), body]);
        });
        return subAgents.length > 0 ? frameBox(card, forkBoxes(subAgents)) : card;
      }
      case "allOf": {
        const branches = forkBoxes(listParts(node).map(({ flow }) => this.flow(flow, idle)));
        const merges = visits.some((visit) => visit.entries.length > 0 || this.#view.findStatus(visit) !== "completed");
        return merges ? stackBoxes([branches, this.#card(node, label(node), idle)]) : branches;
      }
      case "oneOf": {
        const chosen = new Set(visits.flatMap(({ choice }) => choice ?? []));
        // A `firstOf` waits in the first step of every case.
        const waits = visits.some((visit) => this.#view.findStatus(visit) === "waiting");
        const cases = listParts(node).map(({ name = "", flow }) => {
          const otherwise = chosen.size > 0 && !chosen.has(name) ? "skipped" : idle;
          const steps = flow.map((inner, at) => this.#node(inner, waits && at === 0 ? "waiting" : otherwise));
          return stackBoxes([buildCaption(name, chosen.has(name)), ...steps]);
        });
        return stackBoxes([this.#card(node, label(node), idle), forkBoxes(cases)]);
      }
      case "byEdges":
        return this.#machine(node as MachineSpec, visits, idle);
      case "inRounds":
      case "perItem":
      case "once":
        return this.#frame(node, visits, idle);
    }
  }

  #machine(node: MachineSpec, gates: Visit[], idle: Status): Box {
    const states = listStates(node);
    const passed = gates.filter(({ to }) => to !== undefined);
    // By path, since each item around it has a machine of its own.
    const standing = [...new Map(passed.map(({ path, to }) => [path, to])).values()].filter((to) => to !== END);
    const otherwise = passed.length > 0 && standing.length === 0 ? "skipped" : idle;
    const head = (name: string, detail: string, isHere: boolean, count: number): Box => {
      const status = isHere ? this.#view.run.status : count > 0 ? "completed" : otherwise;
      this.used.add(status);
      return buildCard(name, detail, status, true);
    };
    const boxes = states.map(([name, { flow, to }]) => {
      const [count, isHere] = [passed.filter((gate) => gate.to === name).length, standing.includes(name)];
      const detail = joinFacts([
        isHere ? "current state" : to.length > 0 ? "state" : "end",
        count > 0 && counted(count, "visit"),
      ]);
      const card = head(name, detail, isHere, count);
      return flow.length > 0 ? frameBox(card, this.flow(flow, otherwise)) : card;
    });
    const places = new Map(states.map(([name], at) => [name, at]));
    const edges = states.flatMap(([name, state], from) =>
      (state.to.length > 0 ? state.to : [END]).map((next) => ({
        from,
        to: places.get(next),
        isTaken: passed.some((gate) => gate.state === name && gate.to === next),
      })),
    );
    const title = head(node.name, joinFacts(["machine", `max ${node.max}`]), standing.length > 0, passed.length);
    return frameBox(title, linkBoxes(boxes, edges));
  }

  #frame(node: NodeSpec, visits: Visit[], idle: Status): Box {
    const { runs, label } = traitsOf(node);
    const ended = visits.flatMap(({ entries }) => filterEntries(entries, "route"));
    const items =
      runs === "perItem" && ended.length > 0 ? ended.reduce((sum, route) => sum + (route.items ?? 0), 0) : undefined;
    const body = this.flow(
      listParts(node).flatMap(({ flow }) => flow),
      items === 0 ? "skipped" : idle,
    );
    const counts = [
      items !== undefined && counted(items, "item"),
      runs === "inRounds" && visits.length > 0 && counted(visits.length, "round"),
      "max" in node && `max ${node.max}`,
    ];
    const detail = joinFacts([shortened(label(node), LONGEST_DETAIL), joinFacts(counts, ", ")]);
    // A loop or a call that is under way has the status of the run.
    const { status } = this.#view.run;
    const isUnderWay = body.reached && !ended.some(({ choice }) => choice === "done");
    if (!isUnderWay) return frameBox(this.#card(node, detail, idle), body);
    this.used.add(status);
    return frameBox(buildCard(node.name, detail, status, true), body);
  }

  flow(flow: FlowSpec, idle: Status): Box {
    return stackBoxes(flow.map((node) => this.#node(node, idle)));
  }
}

function renderDrawing(box: Box): Html {
  const [width, height] = [box.width + 2 * MARGIN, box.height + 2 * MARGIN];
  return html`<svg class="${width <= SHRINKS ? "picture fits" : "picture"}" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="group" aria-label="The flow, from top to bottom">${box.draw(MARGIN, MARGIN)}</svg>`;
}

/** A flow that no run has entered. */
export function renderDiagram(flow: FlowSpec): Html {
  const painter = new Painter({ run: { status: "queued" }, trace: { visits: [] }, findStatus: () => "declared" }, flow);
  return renderDrawing(painter.flow(flow, "declared"));
}

export function renderPicture(view: View): Html {
  const painter = new Painter(view, view.trace.spec.flow);
  const drawing = renderDrawing(painter.flow(view.trace.spec.flow, "pending"));
  const legend = html`<p class="legend">${[...painter.used].map((status) => renderBadge(status))}</p>`;
  return renderSection("flow", "Flow", false, [renderScroller("Flow", drawing), legend]);
}
