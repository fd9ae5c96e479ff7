import { trans } from '../translation';

export interface IAdvice {
  words: string;
  /** To type on the browser's machine. */
  command?: string;
}

/** What to do when this browser gets no answer from an app's origin. `host` is the controller's. */
export function adviceFor(origin: string, host: string): IAdvice {
  const { hostname, protocol, port: given } = new URL(origin);
  const port = given || (protocol === 'https:' ? '443' : '80');
  if (/^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/.test(hostname)) {
    return {
      words: trans.__(
        'Only %1 itself can reach it. From another machine, run this there and try again:',
        host
      ),
      command: `ssh -N -L ${port}:127.0.0.1:${port} ${host}`
    };
  }
  const ask = trans.__(
    'Ask your admin whether the name %1 and the port %2 lead there from here.',
    hostname,
    port
  );
  const certificate = trans.__('If your browser does not trust its certificate yet, opening it says so.');
  return { words: protocol === 'https:' ? `${certificate} ${ask}` : ask };
}
