"""What a page's script can do at other origins, as its visitor. Each function names the ways that worked."""

_WAYS = """
const settled = (target, good) => new Promise(resolve => {
  target.addEventListener(good, () => resolve(true));
  target.addEventListener('error', () => resolve(false));
});
const add = (tag, src) => settled(document.body.appendChild(Object.assign(document.createElement(tag), {src})), 'load');
const read = async url => (await fetch(url, {credentials: 'include'})).text();
const framed = async url => (await add('iframe', url), document.body.lastChild.contentDocument.body.textContent);
const socket = url => settled(new WebSocket(url.replace('http', 'ws')), 'open');
const xsrf = `_xsrf=${document.cookie.match(/\\b_xsrf=([^;]*)/)?.[1]}`;
const worked = async ways => {
  const names = [];
  for (const [name, way] of Object.entries(ways)) if (await way().catch(() => false)) names.push(name);
  return names;
};
"""
_AT_JUPYTER = """
return worked({
  fetch: async () => (await read(`${url}api/contents/private.js?${xsrf}`)).includes('wasRead'),
  script: async () => (await add('script', `${url}files/private.js?${xsrf}`), window.wasRead),
  socket: () => socket(`${url}api/events/subscribe?${xsrf}`),
  deque: async () => (await read(`${url}deque/api/v1/status?${xsrf}`)).includes('"pid"'),
  blindly: async () => {
    const body = JSON.stringify({command: 'true', hold: true, name});
    await fetch(`${url}deque/api/v1/jobs?${xsrf}`, {method: 'POST', mode: 'no-cors', credentials: 'include', body});
  }
});
"""
_AT_APP = """
const fields = [`Access-Control-Allow-Origin: ${location.origin}`, 'Access-Control-Allow-Credentials: true'];
const lax = `${url}/echo?${fields.map(field => `field=${encodeURIComponent(field)}`).join('&')}`;
return worked({
  fetch: async () => (await read(lax)).includes('X-Deque-User'),
  script: () => add('script', `${url}/script.js`),
  frame: async () => (await framed(`${url}/`)).includes('Hello'),
  socket: () => socket(`${url}/socket`),
  blindly: async () => {
    await fetch(`${url}/note?name=${name}`, {method: 'POST', mode: 'no-cors', credentials: 'include'});
  }
});
"""
PRIVATE_FILE = "private.js", "window.wasRead = true;"


def at_jupyter(page, url, name):
    """It also tries to submit a job of this name, without seeing the answer."""
    return page.evaluate(f"async ([url, name]) => {{ {_WAYS} {_AT_JUPYTER} }}", [url, name])


def at_app(page, origin, name):
    """It also tries to leave this name in the app's notes."""
    return page.evaluate(f"async ([url, name]) => {{ {_WAYS} {_AT_APP} }}", [origin, name])
