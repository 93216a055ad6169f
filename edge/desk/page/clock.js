// The station's clock, and the time at which a frame is shown.
import {get} from "/static/net.js";

const PINGS = 5, RESYNC_MS = 10_000;
let offsetMs = performance.timeOrigin;  // from the page's timer to Unix time at the station

/** Unix seconds at the station, for a reading of performance.now(). */
export const stationTime = (ms = performance.now()) => (ms + offsetMs) / 1000;

// Cristian's algorithm. The offset is moved only as far as a round trip proves it wrong, so a slow one does no harm.
async function synchronise() {
  for (let ping = 0; ping < PINGS; ping++) {
    const sent = performance.now(), stationMs = 1000 * await get("/clock");
    offsetMs = Math.min(Math.max(offsetMs, stationMs - performance.now()), stationMs - sent);
  }
}

export function keepSynchronised() {
  synchronise().catch(() => {}).finally(() => setTimeout(keepSynchronised, RESYNC_MS));
}

export const nextFrame = () => new Promise(requestAnimationFrame);

/** Draw in the next frame, and give the time at which it is handed to the display: the start of the frame after. */
export async function present(draw) {
  await nextFrame();
  draw();
  const drawn = performance.now();
  return Math.max(await nextFrame(), drawn);
}
