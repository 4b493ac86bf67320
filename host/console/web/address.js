// The page's address is the one place that says which robot and which run are chosen.

const KEYS = ["robot", "workflow", "file"];

export function address() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(KEYS.map((key) => [key, query.get(key) || undefined]));
}

export const queryOf = (place) =>
  new URLSearchParams(KEYS.filter((key) => place[key]).map((key) => [key, place[key]])).toString();

/** `how` is "replaceState" for a choice that Back should not undo. */
export function go(place, how = "pushState") {
  if (queryOf(place) === queryOf(address())) return;
  history[how](null, "", `?${queryOf(place)}${location.hash}`);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const show = (workflow) => go({ robot: address().robot, workflow });
