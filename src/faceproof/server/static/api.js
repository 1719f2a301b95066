// Requests to the server. Every failure becomes an error whose message can be shown as it is.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function request(method, path, { json, form, headers = {} } = {}) {
  let body;
  if (json) {
    body = JSON.stringify(json);
    headers["Content-Type"] = "application/json";
  } else if (form) {
    body = new FormData();
    for (const [key, value] of Object.entries(form)) if (value != null) body.append(key, value);
  }
  let response;
  try {
    response = await fetch(path, { method, body, headers });
  } catch {
    throw new ApiError(0, "The server does not answer. Check that faceproof serve is still running.");
  }
  const answer = await response.json().catch(() => null);
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  if (!response.ok) throw new ApiError(response.status, answer?.error ?? `The server failed with the status ${response.status}.`);
  return answer;
}

// A browser that is refused in the middle of an upload reports only a broken connection, so the size is checked here.
export async function upload(setup, path, form) {
  const bytes = Object.values(form).reduce((sum, value) => sum + (value?.size ?? 0), 0);
  if (bytes > setup.max_upload_bytes) {
    const limit = setup.max_upload_bytes / 1e6;
    throw new ApiError(413, `That is ${(bytes / 1e6).toFixed(1)} MB, and this server takes ${limit} MB. --max-upload raises the limit.`);
  }
  return request("POST", path, { form });
}

export const withQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

export async function sample(name) {
  return new File([await (await fetch(`v1/samples/${name}`)).blob()], `${name}.jpg`, { type: "image/jpeg" });
}

export async function namesLike(search) {
  return (await request("GET", withQuery("v1/people", { search, limit: 20 }))).people.map((person) => person.name);
}
