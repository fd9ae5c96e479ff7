import { Dialog } from '@jupyterlab/apputils';
import React from 'react';

import { ControlsDialog } from '../parts/ControlsDialog';
import { CopyLine } from '../parts/CopyLine';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { App } from '../types';
import { adviceFor } from './advice';

/** A browser lets a click open a tab for about five seconds. */
const PROBE_MS = 3000;

const isReachable = (origin: string): Promise<boolean> =>
  fetch(`${origin}/.deque/ping`, {
    mode: 'no-cors',
    cache: 'no-store',
    credentials: 'omit',
    signal: AbortSignal.timeout(PROBE_MS)
  }).then(
    () => true,
    () => false
  );

/** Opens an app on its own origin, in a browser tab. Where this browser can't reach that, `otherwise` or advice follows. */
export async function openApp(
  model: IDequeModel,
  app: App,
  otherwise?: () => Promise<unknown>
): Promise<void> {
  const { api } = model;
  const ticket = await api.appTicket(app).catch((error: Error) => (otherwise ? null : Promise.reject(error)));
  if (ticket && (await isReachable(ticket.origin))) {
    return openTab(ticket.url, api.appUrl(app));
  }
  if (!ticket || otherwise) {
    await otherwise?.();
    return;
  }
  const { words, command } = adviceFor(ticket.origin, model.snapshot.status?.host ?? '');
  const body = (
    <div className="jp-deque-Form" data-wide>
      <p>
        {trans.__('It is at %1.', ticket.origin)} {words}
      </p>
      {command && <CopyLine line={command} />}
    </div>
  );
  await offer(
    trans.__('This browser gets no answer from the app'),
    body,
    trans.__('Open anyway'),
    api.appUrl(app)
  );
}

/** If the browser blocks that, the user is asked for another click, which opens `lasting`. */
export async function openTab(url: string, lasting = url): Promise<void> {
  // With `noopener` a blocked tab can't be told from an opened one, so the tie is cut before anything loads.
  const tab = window.open('', '_blank');
  if (tab) {
    tab.opener = null;
    tab.location.replace(url);
  } else {
    const body = trans.__('Your browser held back its new tab.');
    await offer(trans.__('It is ready to open'), body, trans.__('Open'), lasting);
  }
}

async function offer(title: string, body: JSX.Element | string, label: string, url: string): Promise<void> {
  const buttons = [Dialog.cancelButton({ label: trans.__('Close') }), Dialog.okButton({ label })];
  if ((await new ControlsDialog({ title, body, buttons }).launch()).button.accept) {
    window.open(url, '_blank', 'noopener,noreferrer');
  }
}
