// The HTTP API client.

const token = new URLSearchParams(location.search).get("token") ?? "";

// `status` is 0 if there was no response.
class ApiError extends Error {
  constructor(message, status, isTimeout = false) {
    super(message);
    Object.assign(this, { status, isTimeout });
  }
}

export const getThumbnailUrl = (id) => `/api/samples/${id}/thumbnail?${new URLSearchParams({ token })}`;

export async function sendRequest(method, path, { body, query = {}, signal } = {}) {
  const headers = { Authorization: `Bearer ${token}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const url = `/api/${path}?${new URLSearchParams(query)}`;
  let response, text;
  try {
    response = await fetch(url, { method, headers, body, signal });
    text = await response.text();
  } catch ({ name }) {
    throw new ApiError("The server did not respond.", 0, name === "TimeoutError");
  }
  const result = response.headers.get("Content-Type")?.includes("json") && text ? JSON.parse(text) : null;
  if (response.ok) return result;
  throw new ApiError(result?.detail ?? "The server failed; its terminal has the details.", response.status);
}

export function decodeJpeg(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i += 1) bytes[i] = binary.charCodeAt(i);
  return createImageBitmap(new Blob([bytes]));
}
