// Who the commands are from.

import { byId, drawOptions } from "./dom.js";
import { recall, remember } from "./memory.js";

const identified = (id) => ({
  speaker_id: id,
  speaker_state: "identified",
  authority_gate: "pass",
});
const SPEAKERS = {
  "The cloud itself (no policy)": undefined,
  "user_001, identified": identified("user_001"),
  "user_002, identified": identified("user_002"),
  "Unknown voice, allowed": { speaker_state: "unknown", authority_gate: "pass" },
  "Unknown voice, not allowed": { speaker_state: "unknown", authority_gate: "deny" },
};

const select = byId("speaker");
const options = Object.keys(SPEAKERS).map((name) => [name, name]);
drawOptions(select, options, recall("speaker"));
const keep = () => remember("speaker", select.value);
select.addEventListener("change", keep);
keep();

export const speaker = () => SPEAKERS[select.value];
