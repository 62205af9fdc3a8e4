// Views are plain trees, which are patched into the page so that focus, selection and scrolling
// survive a live update. A string in a tree only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
/** What the user changes too. Setting one to what it is already would move the caret. */
const LIVE = ["value", "checked"];

/** @type {() => Child} */
let root = () => null;
/** @type {Tree[]} */
let drawn = [];
let due = false;
/** @type {(() => void)[]} */
const afterwards = [];

/**
 * `tag` may carry classes, as in `td.number.quiet`. Beside attributes, `props` takes `key`, `style`,
 * `on...` handlers, and `created` and `updated`, which get the element.
 * @param {string} tag
 * @param {Props | null} [props]
 * @param {Child[]} children
 * @returns {Tree<never>}
 */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag: name, props: { ...props, class: names || null }, children: children.flatMap(trees) };
}

/**
 * An absent child keeps its place, so that its siblings keep their elements.
 * @param {Child} child
 * @returns {Tree[]}
 */
function trees(child) {
  if (Array.isArray(child)) return child.flatMap(trees);
  if (child && typeof child === "object") return [child];
  return [{ tag: "#text", props: {}, children: [], text: String(child || (child === 0 ? 0 : "")) }];
}

/** @param {() => Child} view */
export function mount(view) {
  root = view;
  redraw();
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    const next = trees(root());
    patchChildren(document.body, drawn, next);
    drawn = next;
    for (const hook of afterwards.splice(0)) hook();
  });
}

/** Draws the page, and settles once that is done. */
export function drawing() {
  redraw();
  return new Promise((resolve) => afterwards.push(() => resolve(undefined)));
}

/**
 * For work during which a form is `inert`, which takes the focus from it.
 * @param {() => Promise<unknown>} work
 */
export async function keepingFocus(work) {
  const focused = document.activeElement;
  await work();
  await drawing();
  if (document.activeElement === document.body && focused instanceof HTMLElement)
    focused.focus({ preventScroll: true });
}

/**
 * @param {Element} parent
 * @param {Tree[]} before
 * @param {Tree[]} after
 */
function patchChildren(parent, before, after) {
  const spare = new Map(identified(before));
  const pairs = identified(after).map(([identity, tree]) => {
    const old = spare.get(identity);
    spare.delete(identity);
    return { old, tree };
  });
  for (const gone of spare.values()) gone.node?.remove();
  let place = parent.firstChild;
  for (const { old, tree } of pairs) {
    const node = patch(parent, old, tree);
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * @param {Tree[]} siblings
 * @returns {[string, Tree][]}
 */
function identified(siblings) {
  let unkeyed = 0;
  return siblings.map((tree) => [
    `${tree.tag} ${tree.props.key === undefined ? unkeyed++ : `=${tree.props.key}`}`,
    tree,
  ]);
}

/**
 * @param {Element} parent
 * @param {Tree | undefined} old
 * @param {Tree} tree
 * @returns {ChildNode}
 */
function patch(parent, old, tree) {
  if (tree.text !== undefined) {
    const [node, before] = [/** @type {Text} */ (old?.node ?? new Text()), old?.text ?? ""];
    // Replacing the text would drop a selection that has begun in it.
    if (!tree.text.startsWith(before)) node.data = tree.text;
    else if (tree.text !== before) node.appendData(tree.text.slice(before.length));
    return (tree.node = node);
  }
  const drawing = tree.tag === "svg" || parent instanceof SVGElement;
  /** @type {any} */
  const element = old?.node ?? (drawing ? document.createElementNS(SVG, tree.tag) : document.createElement(tree.tag));
  const { props } = tree;
  for (const name of Object.keys({ ...old?.props, ...props })) {
    if (props[name] !== old?.props[name]) assign(element, name, props[name]);
  }
  patchChildren(element, old?.children ?? [], tree.children);
  for (const name of LIVE) {
    if (props[name] !== old?.props[name] && (!old || props[name] !== element[name])) element[name] = props[name];
  }
  const hook = (!old && props.created) || props.updated;
  if (hook) afterwards.push(() => hook(element));
  return (tree.node = element);
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {any} value
 */
function assign(element, name, value) {
  if ([...LIVE, "key", "created", "updated"].includes(name)) return;
  if (name === "style") {
    for (const property in value) element.style.setProperty(property, value[property]);
  } else if (name.startsWith("on")) {
    const handler = async (/** @type {Event} */ event) => {
      const outcome = value(event);
      redraw();
      if (outcome instanceof Promise) await outcome.finally(redraw);
    };
    Object.assign(element, { [name]: value ? handler : null });
  } else if (value === null || value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : value);
  }
}
