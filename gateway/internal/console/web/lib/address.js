// The console's own addresses. They live in the fragment, so the server has one page.

/** @typedef {{page: string, id: string, params: URLSearchParams}} Address */

/** @returns {Address} */
export function currentAddress() {
  const [, page, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this takes a stray "%" as it is.
  const decoded = new URLSearchParams(`id=${id?.replace(/[+&]/g, encodeURIComponent) ?? ''}`).get('id') ?? '';
  return { page: page || 'apps', id: decoded, params: new URLSearchParams(query) };
}

/** @param {string} page @param {string} id @param {Record<string, string>} params */
export function addressOf(page, id = '', params = {}) {
  const path = id && `/${id.replace(/^\//, '').split('/').map(encodeURIComponent).join('/')}`;
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${page}${path}${query && `?${query}`}`;
}

/** Returns where a record such as "apps/shop/web" is shown, if anywhere. @param {string} name */
export function addressOfRecord(name) {
  const [kind, ...id] = name.split('/');
  if (kind === 'apps' || kind === 'acls') return addressOf(kind, id.join('/'));
  if (kind === 'ensembles' || kind === 'certificates') return addressOf(kind);
  return kind === 'groups' ? addressOf('fleet') : undefined;
}

/** Notes a page's filters in its address, without a step in the history. @param {Record<string, string>} params */
export function remember(params) {
  const { page, id } = currentAddress();
  history.replaceState(null, '', addressOf(page, id, params));
}
