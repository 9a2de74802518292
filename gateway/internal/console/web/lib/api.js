// The REST API. Paths are relative, so the console also works under a prefix behind a proxy.

/** @typedef {Record<string, string | number | boolean | string[] | undefined>} Query */
/** @typedef {{query?: Query, body?: object, signal?: AbortSignal}} Options */
/** @typedef {{code?: number, message?: string, details?: {findings?: Api.Finding[]}[]}} Status */

/** The gRPC codes that the console tells apart. */
export const Code = { NOT_FOUND: 5, PERMISSION_DENIED: 7, UNAVAILABLE: 14, UNAUTHENTICATED: 16 };

const TOKEN_KEY = 'rattan.token';
const READ_TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  /** @param {Status} status */
  constructor(status) {
    super(status.message);
    this.code = status.code;
    this.findings = status.details?.flatMap((detail) => detail.findings ?? []) ?? [];
  }
}

/** @param {unknown} error @param {number} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** The token lasts as long as the tab. It is no cookie, so no other site can have it sent. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem(TOKEN_KEY, secret),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** @param {string} method @param {string} path @param {Options} options */
async function send(method, path, { query = {}, body, signal }) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value) url.searchParams.append(name, String(value));
  }
  const secret = token.get();
  const response = await fetch(url, {
    method,
    body: body && JSON.stringify(body),
    headers: secret ? { Authorization: `Bearer ${secret}` } : {},
    signal: signal ?? (method === 'GET' ? AbortSignal.timeout(READ_TIMEOUT_MS) : null),
  }).catch(() => {
    throw new ApiError({ code: Code.UNAVAILABLE, message: 'The server did not answer.' });
  });
  if (response.ok) return response;
  /** @type {Status} */
  const status = await response.json().catch(() => ({}));
  throw new ApiError({ message: `The server answered ${response.status} ${response.statusText}.`, ...status });
}

/**
 * @template Reply
 * @param {string} method @param {string} path Under /v1. @param {Options} options
 * @returns {Promise<Reply>}
 */
export async function call(method, path, options = {}) {
  return (await send(method, `v1/${path}`, options)).json();
}

/**
 * @template {keyof Api.Lists} Path
 * @param {Path} path @param {Query} query @returns {Promise<Api.Lists[Path]>}
 */
export const get = (path, query = {}) => call('GET', path, { query });

/**
 * @template {keyof Api.Items} Kind
 * @param {Kind} kind @param {string} id @param {Query} query @returns {Promise<Api.Items[Kind]>}
 */
export const getOne = (kind, id, query = {}) => call('GET', recordPath(kind, id), { query });

/**
 * Reads every page of a list that is known to be short.
 * @template {'acls' | 'agents' | 'ensembles' | 'groups' | 'routes'} Path
 * @param {Path} path @param {Query} query
 */
export async function allPages(path, query = {}) {
  let page = await get(path, query);
  /** @type {[Api.Lists[Path], ...Api.Lists[Path][]]} */
  const pages = [page];
  while (page.nextPageToken) pages.push((page = await get(path, { ...query, pageToken: page.nextPageToken })));
  return pages;
}

/**
 * @template Reply
 * @param {string} method @param {string} path @param {Options} options
 * @returns {AsyncGenerator<Reply>}
 */
export async function* stream(method, path, options) {
  const reader = (await send(method, `v1/${path}`, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let part = await reader?.read(); part?.value !== undefined; part = await reader?.read()) {
    const lines = part.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    for (const line of lines) {
      /** @type {{result: Reply} | {error: Status}} */
      const message = JSON.parse(line);
      if ('error' in message) throw new ApiError(message.error);
      yield message.result;
    }
  }
}

/** Returns the names of the calls that this port offers. */
export async function offeredCalls() {
  const routes = await (await send('GET', 'v1', {})).text();
  return new Set(routes.match(/(?<= )\w+$/gm));
}

/** @param {string} kind @param {string} id */
export const recordPath = (kind, id) => `${kind}/${encodeURIComponent(id)}`;
