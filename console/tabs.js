// A browser keeps six connections to one host, for all its tabs, and a tab may hold two with its streams.
// So only the tabs that were used last have streams, and the others ask at intervals.

const STREAMING_TABS = 2;

const channel = new BroadcastChannel("streams");
const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
/** The tabs in view that have been used since this one was. */
const ahead = new Set();

/** When this may have changed, the window gets a `streams` event. */
export const mayStream = () => !document.hidden && ahead.size < STREAMING_TABS;

/** @param {boolean} inUse */
function announce(inUse) {
  if (inUse) ahead.clear();
  channel.postMessage({ id, inUse });
  dispatchEvent(new Event("streams"));
}

export function shareStreams() {
  channel.onmessage = ({ data }) => {
    if (data.inUse) ahead.add(data.id);
    else ahead.delete(data.id);
    dispatchEvent(new Event("streams"));
  };
  for (const name of ["focus", "pointerdown", "keydown"]) addEventListener(name, () => announce(true));
  addEventListener("pagehide", () => announce(false));
  document.addEventListener("visibilitychange", () => announce(!document.hidden));
  announce(!document.hidden);
}
