// A fragment never reaches a server or its logs, so that is where the page's token goes.
const token = () => decodeURIComponent(location.hash.match(/^#token=(.*)/)?.[1] ?? "");

/** A GET, or with `body` a POST. A refusal becomes an error with the server's words. */
export async function api(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: {
      "Content-Type": "application/json",
      ...(token() && { Authorization: `Bearer ${token()}` }),
    },
  }).catch(() => {
    throw new Error("The console does not answer. Is it still running?");
  });
  if (response.status === 401) throw new Error("Add #token=YOUR_TOKEN to this page's address.");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
