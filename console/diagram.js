// Jobs as boxes, with an arrow from each parent. The browser sizes each box to its text, and dagre places them.

import { h, redraw } from "./open/dom.js";
import { t } from "./open/settings.js";

/** A layout holds up the page while it runs, so a larger graph is shown as boxes alone. */
const [MOST_BOXES, MOST_ARROWS] = [100, 200];
/** A graph of more boxes is laid out only once. */
const MOST_TO_FIT = 25;
/** In less room than this, a graph runs from top to bottom. */
const WIDE = 600;
const PADDING = 32;

/**
 * @typedef {object} Box
 * @property {string} name
 * @property {string[]} after The names of its parents. Those that have no box get no arrow.
 * @property {Props} props Of the link that it is.
 * @property {Child} body
 */

/**
 * All that a layout depends on. Boxes go by their index, since dagre keeps ids as the keys of plain objects.
 * @typedef {{ sizes: { width: number, height: number }[], arrows: number[][], across: boolean, room: number }} Shape
 * @typedef {typeof import("./vendor/dagre.esm.js")} Dagre
 */

/** @type {Dagre | undefined} */
let dagre;
/** @type {Promise<unknown> | undefined} */
let loading;
let unavailable = false;

/** A browser remembers that an import failed, so it is tried only once. */
function loadDagre() {
  loading ??= import("./vendor/dagre.esm.js")
    .then(
      (module) => (dagre = module),
      () => (unavailable = true),
    )
    .then(redraw);
}

/** Gives a view that keeps its layout until a box, an arrow or the room changes. */
export function diagram() {
  /** @type {ReturnType<typeof layOut> | undefined} */
  let layout;
  let laidOut = "";

  /**
   * @param {HTMLElement} frame
   * @param {number[][]} arrows
   */
  const measure = (frame, arrows) => {
    if (!dagre) return loadDagre();
    if (!frame.isConnected) return;
    const boxes = /** @type {NodeListOf<HTMLElement>} */ (frame.querySelectorAll(".box"));
    const sizes = Array.from(boxes, (box) => ({ width: box.offsetWidth, height: box.offsetHeight }));
    const across = frame.offsetWidth >= WIDE;
    const shape = { sizes, arrows, across, room: across ? Infinity : frame.offsetWidth - PADDING };
    if (JSON.stringify(shape) === laidOut) return;
    [laidOut, layout] = [JSON.stringify(shape), narrowest(dagre, shape)];
    redraw();
  };

  /** @param {Box[]} boxes */
  return (boxes) => {
    const indexes = new Map(boxes.map((box, index) => [box.name, index]));
    const arrows = boxes.flatMap((box, to) =>
      box.after.flatMap((name) => indexes.get(name) ?? []).map((from) => [from, to]),
    );
    /** @type {(box: Box, index: number) => Tree} */
    const drawn = ({ name, props, body }, index) =>
      h("a.card.box", { ...props, key: name, style: layout?.corners[index] }, body);
    if (unavailable || boxes.length > MOST_BOXES || arrows.length > MOST_ARROWS) {
      return h(
        "div.padded.stack",
        { key: "unplaced" },
        h("p.hint", null, unavailable ? t("Reload the page to see the arrows.") : t("This is too large for arrows.")),
        h("div.row", null, boxes.map(drawn)),
      );
    }
    return h(
      "div.scroll.padded",
      { key: "placed", updated: (frame) => measure(frame, arrows) },
      h(
        "div.graph",
        { class: !layout && "measuring", style: layout?.size },
        h(
          "svg",
          { "aria-hidden": "true" },
          layout?.paths.map((d) => h("path", { d })),
        ),
        boxes.map(drawn),
      ),
    );
  };
}

/**
 * Centred boxes drift sideways as long arrows pass them. Lined up along one edge, they may fit a phone.
 * @param {Dagre} dagre
 * @param {Shape} shape
 */
function narrowest(dagre, shape) {
  let best = layOut(dagre, shape);
  for (const align of ["UR", "UL"]) {
    if (best.width <= shape.room || shape.sizes.length > MOST_TO_FIT) break;
    const other = layOut(dagre, shape, align);
    if (other.width < best.width) best = other;
  }
  return best;
}

/**
 * @param {Dagre} dagre
 * @param {Shape} shape
 * @param {string} [align]
 */
function layOut({ Graph, layout }, { sizes, arrows, across }, align) {
  const graph = new Graph().setGraph({ rankdir: across ? "LR" : "TB", align, nodesep: 14, edgesep: 14, ranksep: 44 });
  sizes.forEach((size, index) => graph.setNode(String(index), { ...size }));
  for (const [from, to] of arrows) graph.setEdge(String(from), String(to), {});
  layout(graph);

  const nodes = sizes.map((_, index) => graph.node(String(index)));
  /** @type {(point: { x: number, y: number, width?: number, height?: number }) => Stop} */
  const stop = ({ x, y, width = 0, height = 0 }) =>
    across ? { along: x, aside: y, reach: width / 2 } : { along: y, aside: x, reach: height / 2 };
  /** @type {Map<number, number>} */
  const ranks = new Map();
  for (const { along, reach } of nodes.map(stop)) ranks.set(along, Math.max(reach, ranks.get(along) ?? 0));
  const paths = arrows.map(([from, to]) => {
    const between = graph.edge(String(from), String(to)).points.slice(1, -1).map(stop);
    return arrow(
      [stop(nodes[from]), ...between.filter(({ along }) => ranks.has(along)), stop(nodes[to])],
      ranks,
      across,
    );
  });
  const { width, height } = graph.graph();
  return {
    width,
    size: { width: `${width}px`, height: `${height}px` },
    corners: nodes.map(({ x, y, width, height }) => ({ left: `${x - width / 2}px`, top: `${y - height / 2}px` })),
    paths,
  };
}

/**
 * A place on an arrow's way, measured along the graph's direction and across it. A box there extends
 * by `reach` to either side of `along`.
 * @typedef {{ along: number, aside: number, reach: number }} Stop
 */

/**
 * dagre keeps a lane free in each rank that an arrow crosses, but a straight line from lane to lane may
 * cut a box's corner. So the arrow keeps to its lane within a rank, and bends only between two.
 * @param {Stop[]} stops
 * @param {Map<number, number>} ranks How far the largest box of each rank reaches, by the rank's `along`.
 * @param {boolean} across
 */
function arrow(stops, ranks, across) {
  /** @type {(along: number, aside: number) => string} */
  const at = (along, aside) => (across ? `${along} ${aside}` : `${aside} ${along}`);
  const bends = stops.slice(1).map((to, index) => {
    const from = stops[index];
    const [leaves, enters] = [from.along + (ranks.get(from.along) ?? 0), to.along - (ranks.get(to.along) ?? 0) - 6];
    const middle = (leaves + enters) / 2;
    return `L${at(leaves, from.aside)}C${at(middle, from.aside)} ${at(middle, to.aside)} ${at(enters, to.aside)}`;
  });
  const [first, last] = [stops[0], stops[stops.length - 1]];
  const head = `m${at(-5, -4)}l${at(5, 4)}l${at(-5, 4)}`;
  return `M${at(first.along + first.reach, first.aside)}${bends.join("")}L${at(last.along - last.reach - 1, last.aside)}${head}`;
}
