// What the browser keeps. A tab has its own value, and a new tab starts with the last one saved.

export const recall = (key) =>
  JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key)) ?? undefined;

export function remember(key, value) {
  for (const storage of [sessionStorage, localStorage]) storage.setItem(key, JSON.stringify(value));
}
